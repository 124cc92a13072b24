"""Rows of named cells from CSV, JSON, JSONL or YAML, as people and spreadsheets save them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from uptier.errors import RefusedError
from uptier.files import read_text
from uptier_schemas.base import storable

MAX_TABLE_BYTES = 50_000_000
_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff]*")
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "예", "네", "참"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "아니오", "아니요", "거짓"), False),
}

Record = tuple[str, list[tuple[str, Any]]]
"""Where it is in its file, and its names and values."""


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
            if value.startswith("[") and isinstance(listed := _cell(_JSON.decode(value)), list):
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


def read_table(path: Path, columns: Mapping[str, Iterable[str]]) -> Table:
    """`columns` has the name of each column that is wanted, and the other names that it goes by."""
    known = {folded(name): column for column, others in columns.items() for name in (column, *others)}
    text = re.sub(r"\r+\n?", "\n", read_text(path, MAX_TABLE_BYTES))
    if path.suffix.lower() in (".yaml", ".yml"):
        records = _unwrapped(list(_yaml_records(path, text)), known)
    elif path.suffix.lower() in (".json", ".jsonl") or re.match(r"\s*(\[\s*)?\{", text):
        records = _unwrapped(list(_json_records(path, text)), known)
    else:
        records = _csv_records(path, text, known, list(columns))
    rows, column_of = [], dict[str, str | None]()
    for place, pairs in records:
        row = Row(f"{path.name}, {place}", {})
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


def _unwrapped(records: list[Record], known: Mapping[str, str]) -> Iterator[Record]:
    """A file may be one object with the rows in a list. What is beside that list holds for all of them."""
    if len(records) == 1:
        pairs = records[0][1]
        lists = [pair for pair in pairs if isinstance(pair[1], list) and tuple in map(type, pair[1])]
        name, rows = lists[0] if len(lists) == 1 else ("", [])
        if rows and folded(name) not in known and all(isinstance(each, tuple) for each in rows):
            for number, own in enumerate(rows, 1):
                taken = {name, *(key for key, _ in own)}
                yield f"entry {number}", [*own, *(pair for pair in pairs if pair[0] not in taken)]
            return
    yield from records


# An object is read as a tuple of its pairs, so that a name that comes twice is seen.
_JSON = json.JSONDecoder(
    object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=lambda _: None
)


class _Loader(yaml.BaseLoader):
    """Leaves scalars as text, where YAML would turn `no` into false and 1.10 into 1.1."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("~", "null", "Null", "NULL") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        pairs = [(str(name), value) for name, value in self.construct_pairs(node, deep)]
        own = [pair for pair in pairs if pair[0] != "<<"]
        merged = [value if isinstance(value, list) else [value] for name, value in pairs if name == "<<"]
        inherited = {name: value for each in merged for base in each[::-1] for name, value in base}
        return (*own, *(pair for pair in inherited.items() if pair[0] not in dict(own)))


def _yaml_records(path: Path, text: str) -> Iterator[Record]:
    try:
        loader = _Loader(text)
        while loader.check_node():
            document: Any = loader.get_node()
            for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
                if value := loader.construct_object(node, deep=True):
                    yield _record(path, node.start_mark.line + 1, value)
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path.name}, line {mark.line + 1}" if mark else path.name
        why = getattr(error, "problem", None) or getattr(error, "reason", "it is nested wrongly")
        raise RefusedError(f"{where}: not valid YAML ({why}).") from None


def _json_records(path: Path, text: str) -> Iterator[Record]:
    start, end, line = 0, 0, 1
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = _JSON.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            why = getattr(error, "msg", "too deep")
            raise RefusedError(f"{path.name}, line {line}: not valid JSON ({why}).") from None
        yield _record(path, line, value)


def _record(path: Path, line: int, value: object) -> Record:
    if not isinstance(value, tuple):
        raise RefusedError(f"{path.name}, line {line}: an entry has named fields, and this is a bare value.")
    return f"line {line}", list(value)


def _csv_records(path: Path, text: str, known: Mapping[str, str], wanted: list[str]) -> Iterator[Record]:
    # The header is the early row that names the most columns, under the delimiter that makes it so.
    candidates = (
        (len({folded(cell) for cell in cells} & known.keys()), delimiter, line, cells)
        for delimiter in _DELIMITERS
        for line, cells in islice(_early_rows(text, delimiter), _TITLE_ROWS)
    )
    named, delimiter, header_line, header = max(candidates, key=lambda each: each[0], default=(0, "", 0, []))
    if not named:
        raise RefusedError(f"{path.name} has no header row with any of: {', '.join(wanted)}.")
    # Strict, or a quote that is never closed would swallow the rows after it.
    body = islice(io.StringIO(text), header_line, None)
    reader, line = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True), header_line + 1
    try:
        for cells in reader:
            if any(cells[len(header) :]):
                raise csv.Error(f"it has more cells than the header, so put quotes around any {delimiter!r}")
            if cells != header:
                yield (
                    f"line {line}",
                    [(name, cell.strip()) for name, cell in zip(header, cells, strict=False)],
                )
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise RefusedError(f"{path.name}, line {line}: not valid CSV ({error}).") from None


def _early_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each with the line that it ends on."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        yield from ((reader.line_num, cells) for cells in reader if any(cells))
