"""Put the lines of a PDF page into paragraphs, and the cells of its tables into rows."""

import ctypes
import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

import pypdfium2 as pdfium
from pypdfium2 import raw

_PARAGRAPH_STEP = 1.3
_SAME_ROW_POINTS = 3
_CELL_GAP_POINTS = 22
_CELL_WORDS = 3
_COLUMN_CELLS = 5
_PROSE_WORDS = 5


@dataclass(frozen=True, slots=True)
class _Line:
    text: str
    start: int
    """In the page's text, in UTF-16 units."""
    top: float
    bottom: float
    """The heights of its first and last characters, which differ if a word was broken over two lines."""


def arranged(text: str, page: pdfium.PdfTextPage) -> str:
    """Lines stay in the order in which they were drawn, which follows columns of prose."""
    lines, start = [], 0
    for each in text.split("\r\n"):
        end = start + _units(each)
        if each.strip():
            last = end - 1 - len(each) + len(each.rstrip())
            first = start + len(each) - len(each.lstrip())
            lines.append(_Line(each, start, _place(page, first)[1], _place(page, last)[1]))
        start = end + 2
    lines = _with_rows(lines, page)
    steps = [above.bottom - below.top for above, below in pairwise(lines)]
    downward = sorted(step for step in steps if step > _SAME_ROW_POINTS)
    usual = downward[len(downward) // 4] if downward else math.inf
    ends = ["\n\n" if step > usual * _PARAGRAPH_STEP else "\n" for step in steps]
    return "".join(line.text + end for line, end in zip(lines, [*ends, ""], strict=False))


def _with_rows(lines: list[_Line], page: pdfium.PdfTextPage) -> list[_Line]:
    """Some programs draw a table column by column, which parts each figure from its row."""
    heights = sorted(line.top for line in lines)

    def is_cell(line: _Line) -> bool:
        low, high = (bisect_left(heights, line.top + side * _SAME_ROW_POINTS) for side in (-1, 1))
        return high - low > 1 and len(line.text.split()) <= _CELL_WORDS

    runs = (list(run) for are_cells, run in groupby(lines, is_cell) if are_cells)
    cells = [line.top for run in runs if _is_column(run) for line in run]
    if not cells:
        return lines
    low, high = min(cells) - _SAME_ROW_POINTS, max(cells) + _SAME_ROW_POINTS
    inside = [line for line in lines if low <= line.top <= high]
    words = [list(_words(line, page)) for line in inside]
    if sum(map(_is_prose, words)) > len({round(line.top) for line in inside}) / 4:
        return lines
    rows = list[list[tuple[float, float, float, str]]]()
    for word in sorted((word for line in words for word in line), reverse=True):
        if not rows or rows[-1][0][0] - word[0] > _SAME_ROW_POINTS:
            rows.append([])
        rows[-1].append(word)
    table = [
        _Line(" ".join(word[3] for word in sorted(row, key=lambda word: word[1])), 0, row[0][0], row[0][0])
        for row in rows
    ]
    return [line for line in lines if line.top > high] + table + [line for line in lines if line.top < low]


def _is_column(run: list[_Line]) -> bool:
    """The numbers down the margin of a pleading are none."""
    steps = sum(abs(above.top - below.top) > _SAME_ROW_POINTS for above, below in pairwise(run))
    counted = sum(
        one.text.strip().isdecimal() and other.text.strip() == str(int(one.text[-9:]) + 1)
        for one, other in pairwise(run)
    )
    return steps >= max(_COLUMN_CELLS - 1, 2 * counted) and steps > len(run) * 0.6


def _words(line: _Line, page: pdfium.PdfTextPage) -> Iterator[tuple[float, float, float, str]]:
    """The height, first and last position, and text of each."""
    at = line.start
    for piece in re.findall(r"\s+|\S+", line.text):
        if not piece.isspace():
            left, height = _place(page, at)
            yield height, left, _place(page, at + _units(piece) - 1)[0], piece
        at += _units(piece)


def _is_prose(words: list[tuple[float, float, float, str]]) -> bool:
    gaps = (after[1] - before[2] for before, after in pairwise(words))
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
