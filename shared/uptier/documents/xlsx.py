"""Workbooks: each sheet is a page, and each cell is as Excel shows it."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.utils.datetime import from_excel, to_excel
from openpyxl.utils.escape import unescape
from xlfmt import format_value

from uptier.documents.layout import (
    LARGE_PICTURE_SQUARE_POINTS,
    aside,
    comment,
    paged,
    paragraphs,
    plain,
    table,
)
from uptier.documents.limits import MAX_CELLS, MAX_CHARS, MAX_PAGES, MAX_XML_BYTES, check_limit, check_size
from uptier.documents.packages import EMU_PER_POINT, Element, attribute, find, parse, related
from uptier_schemas.documents import Document

_LOCAL_FORMATS = {
    **dict.fromkeys((14, *range(27, 32), 36, *range(50, 55), 57, 58, 34, 35, 55, 56), "yyyy-mm-dd"),
    22: "yyyy-mm-dd hh:mm",
    32: "hh:mm",
    33: "hh:mm:ss",
}
"""Built-in formats, by id, that each computer shows in its own country's way."""
_UNCOMPUTED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f\b[^<>]*+>(?:[^<>]*+</f>)?(?:<v ?/>|<v></v>)?</c>')
_CELL_POINTS = 48 * 15


def read(path: Path) -> Document:
    with path.open("rb") as file, ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
        for member in archive.infolist():
            if member.filename.endswith(".xml"):
                check_size(member.file_size, MAX_XML_BYTES, "MB of XML")
        with closing(load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
            check_limit(len(book.worksheets), MAX_PAGES, "sheets")
            pages, gaps, tally = [], list[str](), _Tally()
            for sheet in book.worksheets:
                remarks, missed = _around_cells(archive, sheet._worksheet_path)
                text = paragraphs([table(_rows(sheet, book.epoch, tally)), *remarks])
                pages.append(text if sheet.sheet_state == "visible" else text and f"[Hidden sheet]\n{text}")
                gaps += [f"{what} on sheet {sheet.title} ({why})" for what, why in missed.items()]
            names = tuple(plain(sheet.title) for sheet in book.worksheets)
    return paged(pages, gaps).model_copy(update={"page_names": names})


class _Tally:
    """Counts as it goes, since a small file can show one long text in every cell."""

    cells = chars = 0

    def add(self, row: list[str]) -> None:
        self.cells += sum(map(bool, row))
        self.chars += sum(map(len, row)) + len(row)
        check_limit(self.cells, MAX_CELLS, "cells")
        check_limit(self.chars, MAX_CHARS, "characters")


def _rows(sheet: Any, epoch: datetime, tally: _Tally) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state too small a size, which would cut the sheet short
    for cells in sheet.iter_rows():
        row = ["" if cell.value is None else _shown(cell, epoch) for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            tally.add(row)
            yield row


def _shown(cell: Any, epoch: datetime) -> str:
    value = cell.value
    if isinstance(value, str | bool):
        return str(unescape(value) if isinstance(value, str) else str(value).upper())
    local = _LOCAL_FORMATS.get(cell.style_array.numFmtId)
    code = local or re.sub(r"\(a{3,4}\)", "(ddd)", cell.number_format)
    if local and isinstance(value, int | float):
        value = from_excel(value, epoch)
    if isinstance(value, int | float) and code in ("General", "@"):
        return f"{value:.15g}"
    try:
        text = str(
            format_value(to_excel(value) if isinstance(value, time | timedelta) else value, code)
        ).strip()
    except (ValueError, TypeError, ArithmeticError):
        return str(value)
    if isinstance(value, datetime) and re.match(r"\d\d?[/.-]\d\d?[/.-]\d", text):
        return f"{text} ({value:%Y-%m-%d})"  # which of them is the month?
    if isinstance(value, int | float) and value < 0 and re.fullmatch(r"[^-(△▲▽▼]*", text):
        return f"-{text}" if re.search("[1-9]", text) else text  # only its colour said so
    return text


def _around_cells(archive: ZipFile, sheet: str) -> tuple[list[str], dict[str, str]]:
    """Comments and text boxes, and what could not be read with the reason."""
    remarks, missed = list[str](), dict[str, str]()
    if _UNCOMPUTED.search(archive.read(sheet)):
        missed["formulas"] = "they were never computed: open the file in Excel and save it"
    for kind, name in related(archive, sheet).values():
        if kind == "comments":
            root = parse(archive, name)
            authors = {str(at): each.text for at, each in enumerate(root.iter("{*}author"))}
            for note in root.iter("{*}comment"):
                remarks.append(
                    comment(authors.get(note.get("authorId", "")), _text(note), note.get("ref", ""))
                )
        elif kind == "drawing":
            for anchor in parse(archive, name):
                for box in anchor.iter("{*}txBody"):
                    remarks.append(aside("Text box", " ".join(map(_text, box))))
                if anchor.find(".//{*}pic") is not None and _area(anchor) >= LARGE_PICTURE_SQUARE_POINTS:
                    missed["a picture"] = "it may hold text"
        elif kind in ("oleObject", "package"):
            missed["an embedded file"] = "it may hold text"
    return remarks, missed


def _text(element: Element) -> str:
    return "".join(each.text or "" for each in element.iter("{*}t"))


def _area(anchor: Element) -> float:
    if (extent := anchor.find(".//{*}ext[@cx]")) is not None:
        width, height = (int(attribute(extent, side) or 0) / EMU_PER_POINT for side in ("cx", "cy"))
        if width * height:
            return width * height
    ends = [find(anchor, f"{end}/{axis}") for axis in ("col", "row") for end in ("from", "to")]
    left, right, top, bottom = (0 if each is None else int(each.text or 0) for each in ends)
    return (right - left) * (bottom - top) * _CELL_POINTS
