"""Hangul's XML format, with every tracked change accepted."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from zipfile import ZipFile

from uptier.documents.kinds import ENCRYPTED
from uptier.documents.layout import Margins, aside, comment, paragraphs, raised, strike, struck, table
from uptier.documents.limits import MAX_COLUMNS
from uptier.documents.numbering import BULLET, Level, Outline
from uptier.documents.packages import Element, attribute, find, name_of, parse
from uptier.errors import UnreadableError
from uptier_schemas.documents import Document

NUMBER_STYLES = {
    "DIGIT": "decimal",
    "CIRCLED_DIGIT": "decimalEnclosedCircle",
    "ROMAN_CAPITAL": "upperRoman",
    "ROMAN_SMALL": "lowerRoman",
    "LATIN_CAPITAL": "upperLetter",
    "LATIN_SMALL": "lowerLetter",
    "CIRCLED_LATIN_CAPITAL": "circledUpperLetter",
    "CIRCLED_LATIN_SMALL": "circledLowerLetter",
    "HANGUL_SYLLABLE": "ganada",
    "CIRCLED_HANGUL_SYLLABLE": "circledGanada",
    "HANGUL_JAMO": "chosung",
    "CIRCLED_HANGUL_JAMO": "circledChosung",
    "HANGUL_PHONETIC": "koreanCounting",
    "IDEOGRAPH": "chineseCounting",
}
"""In the order of their codes in the binary format."""

_CHARACTERS = {"tab": "\t", "lineBreak": "\n", "hyphen": "-", "nbSpace": " ", "fwSpace": " "}
_SETTINGS = {"parameters", "shapeComment", "linesegarray", "metaTag", "indexmark"}
_UNITS_PER_POINT = 100


def read(path: Path) -> Document:
    with ZipFile(path) as archive:
        if parse(archive, "META-INF/manifest.xml").find(".//{*}encryption-data") is not None:
            raise UnreadableError(ENCRYPTED)
        found = (re.fullmatch(r"Contents/section(\d+)\.xml", name) for name in archive.namelist())
        names = [match[0] for match in sorted(filter(None, found), key=lambda match: int(match[1]))]
        return Reader(parse(archive, "Contents/header.xml")).document(parse(archive, name) for name in names)


class Reader:
    def __init__(self, header: Element) -> None:
        self._headings = {each.get("id"): find(each, "heading") for each in header.iter("{*}paraPr")}
        self._levels = {each.get("id"): _levels(each) for each in header.iter("{*}numbering")}
        looks = list(header.iter("{*}charPr"))
        self._raised = {each.get("id") for each in looks if find(each, "supscript") is not None}
        # Some versions write 3D on text that has no line through it.
        lines = {each.get("id"): attribute(find(each, "strikeout"), "shape") for each in looks}
        self._struck = {key for key, shape in lines.items() if shape not in (None, "NONE", "3D")}
        self._outlines = defaultdict[str | None, Outline](Outline)
        self._outline_id: str | None = None
        self._counts = Counter[str]()
        self._margins = Margins()
        self._anchored = list[str]()
        self._is_deleted = False

    def document(self, sections: Iterable[Element]) -> Document:
        return self._margins.around(paragraphs([self._blocks(section) for section in sections]))

    def _blocks(self, parent: Element | None) -> str:
        outer, blocks, text = (self._anchored, self._is_deleted), [], ""
        self._anchored, self._is_deleted = [], False
        for paragraph in () if parent is None else parent.iterfind("{*}p"):
            text += self._inline(paragraph)
            if self._is_deleted:  # and so is the paragraph's end
                continue
            if text := struck(text).strip():
                blocks.append(f"{self._number(paragraph)} {text}".lstrip())
                self._margins.last_paragraph = blocks[-1]
            elif paragraph.find(".//{*}deleteEnd") is None:
                self._number(paragraph)
            blocks += self._anchored
            self._anchored, text = [], ""
        blocks += [struck(text), *self._anchored]
        self._anchored, self._is_deleted = outer
        return paragraphs(blocks)

    def _number(self, paragraph: Element) -> str:
        heading = self._headings.get(paragraph.get("paraPrIDRef"))
        kind = attribute(heading, "type")
        if kind not in ("OUTLINE", "NUMBER"):
            return BULLET if kind == "BULLET" else ""
        key = self._outline_id if kind == "OUTLINE" else attribute(heading, "idRef")
        return self._outlines[key].next(self._levels.get(key, {}), int(attribute(heading, "level") or 0))

    def _inline(self, parent: Element) -> str:
        is_text = name_of(parent) in ("t", "mainText", "subText")
        pieces = [parent.text or ""] if is_text and not self._is_deleted else []
        for child in parent:
            pieces.append(self._piece(child))
            if is_text and not self._is_deleted:
                pieces.append(child.tail or "")
        return "".join(pieces)

    def _piece(self, element: Element) -> str:
        match name := name_of(element):
            case "deleteBegin" | "deleteEnd":
                self._is_deleted = name == "deleteBegin"
            case "run":
                text, look = self._inline(element), element.get("charPrIDRef")
                text = raised(text) if look in self._raised else text
                return strike(text) if look in self._struck else text
            case "t":
                return self._inline(element)
            case "secPr":
                self._outline_id = element.get("outlineShapeIDRef")
            case _ if self._is_deleted or name in _SETTINGS:
                pass
            case "footNote" | "endNote":
                self._counts[name] += 1
                return self._margins.note(name.title(), self._aside(element), str(self._counts[name]))
            case "header" | "footer":
                gaps = self._margins.gaps.copy()  # a picture here is a letterhead
                side = self._margins.headers if name == "header" else self._margins.footers
                side.append(self._aside(element))
                self._margins.gaps = gaps
            case "hiddenComment" | "fieldBegin":
                self._margins.comments.append(comment(None, self._aside(element)))
            case "tbl":
                self._anchored += [self._aside(find(element, "caption")), table(self._rows(element))]
            case "subList":
                self._anchored.append(self._blocks(element))
            case "pic":
                sizes = (int(attribute(find(element, "sz"), side) or 0) for side in ("width", "height"))
                self._margins.picture(*(size / _UNITS_PER_POINT for size in sizes))
                return self._inline(element)
            case "ole" | "chart":
                self._margins.miss("a chart or an embedded file")
            case "script":
                return aside("Equation", element.text or "")
            case "autoNum":
                return element.get("num", "") if element.get("numType") in ("TABLE", "PICTURE") else ""
            case "compose":
                return element.get("composeText", "")
            case "checkBtn" | "radioBtn":
                return f"{'☒' if element.get('value') == 'CHECKED' else '☐'} {element.get('caption', '')}"
            case "switch":  # the same thing twice, for new programs and for old ones
                return self._inline(element[0])
            case _:
                return _CHARACTERS.get(name) or self._inline(element)
        return ""

    def _aside(self, holder: Element | None) -> str:
        last_paragraph = self._margins.last_paragraph
        text = self._blocks(find(holder, "subList"))
        self._margins.last_paragraph = last_paragraph
        return text

    def _rows(self, grid: Element) -> Iterator[list[str]]:
        for row in grid.iterfind("{*}tr"):
            cells = list[str]()
            for cell in row.iterfind("{*}tc"):
                column = min(int(attribute(find(cell, "cellAddr"), "colAddr") or 0), MAX_COLUMNS)
                cells += [*[""] * (column - len(cells)), self._aside(cell)]
            yield cells


def _levels(numbering: Element) -> dict[int, Level]:
    levels = {}
    for head in numbering.iterfind("{*}paraHead"):
        depth = int(head.get("level", "1"))
        path = ".".join(f"%{above}" for above in range(1, min(depth, 9) + 1))
        pattern = (head.text or "").replace("^N", f"{path}.").replace("^n", path)
        style = NUMBER_STYLES.get(head.get("numFormat", ""), "decimal")
        levels[depth - 1] = Level(re.sub(r"\^(?=\d)", "%", pattern), style, int(head.get("start", "1")) or 1)
    return {depth: level for depth, level in levels.items() if 0 <= depth < 10}
