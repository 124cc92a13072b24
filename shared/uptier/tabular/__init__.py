"""Rows of named cells from CSV, XLSX, JSON, JSONL or YAML, as people and spreadsheets save them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from uptier.errors import RefusedError
from uptier.files import read_text
from uptier.tabular import grids, nested
from uptier.tabular.rows import Row, Table, columns_by_name, folded, table_of, truth

__all__ = ["Row", "Table", "folded", "read_lines", "read_table", "truth"]

MAX_TABLE_BYTES = 50_000_000


def read_table(path: Path, columns: Mapping[str, Iterable[str]]) -> Table:
    """`columns` has the name of each column that is wanted, and the other names that it goes by."""
    known = columns_by_name(columns)
    if grids.is_workbook(path):
        sheets = grids.read_sheets(path, MAX_TABLE_BYTES)
        headed = {sheet: records for sheet in sheets if (records := sheet.records(known)) is not None}
        records = headed[grids.only_sheet(path, list(headed))] if headed else None
    elif (values := nested.values(path, text := read_lines(path, MAX_TABLE_BYTES))) is not None:
        records = nested.records(path, values, known)
    else:
        records = grids.csv_records(path, text, known)
    if records is None:
        raise RefusedError(f"{path.name} has no header row with any of: {', '.join(columns)}.")
    return table_of(records, known)


def read_lines(path: Path, max_bytes: int) -> str:
    """The file's text, with one kind of line end."""
    return re.sub(r"\r+\n?", "\n", read_text(path, max_bytes))
