"""What one page of a PDF holds without OCR, and whether that is all that it shows."""

import ctypes
import math
import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from uptier.documents.layout import LARGE_PICTURE_SQUARE_POINTS, aside, comment, excerpt, one_line
from uptier.documents.pdf_lines import arranged

Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""

_TEXT_COVER = 0.08
"""A page of text covers a quarter of itself or more. A stamp or a header covers a few hundredths."""
_SCAN_PAGE_SHARE = 0.5
_OUTLINE_SEGMENTS = 12
_OUTLINED_TEXT_SEGMENTS = 1000
_SAMPLED_CHARS = 100
_LABEL_CHARS = 60
_MAX_FORM_DEPTH = 15
_HYPHEN = "\ufffe"
"""PDFium's mark for a hyphen at the end of a line, which it joins to the next."""
_UNMAPPED = re.compile(r"[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf01f\uf100-\uf8ff\ufffd]")
_PUNCTUATION = string.punctuation + "“”\u2018\u2019\u2013—§•₩€£"
_JOINT = re.compile(f"[-/'\u2019.,:()@{_HYPHEN}]")
_CLEAN_SHARE = 0.97


@dataclass(frozen=True, slots=True)
class Layer:
    text: str
    is_garbled: bool
    is_from_ocr: bool
    """It lies unseen over a scan, where the scanner put it."""
    graphics_share: float
    """How much of the page is pictures or outlines that the text does not account for, logos aside."""

    @property
    def needs_ocr(self) -> bool:
        return self.is_garbled or self.graphics_share > 0

    @property
    def is_scan(self) -> bool:
        return self.is_garbled or self.graphics_share >= _SCAN_PAGE_SHARE


@dataclass(frozen=True, slots=True)
class Page:
    text: str
    is_scanned: bool = False
    gap: str = ""


def layer_of(page: pdfium.PdfPage, text_page: pdfium.PdfTextPage) -> Layer:
    text = text_page.get_text_range(errors="replace")
    pictures, outlines = list[Box](), 0
    for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH], _MAX_FORM_DEPTH):
        if each.type == raw.FPDF_PAGEOBJ_IMAGE:
            pictures.append(_bounds(each))
        elif (segments := raw.FPDFPath_CountSegments(each)) >= _OUTLINE_SEGMENTS:
            outlines += segments
    page_area = math.prod(page.get_size()) or 1
    area = sum(map(_area, pictures))
    is_from_ocr = False
    if area >= LARGE_PICTURE_SQUARE_POINTS:
        is_from_ocr = area / page_area >= _SCAN_PAGE_SHARE and _is_unseen(page)
        area = _bare_area(pictures, text_page)
    if outlines >= _OUTLINED_TEXT_SEGMENTS:  # some printer drivers draw each letter as a shape
        area += page_area if len(text) < outlines // 20 else LARGE_PICTURE_SQUARE_POINTS
    share = area / page_area if area >= LARGE_PICTURE_SQUARE_POINTS else 0
    return Layer(arranged(text, text_page), _is_garbled(text, text_page, is_from_ocr), is_from_ocr, share)


def mend_hyphens(pages: list[str]) -> list[str]:
    """A word broken over two lines is joined if the document has it whole. Otherwise the hyphen stays."""
    if not any(_HYPHEN in page for page in pages):
        return pages
    words = {word for page in pages for word in re.findall(r"\w+", page.casefold())}

    def mended(match: re.Match[str]) -> str:
        whole = match[0].replace(_HYPHEN, "")
        return whole if whole.isalpha() and whole.casefold() in words else match[0]

    return [re.sub(rf"\b\w++{_HYPHEN}\w+", mended, page).replace(_HYPHEN, "-") for page in pages]


class Annotations(NamedTuple):
    texts: list[str]
    strikes_out: bool
    """Some words have a line drawn through them, which the text layer does not show."""


def annotations(pdf: pdfium.PdfDocument, page: pdfium.PdfPage, text_page: pdfium.PdfTextPage) -> Annotations:
    """Filled form fields, typed-in text and comments, none of which is in the text layer."""
    found, strikes_out = [], False
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        contents = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            pass
        elif kind == raw.FPDF_ANNOT_WIDGET:
            found.append(_field(pdf.formenv, annotation, text_page))
        elif kind == raw.FPDF_ANNOT_FREETEXT:
            found.append(aside("Typed on the page", contents))
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            author, about = _string(raw.FPDFAnnot_GetStringValue, annotation, b"T"), ""
            if kind == raw.FPDF_ANNOT_STRIKEOUT:
                raw.FPDFAnnot_GetRect(annotation, box := raw.FS_RECTF())
                about = excerpt(text_page.get_text_bounded(box.left, box.bottom, box.right, box.top))
                contents, strikes_out = f"Struck out. {contents}", True
            found.append(comment(author, contents, about))
        raw.FPDFPage_CloseAnnot(annotation)
    return Annotations(found, strikes_out)


def _field(form: Any, widget: Any, text_page: pdfium.PdfTextPage) -> str:
    """With the words printed beside it, as its name is often no more than "Text1"."""
    box = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(widget, box)
    if raw.FPDFAnnot_GetFormFieldType(form, widget) in (
        raw.FPDF_FORMFIELD_CHECKBOX,
        raw.FPDF_FORMFIELD_RADIOBUTTON,
    ):
        value = "checked" if raw.FPDFAnnot_IsChecked(form, widget) else "not checked"
        beside = one_line(text_page.get_text_bounded(box.right, box.bottom, None, box.top))[:_LABEL_CHARS]
    else:
        value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget) or _string(
            raw.FPDFAnnot_GetStringValue, widget, b"V"
        )
        beside = one_line(text_page.get_text_bounded(None, box.bottom, box.left, box.top))[-_LABEL_CHARS:]
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget) or _string(
        raw.FPDFAnnot_GetFormFieldName, form, widget
    )
    return aside(one_line(f"Form field {name}") + (beside and f", beside “{beside}”"), value)


def _string(getter: Callable[..., int], *arguments: object) -> str:
    buffer = ctypes.create_string_buffer(size := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")


def _is_garbled(text: str, text_page: pdfium.PdfTextPage, is_from_ocr: bool) -> bool:
    """The font does not say which letters its shapes are, or the scanner made a poor job of its OCR."""
    sample = range(0, count := text_page.count_chars(), count // _SAMPLED_CHARS + 1)
    unmapped = sum(raw.FPDFText_HasUnicodeMapError(text_page, index) == 1 for index in sample)
    if unmapped > len(sample) / 4 or len(_UNMAPPED.findall(text)) > len(text) / 10:
        return True
    if len(re.findall(r"[\xa1-\xff]", text)) > len(text) / 2:  # Korean bytes taken for Latin letters
        return True
    if not is_from_ocr:
        return False
    tokens = [token for token in (each.strip(_PUNCTUATION) for each in text.split()) if token]
    return sum(map(_is_word, tokens)) < _CLEAN_SHARE * len(tokens)


def _is_word(token: str) -> bool:
    return all(
        re.fullmatch(r"[A-Z]?[a-z]*|[A-Z]+|\d+[a-z]{0,2}|.*[가-힣].*", part) for part in _JOINT.split(token)
    )


def _is_unseen(page: pdfium.PdfPage) -> bool:
    modes = [raw.FPDFTextObj_GetTextRenderMode(each) for each in page.get_objects([raw.FPDF_PAGEOBJ_TEXT])]
    return modes.count(raw.FPDF_TEXTRENDERMODE_INVISIBLE) > len(modes) / 2


def _bare_area(pictures: list[Box], text_page: pdfium.PdfTextPage) -> float:
    """That of the pictures which have no body of text over them."""
    lines = [text_page.get_rect(index) for index in range(text_page.count_rects())]
    # A watermark's box may span the page.
    lines = [box for box in lines if min(box[2] - box[0], box[3] - box[1]) < 30]
    return sum(
        _area(picture)
        for picture in pictures
        if _area(picture) < LARGE_PICTURE_SQUARE_POINTS
        or sum(_area(_overlap(picture, line)) for line in lines) < _TEXT_COVER * _area(picture)
    )


def _bounds(picture: pdfium.PdfObject) -> Box:
    box: Box = picture.get_bounds()
    while picture := picture.container:
        box = picture.get_matrix().on_rect(*box)
    return box


def _overlap(one: Box, other: Box) -> Box:
    return max(one[0], other[0]), max(one[1], other[1]), min(one[2], other[2]), min(one[3], other[3])


def _area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
