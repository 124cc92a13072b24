"""The questions of a review, from a file or from Python."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from uptier.documents.uploads import suffix_of
from uptier.errors import RefusedError
from uptier.places import fetched
from uptier.review.questions import entries, tables
from uptier.review.questions.fields import KNOWN, asks, check_column, question_of, type_named
from uptier.tabular import grids, nested, read_lines
from uptier.tabular.rows import Record, table_of
from uptier_schemas.reviews import MAX_QUESTIONS, Question

MAX_FILE_BYTES = 5_000_000
MAX_YAML_VALUES = 50 * MAX_QUESTIONS
_PLACEHOLDER = re.compile(r"[-\u2013\u2014]*|n/a", re.IGNORECASE)


def load_questions(
    given: str | Path | bytes | Iterable[str | Mapping[str, Any] | Question], name: str = "questions.txt"
) -> tuple[Question, ...]:
    """A string or a path names a file, and bytes are a file called `name`. Anything else is the questions."""
    if isinstance(given, bytes):
        return _uploaded(given, name)
    if not isinstance(given, str | Path):
        return _questions("The list of questions", entries.from_python(given))
    if isinstance(given, str) and asks(given) and not Path(given).suffix:
        raise RefusedError(f"{given!r} is not a file of questions. To ask it, put it in a list.")
    with fetched(given) as path:
        return _questions(path.name, _records(path))


def _uploaded(content: bytes, name: str) -> tuple[Question, ...]:
    with TemporaryDirectory(prefix="uptier-") as scratch:
        (path := Path(scratch, Path(scratch).name + suffix_of(name))).write_bytes(content)
        try:
            return _questions(path.name, _records(path))
        except RefusedError as error:
            raise RefusedError(str(error).replace(str(path), path.name).replace(path.name, name)) from None


def _records(path: Path) -> Iterable[Record]:
    if grids.is_workbook(path):
        return tables.from_sheets(path, grids.read_sheets(path, MAX_FILE_BYTES))
    text = read_lines(path, MAX_FILE_BYTES)
    values = nested.values(path, text, MAX_YAML_VALUES)
    if values is None or _is_prose(text, values):
        return tables.from_text(path, text)
    return entries.from_values(path.name, [(f"{path.name}, line {line}", value) for line, value in values])


def _is_prose(text: str, values: list[tuple[int, Any]]) -> bool:
    """YAML would run plain lines together, as one question."""
    is_one_text = len(values) == 1 and isinstance(values[0][1], nested.Scalar)
    return is_one_text and not re.search(r"(?m)^ *[-\[]", text)


def _questions(source: str, records: Iterable[Record]) -> tuple[Question, ...]:
    said = ((where, [pair for pair in pairs if not _is_blank(pair[1])]) for where, pairs in records)
    filled = list(islice((record for record in said if record[1]), MAX_QUESTIONS + 1))
    if len(filled) > MAX_QUESTIONS:
        raise RefusedError(
            f"{filled[-1][0]}: a review has at most {MAX_QUESTIONS} questions. Split the list."
        )
    if not filled:
        raise RefusedError(f"{source} holds no questions. Write one on each line, or under `question`.")
    table = table_of(filled, KNOWN)
    present = {column for row in table.rows for column in row.cells}
    _check_ignored(filled, set(table.ignored), present)
    questions: dict[str, tuple[str, Question]] = {}
    for row in table.rows:
        question = question_of(row, name_will_do=not present & {"question", "description"})
        where, earlier = questions.setdefault(question.name.casefold(), (row.where, question))
        if earlier is not question:
            raise row.refusal(f"{question.name!r} is also at {where}. Remove one, or give it another name.")
    return tuple(question for _, question in questions.values())


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and bool(_PLACEHOLDER.fullmatch(value.strip())))


def _check_ignored(records: list[Record], ignored: set[str], present: set[str]) -> None:
    """Other columns are the user's own, unless they seem to be meant for us."""
    columns: dict[str, list[tuple[str, object]]] = {}
    for where, pairs in records:
        for name, value in pairs:
            if name in ignored:
                columns.setdefault(name, []).append((where, value))
    for name, cells in columns.items():
        where = cells[0][0]
        check_column(where, name)
        types = {type_named(value) if isinstance(value, str) else None for _, value in cells}
        if "type" not in present and None not in types and types != {"text"}:
            raise RefusedError(f"{where}: {name!r} seems to hold the types. Call it `type`.")
        if "choices" not in present and all(isinstance(value, str) and "|" in value for _, value in cells):
            raise RefusedError(f"{where}: {name!r} seems to hold the choices. Call it `choices`.")
