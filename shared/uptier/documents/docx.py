"""Word documents, as Word shows them with every tracked change accepted."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path
from zipfile import ZipFile

from uptier.documents.docx_styles import Styles, is_on, value
from uptier.documents.layout import (
    Margins,
    comment,
    excerpt,
    paragraphs,
    raised,
    strike,
    struck,
    table,
)
from uptier.documents.limits import MAX_COLUMNS
from uptier.documents.packages import EMU_PER_POINT, Element, attribute, find, name_of, parse, related
from uptier_schemas.documents import Document

_REMOVED = {"del", "moveFrom"}
_SETTINGS = {"pPr", "rPr", "sdtPr", "sdtEndPr", "tblPr", "tblGrid", "trPr", "tcPr", "sectPr", "rt"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_WINGDINGS = {0x6F: "☐", 0x71: "☐", 0xA8: "☐", 0x78: "☒", 0xFD: "☒", 0xFE: "☑", 0xFB: "✗", 0xFC: "✓"}
_SYMBOLS = {0xA3: "≤", 0xB3: "≥", 0xB1: "±", 0xB4: "\u00d7", 0xB8: "÷", 0xB9: "≠", 0xB0: "°", 0xB7: "•"}
_POINTS = {"pt": 1, "in": 72, "cm": 28.35, "mm": 2.835, "px": 0.75}


def read(path: Path) -> Document:
    with ZipFile(path) as archive:
        return _Reader(archive).document()


class _Reader:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._main = next(name for kind, name in related(archive, "").values() if kind == "officeDocument")
        self._links = related(archive, self._main)
        self._styles = Styles(self._part("styles"), self._part("numbering"))
        self._notes = {
            (kind, attribute(note, "id")): note
            for kind in ("footnote", "endnote", "comment")
            for note in self._part(f"{kind}s")
        }
        self._counts = Counter[str]()
        self._margins = Margins()
        self._boxes = list[str]()
        self._fields = list[bool]()  # for each open field, whether its code is still being given
        self._commented: dict[str | None, str] = {}

    def document(self) -> Document:
        root = parse(self._archive, self._main)
        if (body := find(root, "body")) is None:
            raise ValueError("it has no body")
        text, gaps = self._blocks(body), self._margins.gaps.copy()
        for reference in root.iter("{*}headerReference", "{*}footerReference"):
            _, name = self._links.pop(attribute(reference, "id") or "", ("", ""))
            side = self._margins.headers if name_of(reference) == "headerReference" else self._margins.footers
            side.append(self._blocks(parse(self._archive, name)))
        self._margins.gaps = gaps  # a picture in a header is a letterhead or a watermark
        return self._margins.around(text)

    def _part(self, wanted: str) -> Element:
        return parse(self._archive, next((name for kind, name in self._links.values() if kind == wanted), ""))

    def _blocks(self, parent: Element) -> str:
        outer_boxes, self._boxes = self._boxes, []
        blocks, joined = list[str](), list[str]()
        for block in _within(parent, "p", "tbl", "altChunk"):
            if name_of(block) == "altChunk":
                self._margins.miss("an inserted document")
            elif name_of(block) == "tbl":
                blocks += ["".join(joined), table(self._rows(block))]
                joined.clear()
            else:
                joined.append(self._inline(block))
                properties = find(block, "pPr")
                # Without its mark, a paragraph runs on into the next, and takes no number of its own.
                if any(find(properties, f"rPr/{change}") is not None for change in _REMOVED):
                    continue
                number, text = self._styles.number(properties), struck("".join(joined)).strip()
                if text:
                    blocks.append(f"{number} {text}".lstrip())
                    self._margins.last_paragraph = blocks[-1]
                blocks += self._boxes
                self._boxes, joined = [], []
        blocks += [struck("".join(joined)), *self._boxes]
        self._boxes = outer_boxes
        return paragraphs(blocks)

    def _rows(self, grid: Element) -> Iterator[list[str]]:
        for row in _within(grid, "tr"):
            if find(row, "trPr/del") is None:
                cells = [""] * min(int(value(row, "trPr/gridBefore") or 0), MAX_COLUMNS)
                for cell in _within(row, "tc"):
                    if find(cell, "tcPr/cellDel") is None:
                        span = min(int(value(cell, "tcPr/gridSpan") or 1), MAX_COLUMNS)
                        cells += [self._blocks(cell), *[""] * (span - 1)]
                yield cells

    def _inline(self, parent: Element) -> str:
        return "".join([self._piece(child) for child in parent])

    def _piece(self, element: Element) -> str:
        match name := name_of(element):
            case "t":
                return "" if any(self._fields) else element.text or ""
            case "r":
                return self._run(element)
            case "sym":
                return _symbol(element)
            case "fldChar":
                return self._field(element)
            case "footnoteReference" | "endnoteReference":
                kind = name.removesuffix("Reference")
                if (note := self._notes.pop((kind, attribute(element, "id")), None)) is not None:
                    self._counts[kind] += 1
                    return self._margins.note(kind.title(), self._aside(note), str(self._counts[kind]))
            case "commentRangeStart":
                self._commented[attribute(element, "id")] = _words_after(element)
            case "commentReference":
                key = attribute(element, "id")
                if (note := self._notes.pop(("comment", key), None)) is not None:
                    about = (words := self._commented.get(key, "")) and excerpt(words)
                    self._margins.comments.append(
                        comment(attribute(note, "author"), self._aside(note), about)
                    )
            case "AlternateContent":  # the same thing twice, for new programs and for old ones
                return self._inline(element[0])
            case "drawing" | "pict" | "object":
                self._drawing(element)
            case "f":
                return "/".join(f"({self._inline(side)})" for side in element if name_of(side) != "fPr")
            case "sup":
                return f"^({self._inline(element)})"
            case "d":
                return f"({self._inline(element)})"
            case _ if name in _CHARACTERS:
                return _CHARACTERS[name]
            case _ if name not in _REMOVED and name not in _SETTINGS:
                return self._inline(element)
        return ""

    def _run(self, run: Element) -> str:
        text = self._inline(run)
        if not text or find(run, "rPr") is None:
            return text
        if self._styles.run_has(run, "vanish"):
            return ""
        is_lifted = len(text) < 3 and re.fullmatch(r"[4-9]|\d\d", value(run, "rPr/position") or "")
        if is_lifted or value(run, "rPr/vertAlign") == "superscript":
            text = raised(text)
        is_struck = self._styles.run_has(run, "strike") or self._styles.run_has(run, "dstrike")
        return strike(text) if is_struck else text

    def _aside(self, note: Element) -> str:
        outer = self._fields, self._margins.last_paragraph
        self._fields = []
        text = self._blocks(note)
        self._fields, self._margins.last_paragraph = outer
        return text

    def _field(self, mark: Element) -> str:
        """A field shows its last result, and an old form's box or menu shows its setting."""
        step = attribute(mark, "fldCharType")
        if step == "begin":
            self._fields.append(True)
        elif self._fields:
            self._fields[-1:] = [False] if step == "separate" else []
        if (box := find(mark, "ffData/checkBox")) is not None:
            checked = find(box, "checked")
            return "☒" if is_on(find(box, "default") if checked is None else checked) else "☐"
        if (menu := find(mark, "ffData/ddList")) is not None and (entries := menu.findall("{*}listEntry")):
            return attribute(entries[int(value(menu, "result") or 0) % len(entries)], "val") or ""
        return ""

    def _drawing(self, drawing: Element) -> None:
        self._boxes += [self._aside(box) for box in _within(drawing, "txbxContent")]
        names = {name_of(each) for each in drawing.iter()}
        if "OLEObject" in names:
            self._margins.miss("an embedded file")
        elif names & {"chart", "relIds"}:
            self._margins.miss("a chart or diagram")
        elif names & {"blip", "imagedata"}:
            self._margins.picture(*_size_points(drawing))
        self._boxes += [art.get("string", "") for art in drawing.iter("{*}textpath")]


def _within(parent: Element, *names: str) -> Iterator[Element]:
    """Those of these names, through the content controls and insertions that may wrap them."""
    for child in parent:
        if (name := name_of(child)) in names:
            yield child
        elif name not in _REMOVED and name not in _SETTINGS and name != "Fallback":
            yield from _within(child, *names)


def _words_after(start: Element) -> str:
    runs = takewhile(lambda each: name_of(each) != "commentRangeEnd", islice(start.itersiblings(), 20))
    return "".join(text.text or "" for run in runs for text in run.iter("{*}t"))


def _symbol(symbol: Element) -> str:
    font, code = attribute(symbol, "font") or "", int(attribute(symbol, "char") or "20", 16) & ~0xF000
    if font == "Wingdings 2":
        return {0xA3: "☐", 0x52: "☑", 0x53: "☒", 0x54: "☒", 0x50: "✓"}.get(code, "\ufffd")
    if font.startswith(("Wingdings", "Webdings")):
        return _WINGDINGS.get(code, "\ufffd")
    if font == "Symbol":
        return _SYMBOLS.get(code, chr(code) if code < 0x40 else "\ufffd")
    return chr(code if code < 0x100 else int(attribute(symbol, "char") or "20", 16))


def _size_points(drawing: Element) -> tuple[float, float]:
    if (extent := drawing.find("*/{*}extent")) is not None:
        return int(extent.get("cx", "0")) / EMU_PER_POINT, int(extent.get("cy", "0")) / EMU_PER_POINT
    style = next((each.get("style", "") for each in drawing if each.get("style")), "")
    sizes = re.findall(r"(?<![\w-])(?:width|height):(\d*\.?\d+)(pt|in|cm|mm|px)", style)
    width, height, *_ = *(float(size) * _POINTS[unit] for size, unit in sizes), 0, 0
    return width, height
