"""PDF: the text layer where it is what the page shows, and OCR where it is not."""

import re
from contextlib import closing
from dataclasses import dataclass
from hashlib import sha256
from itertools import groupby
from pathlib import Path

import pypdfium2 as pdfium
from pypdfium2 import raw

from uptier.documents import ocr
from uptier.documents.kinds import ENCRYPTED
from uptier.documents.layout import paged, paragraphs
from uptier.documents.limits import MAX_CHARS, MAX_PAGES, MAX_SCANNED_PAGES, check_limit
from uptier.documents.pdf_pages import Layer, annotations, layer_of, mend_hyphens
from uptier.errors import UnreadableError
from uptier_schemas.documents import Document

_DPI = 300
_MAX_PIXELS = 25_000_000
_BLANK_INK_SHARE = 0.0002
_INK_CONTRAST = 40
_LEGIBLE_SHARE = 0.5
_STRAY_CHARS = 20
_LOGO_PAGE_SHARE = 0.2
_NOT_TRIED = ocr.Reading()


@dataclass(frozen=True, slots=True)
class _Page:
    text: str
    is_scanned: bool = False
    gap: str = ""


def read(path: Path) -> Document:
    with closing(_open(path)) as pdf:
        check_limit(len(pdf), MAX_PAGES, "pages")
        gaps = [
            f"the embedded file {pdf.get_attachment(at).get_name()}" for at in range(pdf.count_attachments())
        ]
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
        seen = dict[bytes, ocr.Reading]()
        pages = [_completed(pdf, at, layer, seen) for at, layer in enumerate(layers)]
    texts = mend_hyphens([paragraphs([page.text, *more]) for page, more in zip(pages, remarks, strict=True)])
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


def _completed(pdf: pdfium.PdfDocument, index: int, layer: Layer, seen: dict[bytes, ocr.Reading]) -> _Page:
    """The page, with what OCR adds to its text layer or puts in its place."""
    if not layer.needs_ocr:
        return _Page(layer.text, layer.is_from_ocr)
    kept = "" if layer.is_garbled and not layer.is_from_ocr else layer.text
    with closing(pdf[index]) as page:
        reading = _look(page, layer, seen)
    if reading is None:
        return _Page(kept, layer.is_from_ocr)
    what = "garbled text" if layer.is_garbled and not kept else "a scan" if layer.is_scan else "a picture"
    if reading is _NOT_TRIED:
        return _Page(kept, gap=f"{what}, and {ocr.NO_OCR}")
    is_logo = not layer.is_garbled and layer.graphics_share < _LOGO_PAGE_SHARE
    is_read = reading.is_sure or (is_logo and reading.unsure_chars < _STRAY_CHARS)
    gap = "" if is_read else f"{what} that OCR could not read with confidence"
    if reading.share_sure < _LEGIBLE_SHARE:
        return _Page(kept, layer.is_from_ocr, gap)
    if layer.is_from_ocr:
        return _Page(reading.text if layer.is_garbled else max(kept, reading.text, key=len), True, gap)
    known = _letters(kept)
    new = "\n".join(line for line in reading.text.split("\n") if not line or _letters(line) not in known)
    return _Page(paragraphs([new, kept] if layer.is_scan else [kept, new]), bool(new.strip()), gap)


def _look(page: pdfium.PdfPage, layer: Layer, seen: dict[bytes, ocr.Reading]) -> ocr.Reading | None:
    """What the page shows besides the text that can be trusted. None if that is nothing."""
    import numpy as np

    if not layer.is_garbled:
        for each in page.get_objects([raw.FPDF_PAGEOBJ_TEXT]):
            raw.FPDFPageObj_SetIsActive(each, False)
    width, height = page.get_size()
    scale = min(_DPI / 72, (_MAX_PIXELS / (width * height)) ** 0.5)
    bitmap = page.render(scale, grayscale=True, draw_annots=False, may_draw_forms=False)
    pixels = bitmap.to_numpy().reshape(bitmap.height, bitmap.width)
    # A scanner leaves a shadow along the edges of a blank sheet.
    inner = pixels[bitmap.height // 30 : -bitmap.height // 30, bitmap.width // 30 : -bitmap.width // 30]
    inner = inner[::2, ::2].astype(np.int16)
    if not inner.size or (abs(inner - int(np.median(inner))) > _INK_CONTRAST).mean() < _BLANK_INK_SHARE:
        return None
    if not (tesseract := ocr.program()):
        return _NOT_TRIED
    key = sha256(pixels.tobytes()).digest()  # a letterhead is on every page
    if key not in seen:
        seen[key] = ocr.recognise(tesseract, pixels, _DPI)
    return seen[key]


def _letters(text: str) -> str:
    return re.sub(r"\s+", "", text).casefold()


def _page_gaps(pages: list[_Page]) -> list[str]:
    """Neighbours that fail for one reason make one gap."""
    gaps = []
    for reason, run in groupby(enumerate(pages, 1), lambda each: each[1].gap):
        first, *rest = (number for number, _ in run)
        if reason:
            gaps.append(f"pages {first} to {rest[-1]} ({reason})" if rest else f"page {first} ({reason})")
    return gaps
