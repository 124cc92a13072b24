"""Find the questions in a workbook, a CSV or plain text: under a header, or else one to a line."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from uptier.errors import RefusedError
from uptier.review.questions.fields import KNOWN, asks, type_named
from uptier.review.questions.lists import Line, listed
from uptier.tabular import folded, grids
from uptier.tabular.rows import Record

_LINES_IN_A_CELL = 100
_TYPE_FIELD = re.compile(r"\s*(?:type|유형):(.*)", re.IGNORECASE)
# Writing has a space after each comma, other than in 1,000. A spreadsheet puts none between its cells.
_CELL_BREAK = re.compile(r"[^\d\s][,;]\S|\d[,;][^\d\s]")
_TYPE_CELL = re.compile(r"(?:\? ?[,;|] ?|[,;](?! ))([^,;|?]+)(?=[,;|][^?]*$|$)")


def from_sheets(path: Path, sheets: list[grids.Sheet]) -> Iterable[Record]:
    if not sheets:
        return []
    sheet = grids.only_sheet(path, list(filter(_has_questions, sheets)) or sheets)
    if (records := sheet.records(KNOWN, _headers)) is not None:
        return records
    return listed([_one_cell(f"{sheet.where}, row {number}", cells) for number, cells in sheet.rows])


def from_text(path: Path, text: str) -> Iterable[Record]:
    if (records := grids.csv_records(path, text, KNOWN, _headers)) is not None:
        return records
    is_csv = path.suffix.lower() in (".csv", ".tsv")
    rows = _csv_rows(text) if is_csv else enumerate((line.split("\t") for line in text.split("\n")), 1)
    lines = [
        _one_cell(f"{path.name}, line {number}", cells) for number, cells in rows if "".join(cells).strip()
    ]
    if is_csv and len(lines) > 1 and all(_CELL_BREAK.search(line.text) for line in lines):
        raise _no_header(lines[0].where)
    for line in lines:
        if any(map(type_named, _TYPE_CELL.findall(line.text[:1000]))):  # "When does it end?,date"
            raise _no_header(line.where)
        if (field := _TYPE_FIELD.fullmatch(line.text)) and type_named(field[1]):
            raise RefusedError(f"{line.where}: this looks like YAML. End the file's name with .yaml.")
    return listed(lines)


def _headers(rows: grids.Rows) -> grids.Rows:
    """A header is above every question. It has two columns or more, as a list may well ask for "Name"."""
    for number, cells in rows:
        named = {KNOWN[name] for name in map(folded, cells) if name in KNOWN}
        if "question" not in named and any(map(asks, cells)):
            return
        if len(named) > 1 or ("question" in named and sum(map(bool, cells)) > 1):
            yield number, cells


def _has_questions(sheet: grids.Sheet) -> bool:
    """As a cover or a page of notes has not."""
    headed = any(KNOWN.get(folded(cell)) == "question" for _, cells in sheet.rows[:1] for cell in cells)
    asking = sum(any(map(asks, cells)) for _, cells in sheet.rows)
    return headed or 2 * asking >= len(sheet.rows) or sheet.records(KNOWN, _headers) is not None


def _one_cell(where: str, cells: list[str]) -> Line:
    """Before the question may be its number or its bullet."""
    *before, last = [cell for cell in cells if cell.strip()]
    marker = "".join(before).strip()
    if len(before) > 1 or not re.fullmatch(r"[\d.()]{0,8}|\(?.[.)]?", marker):
        raise _no_header(where)
    return Line(where, f"- {last}" if marker else last)


def _no_header(where: str) -> RefusedError:
    return RefusedError(
        f"{where}: there seem to be several columns. Name them in a header above the first question, "
        "from: question, name, type, choices."
    )


def _csv_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """A comma parts cells only beside a quote, after a row's number or at either end of the line."""
    lines, at = [line.strip(",;") for line in text.split("\n")], 0
    while at < len(lines):
        numbered = re.match(r"(\d{1,3})[,;\t](?!\d{3})", lines[at])
        lines[at] = lines[at][numbered.end() if numbered else 0 :]
        cells, taken = lines[at].split("\t"), 1
        if lines[at].lstrip().startswith('"'):
            following = (f"{line.strip()}\n" for line in lines[at : at + _LINES_IN_A_CELL])
            reader = csv.reader(following, strict=True)
            with suppress(csv.Error):  # then the quote is part of the question
                cells, taken = next(reader), reader.line_num
        yield at + 1, [numbered[1], *cells] if numbered and any(cells) else cells
        at += taken
