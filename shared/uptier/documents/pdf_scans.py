"""The pages of a PDF whose text layer does not hold all that they show."""

import re
from collections import Counter
from contextlib import closing
from hashlib import sha256

import pypdfium2 as pdfium
from pypdfium2 import raw

from uptier.documents import ocr, tesseract
from uptier.documents.layout import paragraphs
from uptier.documents.pdf_pages import Layer, Page

_DPI = 300
_MAX_PIXELS = 25_000_000
_LOGO_PAGE_SHARE = 0.2
_LOGO_CHARS = 20
_AGREEMENT = 0.9


class Scans:
    def __init__(self, pdf: pdfium.PdfDocument) -> None:
        self._pdf = pdf
        self._seen: dict[bytes, ocr.Reading] = {}  # a letterhead is on every page

    def completed(self, index: int, layer: Layer) -> Page:
        """The page, with what OCR adds to its text layer or puts in its place."""
        is_worthless = layer.is_garbled and not layer.is_from_ocr
        kept = "" if is_worthless else layer.text
        what = "garbled text" if is_worthless else "a scan" if layer.is_scan else "a picture"
        if ocr.is_blank(pixels := self._picture(index, with_text=layer.is_garbled)):
            return Page(kept, layer.is_from_ocr)
        if not (program := tesseract.program()):
            return Page(kept, layer.is_from_ocr, f"{what}, and {tesseract.NO_OCR}")
        if (key := sha256(pixels.tobytes()).digest()) not in self._seen:
            self._seen[key] = ocr.recognise(program, pixels)
        reading = self._seen[key]
        is_small = not layer.is_garbled and layer.graphics_share < _LOGO_PAGE_SHARE
        is_read = reading.is_sure or (is_small and reading.unsure_chars < _LOGO_CHARS)
        gap = "" if is_read else f"{what} that OCR could not read with confidence"
        if not reading.is_legible:
            return Page(kept, layer.is_from_ocr, gap)
        if layer.is_from_ocr:  # two readings that agree bear each other out
            return Page(kept, True) if _agree(kept, reading.text) else Page(reading.text, True, gap)
        known = set(map(_squeezed, kept.split("\n"))) - {""}
        new = "\n".join(line for line in reading.text.split("\n") if _squeezed(line) not in known)
        return Page(paragraphs([new, kept] if layer.is_scan else [kept, new]), bool(new.strip()), gap)

    def _picture(self, index: int, *, with_text: bool) -> ocr.Pixels:
        """Text that can be trusted is left out, so that OCR never replaces it with a guess."""
        with closing(self._pdf[index]) as page:
            for each in () if with_text else page.get_objects([raw.FPDF_PAGEOBJ_TEXT]):
                raw.FPDFPageObj_SetIsActive(each, False)
            width, height = page.get_size()
            scale = min(_DPI / 72, (_MAX_PIXELS / (width * height)) ** 0.5)
            bitmap = page.render(scale, grayscale=True, draw_annots=False, may_draw_forms=False)
            pixels: ocr.Pixels = bitmap.to_numpy().reshape(bitmap.height, bitmap.width).copy()
            return pixels


def _agree(one: str, other: str) -> bool:
    ones, others = (Counter(re.findall(r"\w+", text)) for text in (one, other))
    return (ones & others).total() >= _AGREEMENT * max(ones.total(), others.total())


def _squeezed(line: str) -> str:
    return "".join(line.split()).casefold()
