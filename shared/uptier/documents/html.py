"""Web pages, as a browser shows them without their scripts and style sheets."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser, LexborNode

from uptier.documents.kinds import HEAD_BYTES
from uptier.documents.layout import Margins, aside, raised, strike, struck, table
from uptier.documents.limits import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_HTML_DEPTH,
    MAX_XML_BYTES,
    check_limit,
    check_size,
)
from uptier.documents.numbering import BULLET, numeral
from uptier.documents.text import decoded
from uptier_schemas.documents import Document

_UNSHOWN = {"script", "style", "template", "head", "title", "noscript", "ix:header", "xml", "datalist", "rt"}
_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "table", "hr", "dl", "ol", "ul"}
_LINES = {"div", "li", "dt", "dd", "section", "article", "header", "footer", "nav", "aside", "main", "center"}
_LINES |= {"address", "figure", "figcaption", "form", "fieldset", "legend", "details", "summary", "caption"}
_GATHERED = {"table", "td", "th", "li", "sup", "s", "strike"}
_LIST_STYLES = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_LIST_STYLES |= {"lower-alpha": "lowerLetter", "lower-latin": "lowerLetter", "lower-roman": "lowerRoman"}
_LIST_STYLES |= {"upper-alpha": "upperLetter", "upper-latin": "upperLetter", "upper-roman": "upperRoman"}
_LIST_STYLES |= {"hangul": "ganada", "hangul-consonant": "chosung", "none": "none"}
_LINE, _PARAGRAPH, _SPACE = "\x01", "\x02", "\x03"
"""Stand for breaks and spaces that merge with their neighbours."""
_CHARSET = re.compile(rb"""<(?:meta|\?xml)[^<>]{0,500}?(?:charset|encoding)\s*=\s*["']?([\w:.-]+)""", re.I)
_POINTS_PER_PIXEL = 0.75
_CHARS_PER_PAGE = 500


def read(path: Path) -> Document:
    check_size(path.stat().st_size, MAX_XML_BYTES, "MB of HTML")
    return from_bytes(path.read_bytes())


def from_bytes(data: bytes, charset: str | None = None, *, is_mail: bool = False) -> Document:
    declared = _CHARSET.search(data, 0, HEAD_BYTES)
    markup = decoded(data, charset or (declared and declared[1].decode()) or None)
    markup = re.sub(r"<(script|title|style|textarea)\b[^<>]*/>", "", markup)  # XHTML's, which would never end
    page = _Page(is_mail)
    if (body := LexborHTMLParser(re.sub("[\x01-\x03]", "", markup)).body) is not None:
        page.walk(body)
    text = _settled(page.pieces)
    if page.unsized_pictures * _CHARS_PER_PAGE > len(text) and not is_mail:
        page.margins.gaps.append("its pictures (they may be scanned pages)")
    return page.margins.around(text)


@dataclass
class _Table:
    rows: list[list[str]] = field(default_factory=list)
    cells: int = 0
    covered_until: dict[int, int] = field(default_factory=dict)
    """For each column, the last row that a cell above reaches."""

    def add(self, text: str, columns: int, rows: int) -> None:
        start = len(row := self.rows[-1])
        while self.covered_until.get(len(row), 0) >= len(self.rows):
            row.append("")
        for at in range(columns):
            self.covered_until[len(row)] = len(self.rows) + rows - 1
            row.append("" if at else text)
        self.cells += len(row) - start
        check_limit(self.cells, MAX_CELLS, "cells")


class _Page:
    def __init__(self, is_mail: bool) -> None:
        self.pieces = list[str]()
        self.margins = Margins()
        self.unsized_pictures = 0
        self._is_mail = is_mail
        self._tables = list[_Table]()
        self._next_numbers = [1]
        self._preformatted = 0

    def walk(self, root: LexborNode) -> None:
        """Without recursion: tags that are never closed nest by the thousand."""
        open_nodes = [(root, root.iter(include_text=True), 0)]
        while open_nodes:
            parent, children, start = open_nodes[-1]
            if (node := next(children, None)) is None:
                self._leave(parent, start)
                open_nodes.pop()
            elif node.is_text_node:
                text = node.text_content or ""
                self.pieces.append(text if self._preformatted else re.sub(r"[ \t\n\r\f]+", _SPACE, text))
                if not text.isspace():
                    self.margins.last_paragraph = text
            elif node.is_element_node and node.tag not in _UNSHOWN and node.tag != "del":
                self._enter(node)
                open_nodes.append((node, node.iter(include_text=True), len(self.pieces)))
                check_limit(len(open_nodes), MAX_HTML_DEPTH, "nested tags")

    def _enter(self, node: LexborNode) -> None:
        self.pieces.append(_break(node))
        match node.tag:
            case "br":
                self.pieces.append("\n")
            case "pre":
                self._preformatted += 1
            case "table":
                self._tables.append(_Table())
            case "tr" if self._tables:
                self._tables[-1].rows.append([])
            case "ol" | "ul":
                items = sum(child.tag == "li" for child in node.iter()) if "reversed" in node.attrs else 1
                self._next_numbers.append(_number(node, "start", items))
            case "img" if not (self._is_mail and (node.attrs.get("src") or "").startswith("cid:")):
                width, height = _pixels(node, "width"), _pixels(node, "height")
                self.unsized_pictures += not (width or height)
                self.margins.picture(
                    *((side or width or height) * _POINTS_PER_PIXEL for side in (width, height))
                )
            case "iframe" | "embed" | "object" if _pixels(node, "height") > 100:
                self.margins.miss("an embedded page")
            case "input" if node.attrs.get("type") in ("checkbox", "radio"):
                self.pieces.append("☒" if "checked" in node.attrs else "☐")
            case "input" if node.attrs.get("type") not in ("hidden", "password"):
                self.pieces.append(node.attrs.get("value") or "")
            case "option":
                self.pieces.append(" ☒ " if "selected" in node.attrs else " ☐ ")

    def _leave(self, node: LexborNode, start: int) -> None:
        if node.tag == "pre":
            self._preformatted -= 1
        elif node.tag in ("ol", "ul"):
            self._next_numbers.pop()
        style = (node.attrs.get("style") or "").replace(" ", "").lower()
        is_hidden = "display:none" in style or "hidden" in node.attrs
        is_struck = node.tag in ("s", "strike") or "line-through" in style
        is_raised = node.tag == "sup" or "vertical-align:super" in style
        if is_hidden or is_struck or is_raised or node.tag in _GATHERED:
            text = "".join(self.pieces[start:])
            del self.pieces[start:]
            if node.tag == "table":
                text += table(self._tables.pop().rows)
            text = strike(text) if is_struck else raised(text) if is_raised else text
            text = aside("Hidden", _settled([text])) if is_hidden else text
            if node.tag in ("td", "th") and self._tables and self._tables[-1].rows:
                columns = min(max(_number(node, "colspan", 1), 1), MAX_COLUMNS)
                self._tables[-1].add(_settled([text]), columns, _number(node, "rowspan", 1))
            elif node.tag == "li":
                self.pieces.append(self._marker(node) + text.lstrip(_LINE + _PARAGRAPH + _SPACE))
            else:
                self.pieces.append(text)
        self.pieces.append(_break(node))

    def _marker(self, item: LexborNode) -> str:
        if (parent := item.parent) is None or parent.tag != "ol":
            return f"{BULLET} "
        number = _number(item, "value", self._next_numbers[-1])
        self._next_numbers[-1] = number + (-1 if "reversed" in parent.attrs else 1)
        shown = numeral(number, _list_style(item) or _list_style(parent) or "decimal")
        return shown and f"{shown}. "


def _break(node: LexborNode) -> str:
    if node.tag in ("ol", "ul") and node.parent and node.parent.tag == "li":
        return _LINE
    return _PARAGRAPH if node.tag in _PARAGRAPHS else _LINE if node.tag in _LINES else ""


def _settled(pieces: list[str]) -> str:
    def merged(match: re.Match[str]) -> str:
        lines = max(match[0].count("\n"), 2 if _PARAGRAPH in match[0] else _LINE in match[0])
        return "\n" * lines or " "

    return re.sub(f"[{_LINE}{_PARAGRAPH}{_SPACE}\n]+", merged, struck("".join(pieces))).strip()


def _list_style(node: LexborNode) -> str | None:
    styled = re.search(r"list-style(?:-type)?\s*:\s*([\w-]+)", node.attrs.get("style") or "")
    return _LIST_STYLES.get(styled[1].lower() if styled else node.attrs.get("type") or "")


def _number(node: LexborNode, name: str, default: int) -> int:
    digits = re.match(r"\s*(-?\d{1,9})", node.attrs.get(name) or "")
    return int(digits[1]) if digits else default


def _pixels(node: LexborNode, side: str) -> float:
    styled = re.search(rf"(?<![\w-]){side}\s*:\s*(\d*\.?\d+)(px|pt|in)", node.attrs.get("style") or "")
    if styled:
        return float(styled[1]) * {"px": 1, "pt": 4 / 3, "in": 96}[styled[2]]
    return _number(node, side, 0) * (8 if "%" in (node.attrs.get(side) or "") else 1)
