"""CSV files and the sheets of a workbook: a header, somewhere near the top, and the rows under it."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from uptier.errors import RefusedError
from uptier.files import check_readable
from uptier.tabular.rows import Record, folded

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20
_MAX_SHEET_CELLS = 5_000_000

Rows = Iterable[tuple[int, list[str]]]
"""Each row's number and cells."""
Candidates = Callable[[Rows], Rows]
"""Of the first rows, those that may be the header."""


@dataclass(frozen=True, slots=True, eq=False)
class Sheet:
    name: str
    where: str
    rows: list[tuple[int, list[str]]]
    """Those that are not empty, each with its number."""

    def records(self, known: Mapping[str, str], candidates: Candidates = iter) -> Iterator[Record] | None:
        """None if it has no header."""
        if not (found := _header(candidates(self.rows[:_TITLE_ROWS]), known)):
            return None
        _, start, header = found
        return (
            (f"{self.where}, row {number}", list(zip(header, cells, strict=True)))
            for number, cells in self.rows
            if number > start and cells != header
        )


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xls")


def read_sheets(path: Path, max_bytes: int) -> list[Sheet]:
    """Those that are visible and not empty."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    check_readable(path)
    try:
        if path.expanduser().stat().st_size > max_bytes:
            raise RefusedError(f"{path} is over the limit of {max_bytes // 1_000_000} MB.")
        with CalamineWorkbook.from_path(path.expanduser()) as book:
            names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            rows = {name: _rows(path, book.get_sheet_by_name(name, load_merged_cells=True)) for name in names}
    except (CalamineError, OSError) as error:
        raise RefusedError(f"Cannot read {path} ({error}). Save it as .xlsx, with no password.") from None
    return [Sheet(name, f"{path.name}, sheet {name!r}", own) for name, own in rows.items() if own]


def only_sheet(path: Path, sheets: list[Sheet]) -> Sheet:
    if len(sheets) > 1:
        names = " and ".join(repr(sheet.name) for sheet in sheets)
        raise RefusedError(
            f"{path.name}: the sheets {names} could each be the one to read. "
            "Put the rows on one sheet, or hide the others."
        )
    return sheets[0]


def _rows(path: Path, sheet: Any) -> list[tuple[int, list[str]]]:
    if sheet.height * sheet.width > _MAX_SHEET_CELLS:
        raise RefusedError(
            f"{path.name}, sheet {sheet.name!r} spans over {_MAX_SHEET_CELLS:,} cells. "
            "Delete any stray cells far from the table."
        )
    top, left = sheet.start or (0, 0)
    values = enumerate(sheet.to_python(preserve_errors=True), top)
    rows = {number: cells for number, row in values if any(cells := [_shown(value) for value in row])}
    # A cell that is merged downwards holds for each row beside it.
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if first in rows and 0 <= column - left < len(rows[first]):
            for number in filter(rows.__contains__, range(first + 1, min(last, top + sheet.height) + 1)):
                rows[number][column - left] = rows[first][column - left]
    return [(number + 1, cells) for number, cells in rows.items()]


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # as many digits as a spreadsheet keeps
    return str(getattr(value, "value", value)).strip()  # an error's value is such as #N/A


def csv_records(
    path: Path, text: str, known: Mapping[str, str], candidates: Candidates = iter
) -> Iterator[Record] | None:
    """None if it has no header. The delimiter is the one under which the header names the most columns."""
    headers = {
        delimiter: found
        for delimiter in _DELIMITERS
        if (found := _header(candidates(islice(_early_rows(text, delimiter), _TITLE_ROWS)), known))
    }
    if not headers:
        return None
    delimiter = max(headers, key=lambda each: headers[each][0])
    return _csv_body(path, text, delimiter, *headers[delimiter][1:])


def _header(rows: Rows, known: Mapping[str, str]) -> tuple[int, int, list[str]] | None:
    """The row that names the most columns: how many, its number and its cells."""
    scored = ((len(set(map(folded, cells)) & known.keys()), number, cells) for number, cells in rows)
    return max((each for each in scored if each[0]), key=lambda each: each[0], default=None)


def _csv_body(path: Path, text: str, delimiter: str, header_line: int, header: list[str]) -> Iterator[Record]:
    # Strict, or a quote that is never closed would swallow the rows after it.
    body = islice(io.StringIO(text), header_line, None)
    reader, line = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True), header_line + 1
    try:
        for cells in reader:
            if any(cells[len(header) :]):
                raise csv.Error(f"it has more cells than the header, so put quotes around any {delimiter!r}")
            if cells != header:
                pairs = [(name, cell.strip()) for name, cell in zip(header, cells, strict=False)]
                yield f"{path.name}, line {line}", pairs
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise RefusedError(f"{path.name}, line {line}: not valid CSV ({error}).") from None


def _early_rows(text: str, delimiter: str) -> Rows:
    """Each with the line that it ends on."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        yield from ((reader.line_num, cells) for cells in reader if any(cells))
