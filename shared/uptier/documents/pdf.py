"""PDF: the text layer where it is what the page shows, and OCR where it is not."""

from contextlib import closing
from itertools import groupby
from pathlib import Path

import pypdfium2 as pdfium
from pypdfium2 import raw

from uptier.documents.kinds import ENCRYPTED
from uptier.documents.layout import paged, paragraphs
from uptier.documents.limits import MAX_CHARS, MAX_PAGES, MAX_SCANNED_PAGES, check_limit
from uptier.documents.pdf_pages import Layer, Page, annotations, layer_of, mend_hyphens
from uptier.errors import UnreadableError
from uptier_schemas.documents import Document

_TAIL_BYTES = 1024


def read(path: Path) -> Document:
    with closing(_open(path)) as pdf:
        check_limit(len(pdf), MAX_PAGES, "pages")
        gaps = [
            f"the embedded file {pdf.get_attachment(at).get_name()}" for at in range(pdf.count_attachments())
        ]
        if not raw.FPDF_DocumentHasValidCrossReferenceTable(pdf) and not _has_end(path):
            gaps.append("the end of the file (it is cut short)")
        if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
            gaps.append("its form (an XFA form, which only Adobe's programs show)")
        elif pdf.get_formtype() == raw.FORMTYPE_ACRO_FORM:
            pdf.init_forms()
        layers, remarks, chars = list[Layer](), [], 0
        for page in pdf:
            with closing(page), closing(page.get_textpage()) as text_page:
                layers.append(layer_of(page, text_page))
                remarks.append(annotations(pdf, page, text_page))
            check_limit(chars := chars + len(layers[-1].text), MAX_CHARS, "characters")
        check_limit(sum(layer.is_scan for layer in layers), MAX_SCANNED_PAGES, "scanned pages")
        pages = [Page(layer.text, layer.is_from_ocr) for layer in layers]
        if any(layer.needs_ocr for layer in layers):
            from uptier.documents.pdf_scans import Scans

            scans = Scans(pdf)
            for at, layer in enumerate(layers):
                if layer.needs_ocr:
                    pages[at] = scans.completed(at, layer)
    texts = mend_hyphens(
        [paragraphs([page.text, *more.texts]) for page, more in zip(pages, remarks, strict=True)]
    )
    if struck := [str(number) for number, each in enumerate(remarks, 1) if each.strikes_out]:
        gaps.append(f"the strike-outs on p. {', '.join(struck)} (their words still stand in the text)")
    scanned = tuple(number for number, page in enumerate(pages, 1) if page.is_scanned)
    return paged(texts, [*_page_gaps(pages), *gaps]).model_copy(update={"scanned_pages": scanned})


def _open(path: Path) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(path.open("rb"), autoclose=True)
    except pdfium.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise UnreadableError(
            ENCRYPTED if is_locked else "It is corrupt: it does not open as a PDF."
        ) from None


def _has_end(path: Path) -> bool:
    """PDFium opens what is left of a broken download, and shows the missing pages as blank."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return b"%%EOF" in file.read()


def _page_gaps(pages: list[Page]) -> list[str]:
    """Neighbours that fail for one reason make one gap."""
    gaps = []
    for reason, run in groupby(enumerate(pages, 1), lambda each: each[1].gap):
        first, *rest = (number for number, _ in run)
        if reason:
            gaps.append(f"pages {first} to {rest[-1]} ({reason})" if rest else f"page {first} ({reason})")
    return gaps
