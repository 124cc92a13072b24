"""Put the lines of a PDF page into paragraphs, and the cells of its tables into rows."""

import ctypes
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate, chain, groupby, pairwise
from operator import sub
from typing import NamedTuple, TypeVar

import pypdfium2 as pdfium
from pypdfium2 import raw

from uptier.documents.layout import line_ends, raised

_SAME_ROW_POINTS = 3
_CELL_GAP_POINTS = 22
_SUPERSCRIPT_POINTS = 2
_CELL_WORDS = 3
_TABLE_ROWS = 4
_TABLE_GAP_POINTS = 40
_JUMPS = 4
_PROSE_WORDS = 5

T = TypeVar("T")


class _Word(NamedTuple):
    left: float
    right: float
    """Where its last character begins."""
    height: float
    text: str


@dataclass(frozen=True, slots=True)
class _Line:
    text: str
    start: int
    """In the page's text, in UTF-16 units."""
    top: float
    bottom: float
    """The heights of its first and last characters, which differ where PDFium has joined two lines."""


def arranged(text: str, page: pdfium.PdfTextPage) -> str:
    """Lines stay in the order in which they were drawn, which follows columns of prose."""
    lines, start = [], 0
    for each in text.split("\r\n"):
        end = start + _units(each)
        if each.strip():
            last = end - 1 - len(each) + len(each.rstrip())
            first = start + len(each) - len(each.lstrip())
            lines.append(
                _Line(
                    _with_superscripts(each, start, page),
                    start,
                    _place(page, first)[1],
                    _place(page, last)[1],
                )
            )
        start = end + 2
    tabled = _in_tables(lines, page)
    lines = _in_columns(lines, page) if tabled is lines else tabled
    ends = line_ends([above.bottom - below.top for above, below in pairwise(lines)])
    return "".join(line.text + end for line, end in zip(lines, [*ends, ""], strict=False))


def _with_superscripts(line: str, start: int, page: pdfium.PdfTextPage) -> str:
    """PDFium gives $500 and the mark of footnote 1 as $5001."""

    def marked(number: re.Match[str]) -> str:
        at, digits = start + _units(line[: number.start()]), number[0]
        base, end = _place(page, at)[1], len(digits)
        while end > 1 and _SUPERSCRIPT_POINTS < _place(page, at + end - 1)[1] - base < _CELL_GAP_POINTS:
            end -= 1
        return digits[:end] + raised(digits[end:])

    return re.sub(r"[0-9][0-9,.]*[0-9]", marked, line)


def _in_tables(lines: list[_Line], page: pdfium.PdfTextPage) -> list[_Line]:
    """Some programs draw a table column by column, which parts each figure from its row."""
    heights = sorted(line.top for line in lines)

    def is_cell(line: _Line) -> bool:
        low, high = (bisect_left(heights, line.top + side * _SAME_ROW_POINTS) for side in (-1, 1))
        return high - low > 1 and len(line.text.split()) <= _CELL_WORDS

    runs = (list(run) for are_cells, run in groupby(lines, is_cell) if are_cells)
    cells = [
        at for run in runs if not _are_line_numbers(run) for line in run for at in (line.top, line.bottom)
    ]
    for band in _clusters(cells, lambda top: top, _TABLE_GAP_POINTS):
        if len(_clusters(band, lambda top: top, _SAME_ROW_POINTS)) >= _TABLE_ROWS:
            low, high = band[0] - _SAME_ROW_POINTS, band[-1] + _SAME_ROW_POINTS
            inside = [line for line in lines if low <= line.top <= high]
            tops = [line.top for line in inside]
            if max(map(sub, tops, accumulate(tops, min))) < (high - low) / 2:
                continue  # it was drawn row by row, which keeps the lines of each cell together
            words = [_words(line, page) for line in inside]
            rows = _rows(chain(*words))
            if sum(map(_is_prose, words)) <= len(rows) / 4:
                above, below = (
                    [each for each in lines if each.top > high],
                    [each for each in lines if each.top < low],
                )
                lines = above + rows + below
    return lines


def _in_columns(lines: list[_Line], page: pdfium.PdfTextPage) -> list[_Line]:
    """A leaflet has its boxes in the order in which they were made, far from their titles."""
    if sum(below.top - above.bottom > _TABLE_GAP_POINTS for above, below in pairwise(lines)) < _JUMPS:
        return lines
    words = [word for line in lines for word in _words(line, page)]
    columns, reach = list[list[_Word]](), -math.inf
    for word in sorted(words, key=lambda word: word.left):
        if word.left - reach > _CELL_GAP_POINTS:
            columns.append([])
        columns[-1].append(word)
        reach = max(reach, word.right)
    rows = [_rows(column) for column in columns]
    of_prose = sum(
        sum(len(row.text.split()) >= _PROSE_WORDS for row in each) > len(each) / 3 for each in rows
    )
    return list(chain(*rows)) if of_prose >= 2 else lines


def _are_line_numbers(run: list[_Line]) -> bool:
    """Those down the margin of a pleading or a transcript."""
    numbers = [int(text) for line in run if (text := line.text.strip()).isdecimal() and len(text) < 4]
    return sum(after == before + 1 for before, after in pairwise(numbers)) > len(run) / 2


def _clusters(items: Iterable[T], position: Callable[[T], float], gap: float) -> list[list[T]]:
    clusters = list[list[T]]()
    for item in sorted(items, key=position):
        if not clusters or position(item) - position(clusters[-1][-1]) > gap:
            clusters.append([])
        clusters[-1].append(item)
    return clusters


def _rows(words: Iterable[_Word]) -> list[_Line]:
    return [
        _Line(" ".join(word.text for word in sorted(row)), 0, row[0].height, row[0].height)
        for row in _clusters(words, lambda word: -word.height, _SAME_ROW_POINTS)
    ]


def _words(line: _Line, page: pdfium.PdfTextPage) -> list[_Word]:
    words, at = [], line.start
    for piece in re.findall(r"\s+|\S+", line.text):
        if not piece.isspace():
            left, height = _place(page, at)
            words.append(_Word(left, _place(page, at + _units(piece) - 1)[0], height, piece))
        at += _units(piece)
    return words


def _is_prose(words: list[_Word]) -> bool:
    gaps = (after.left - before.right for before, after in pairwise(words))
    return len(words) >= _PROSE_WORDS and max(gaps) < _CELL_GAP_POINTS


def _place(page: pdfium.PdfTextPage, at: int) -> tuple[float, float]:
    """How far along and how high a character stands, whichever way its text runs."""
    index, x, y = raw.FPDFText_GetCharIndexFromTextIndex(page, at), ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetCharOrigin(page, index, x, y)
    turns = round(raw.FPDFText_GetCharAngle(page, index) / (math.pi / 2))  # italics lean, and do not turn
    cos, sin = math.cos(turns * math.pi / 2), math.sin(turns * math.pi / 2)
    return x.value * cos - y.value * sin, y.value * cos + x.value * sin


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
