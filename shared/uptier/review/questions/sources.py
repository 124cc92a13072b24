"""Find the questions in a file of any shape, or in Python's values, and say where each one is."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from uptier.errors import RefusedError
from uptier.review.questions.fields import KNOWN, asks, check_column, type_named
from uptier.review.questions.lists import Line, listed
from uptier.tabular import folded, grids, nested, read_lines
from uptier.tabular.rows import Record
from uptier_schemas.reviews import Question

MAX_FILE_BYTES = 5_000_000
_NO_HEADER = (
    "there seem to be several columns, but no header. Add a first row that names them, "
    "from: question, name, type, choices."
)


def from_python(given: Iterable[Any]) -> Iterator[Record]:
    if isinstance(given, Mapping):
        yield from _contents("Questions", [("Questions", _nested(given))])
        return
    for number, each in enumerate([given] if isinstance(given, Question) else given, 1):
        yield _entry(f"Question {number}", _nested(each))


def _nested(value: object, depth: int = 4) -> Any:
    """In the form that YAML and JSON are read into."""
    if isinstance(value, Question):
        value = value.model_dump()
    if isinstance(value, Mapping):
        return tuple((str(name), _nested(each, depth - 1)) for name, each in value.items() if depth)
    if isinstance(value, Iterable) and not isinstance(value, str):
        each_one = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [_nested(each, depth - 1) for each in each_one if depth]
    return value


def from_file(path: Path) -> Iterable[Record]:
    if grids.is_workbook(path):
        return _from_workbook(path)
    text = read_lines(path, MAX_FILE_BYTES)
    if (values := nested.values(path, text)) is not None:
        return _contents(path.name, [(f"{path.name}, line {line}", value) for line, value in values])
    return grids.csv_records(path, text, KNOWN, _names_several) or _from_text(path, text)


def _names_several(columns: set[str]) -> bool:
    """One name is too few to tell a header by: a list may well ask for "Name"."""
    return len(columns) > 1


def _names_question(columns: set[str]) -> bool:
    return len(columns) > 1 or "question" in columns


def _from_workbook(path: Path) -> Iterable[Record]:
    sheets = grids.read_sheets(path, MAX_FILE_BYTES)
    if not sheets:
        return []
    headed = [sheet for sheet in sheets if sheet.records(KNOWN, _names_question)]
    asking = [sheet for sheet in sheets if sheet in headed or _has_questions(sheet)]
    sheet = grids.only_sheet(path, asking or sheets)
    lines = [Line(f"{sheet.where}, row {number}", _only_cell(cells)) for number, cells in sheet.rows]
    wide = [line for line, (_, cells) in zip(lines, sheet.rows, strict=True) if any(cells) and not line.text]
    if not wide:
        return listed(lines)
    if not (records := sheet.records(KNOWN, _names_question)):
        raise RefusedError(f"{wide[0].where}: {_NO_HEADER}")
    return records


def _has_questions(sheet: grids.Sheet) -> bool:
    return 2 * sum(any(map(asks, cells)) for _, cells in sheet.rows) >= len(sheet.rows)


def _only_cell(cells: list[str]) -> str:
    """The text of a row that has one cell, perhaps after its number."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    if len(filled) == 2 and re.fullmatch(r"\d{1,3}[.)]?", filled[0]):
        return f"{filled[0].rstrip('.)')}. {filled[1]}"
    return filled[0] if len(filled) == 1 else ""


def _from_text(path: Path, text: str) -> Iterable[Record]:
    """One column, in which a comma is only a comma. Or several, of which only `question` is ours."""
    is_csv = path.suffix.lower() in (".csv", ".tsv")
    rows = list(_rows(text) if is_csv else enumerate(text.split("\n"), 1))
    lines = [Line(f"{path.name}, line {number}", line) for number, line in rows if line.strip()]
    for line in lines[:20]:
        cells = [cell for cell in re.split(f"[{grids.DELIMITERS}]", line.text) if cell.strip()]
        heads = len(cells) > 1 and not asks(line.text) and "question" in map(KNOWN.get, map(folded, cells))
        if heads and (records := grids.csv_records(path, text, KNOWN, _names_question)):
            return records
    lines = [
        line._replace(text=_only_cell(line.text.split("\t"))) if "\t" in line.text.strip() else line
        for line in lines
    ]
    parted = [line for line in lines if is_csv and re.search(r"[^\d\s][,;]\S|\d[,;][^\d\s]", line.text)]
    typed = [line for line in lines if not line.text or _has_type_cell(line.text)]
    if wide := typed or (parted if len(parted) == len(lines) > 1 else []):
        raise RefusedError(f"{wide[0].where}: {_NO_HEADER}")
    return listed(lines)


def _has_type_cell(line: str) -> bool:
    """As in "When does it end?,date", but not in "What are the name, date and place?"."""
    after_question = re.search(r'\?"? ?[,;|] ?([^,;|]+)', line)
    cells = [cell for cell in re.split("[,;]", line)[1:] if cell[:1].isascii() and cell[:1].isalpha()]
    return bool(after_question and type_named(after_question[1])) or any(
        type_named(cell) and not asks(cell) for cell in cells
    )


def _rows(text: str) -> Iterator[tuple[int, str]]:
    """The lines of a one-column CSV, without the quotes and the empty cells that a spreadsheet adds."""
    lines, number = text.split("\n"), 0
    while number < len(lines):
        line, taken = lines[number].strip(",;\t"), 1
        if line.lstrip().startswith('"'):
            following = (
                lines[at].strip(",;\t ") + "\n" for at in range(number, min(number + 50, len(lines)))
            )
            reader = csv.reader(following, strict=True)
            with suppress(csv.Error):
                line, taken = "\t".join(cell.replace("\t", " ") for cell in next(reader)), reader.line_num
        elif numbered := re.fullmatch(r'(\d{1,3})[,;](?!\d{3})(?:"(.*)"|(.*))', line):
            line = f"{numbered[1]}. " + (numbered[3] or (numbered[2] or "").replace('""', '"'))
        yield number + 1, line
        number += taken


def _contents(source: str, values: list[tuple[str, Any]]) -> Iterator[Record]:
    """YAML or JSON: a list of entries, a mapping of names to them, or either under one key."""
    for where, value in values:
        if not isinstance(value, tuple):
            yield _entry(where, value)
        elif (inner := _wrapped(source, value, alone=len(values) == 1)) is not None:
            yield from _members(source, inner)
        elif len(values) == 1 and len(value) > 1 and not _is_entry(value):
            yield from _members(source, value)
        else:
            yield _entry(where, value)


def _wrapped(source: str, pairs: tuple[tuple[str, Any], ...], *, alone: bool) -> Any:
    """What is under `questions`, or under the only key that holds entries. Beside it may be a title."""
    held = [(name, value) for name, value in pairs if isinstance(value, list | tuple)]
    found = [value for name, value in held if KNOWN.get(folded(name)) == "question"]
    lists = [(name, value) for name, value in held if isinstance(value, list) and folded(name) not in KNOWN]
    entries = [
        value for _, value in lists if any(isinstance(each, tuple) or asks(str(each)) for each in value)
    ]
    if not found and not (alone and len(entries) == 1 and not _is_entry(pairs)):
        return None
    inner, *others = found + entries
    beside = [name for name, value in pairs if value is not inner and isinstance(value, str) and asks(value)]
    if others or beside:
        raise RefusedError(f"{source} has questions in several places. Put them in one list.")
    return inner


def _is_entry(pairs: tuple[tuple[str, Any], ...]) -> bool:
    """Its keys are fields, and not the names of questions, though one of those may be "Name" or "Type"."""
    columns = {KNOWN.get(folded(name)) for name, value in pairs if not isinstance(value, tuple)}
    return "question" in columns or (None not in columns and not all(asks(str(each)) for _, each in pairs))


def _members(source: str, held: Any) -> Iterator[Record]:
    for number, member in enumerate(held, 1):
        first = member
        while isinstance(first, tuple) and first:
            first = first[0]
        where = (
            f"{source}, line {first.line}"
            if isinstance(first, nested.Scalar)
            else f"{source}, entry {number}"
        )
        yield _entry(where, member) if isinstance(held, list) else _named(where, *member)


def _entry(where: str, value: object) -> Record:
    if isinstance(value, str) or value is None:
        return _whole(where, [("question", value)])
    if not isinstance(value, tuple):
        raise RefusedError(
            f"{where}: a question is text, or has the fields question, name, type and choices."
        )
    if len(value) != 1 or _is_entry(value):
        return _whole(where, list(value))
    name, rest = value[0]
    if not isinstance(rest, str) or not rest or type_named(rest):
        return _named(where, name, rest)
    check_column(where, name)
    _whole(where, [("question", rest)])
    return where, [("question", f"{name}: {rest}")]  # YAML took the colon in a question for its own


def _named(where: str, name: str, value: object) -> Record:
    """A key, and under it the question, its type or its fields."""
    if isinstance(value, list):
        raise RefusedError(
            f"{where}: {name!r} holds a list. Put questions in one list, and choices under `choices`."
        )
    if isinstance(value, tuple):
        worded = any(KNOWN.get(folded(field)) in ("question", "description") for field, _ in value)
        if not any(folded(field) in KNOWN for field, _ in value):
            raise RefusedError(f"{where}: {name!r} holds no `question`. Put the questions in one list.")
        return _whole(where, [("name" if worded else "question", name), *value])
    if not value or type_named(str(value)):
        return where, [("question", name), ("type", value)]
    return _whole(where, [("name", name), ("question", value)])


def _whole(where: str, pairs: list[tuple[str, Any]]) -> Record:
    """Refuse "What is the # of days?" and "See Exhibit #2", which YAML would cut short."""
    for name, value in pairs:
        if not isinstance(value, nested.Scalar) or KNOWN.get(folded(name)) not in ("question", "name"):
            continue
        if not asks(value) and (asks(value.comment) or re.match(r"\d| of ", value.comment)):
            raise RefusedError(f"{where}: YAML drops what follows a #. Put quotes around the text.")
    return where, pairs
