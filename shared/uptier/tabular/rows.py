"""A row of named cells, whichever kind of file it came from."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from uptier.errors import RefusedError
from uptier_schemas.base import storable

_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "예", "네", "참"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "아니오", "아니요", "거짓"), False),
}

# An object is read as a tuple of its pairs, so that a name that comes twice is seen.
JSON = json.JSONDecoder(
    object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=lambda _: None
)

Record = tuple[str, list[tuple[str, Any]]]
"""Where it is, such as "cases.csv, line 3", and its names and values."""


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    cells: dict[str, str | list[str]]
    """By column, without the empty ones. Numbers stay as they were written."""

    def refusal(self, problem: str) -> RefusedError:
        return RefusedError(f"{self.where}: {problem}")

    def text(self, column: str) -> str | None:
        value = self.cells.get(column)
        if isinstance(value, list):
            raise self.refusal(f"{column} takes one value, not a list.")
        return value

    def texts(self, column: str) -> list[str]:
        """A list; or in one cell, a JSON array or values between bars."""
        value = self.cells.get(column, [])
        if isinstance(value, list):
            return value
        with suppress(ValueError, RecursionError):
            if value.startswith("[") and isinstance(listed := _cell(JSON.decode(value)), list):
                return listed
        return [each.strip() for each in value.split("|") if each.strip()]

    def flag(self, column: str) -> bool:
        value = self.text(column)
        if (meaning := truth(value or "no")) is None:
            raise self.refusal(f"{column} is {value!r}. Write true or false.")
        return meaning


@dataclass(frozen=True, slots=True)
class Table:
    rows: list[Row]
    ignored: list[str]
    """The names of columns that were not asked for."""


def truth(text: str) -> bool | None:
    return _TRUTHS.get(text.casefold())


def folded(name: str) -> str:
    """The same for `Session ID`, `sessionId` and `session_id`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def columns_by_name(columns: Mapping[str, Iterable[str]]) -> dict[str, str]:
    return {folded(name): column for column, others in columns.items() for name in (column, *others)}


def table_of(records: Iterable[Record], known: Mapping[str, str]) -> Table:
    rows, column_of = [], dict[str, str | None]()
    for where, pairs in records:
        row = Row(where, {})
        for name, value in pairs:
            if name not in column_of:
                column_of[name] = known.get(folded(name))
            if column := column_of[name]:
                _fill(row, column, value)
        if any(value not in (None, "") for _, value in pairs):
            rows.append(row)
    return Table(rows, [name for name, column in column_of.items() if name and not column])


def _fill(row: Row, column: str, value: object) -> None:
    try:
        cell = _cell(value)
    except ValueError:
        raise row.refusal(
            f"{column} must be text, or a list of texts. Quote text that has a colon."
        ) from None
    if cell and row.cells.setdefault(column, cell) != cell:
        raise row.refusal(f"{column} is given twice.")


def _cell(value: object) -> str | list[str]:
    return [text for each in value if (text := _text(each))] if isinstance(value, list) else _text(value)


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        raise ValueError("not text")
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return storable(unicodedata.normalize("NFC", text)).strip()
