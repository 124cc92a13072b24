"""Find the questions in YAML, JSON or Python's own values, and say where each one is."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from uptier.errors import RefusedError
from uptier.review.questions.fields import KNOWN, asks, check_column, type_named
from uptier.tabular import folded, nested
from uptier.tabular.rows import Record
from uptier_schemas.reviews import Question


def from_python(given: Iterable[Any]) -> Iterator[Record]:
    if isinstance(given, Mapping):
        yield from from_values("Questions", [("Questions", _nested(given))])
        return
    for number, each in enumerate([given] if isinstance(given, Question) else given, 1):
        yield _entry(f"Question {number}", _nested(each))


def as_entry(question: Question) -> dict[str, object]:
    """One that reads back as this question: no type is looked for at the end of a description."""
    return question.model_dump(mode="json", exclude={"text"}) | {"description": question.text}


def _nested(value: object, depth: int = 4) -> Any:
    """In the form that YAML and JSON are read into."""
    if isinstance(value, Question):
        value = as_entry(value)
    if isinstance(value, Mapping):
        return tuple((str(name), _nested(each, depth - 1)) for name, each in value.items() if depth)
    if isinstance(value, Iterable) and not isinstance(value, str):
        each_one = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [_nested(each, depth - 1) for each in each_one if depth]
    return value


def from_values(source: str, values: list[tuple[str, Any]]) -> Iterator[Record]:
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
    entries = [value for _, value in lists if any(isinstance(each, tuple) or asks(each) for each in value)]
    if not found and not (alone and len(entries) == 1 and not _is_entry(pairs)):
        return None
    inner, *others = found + entries
    beside = [name for name, value in pairs if value is not inner and asks(value)]
    if others or beside:
        raise RefusedError(f"{source} has questions in several places. Put them in one list.")
    if any(
        KNOWN.get(folded(name)) == "type" and type_named(value)
        for name, value in pairs
        if isinstance(value, str)
    ):
        raise RefusedError(f"{source} has a `type` beside its list. Give it to each question.")
    return inner


def _is_entry(pairs: tuple[tuple[str, Any], ...]) -> bool:
    """Its keys are fields, and not the names of questions, though one of those may be "Name" or "Type"."""
    columns = {KNOWN.get(folded(name)) for name, _ in pairs}
    asking = [name for name, value in pairs if asks(value) or isinstance(value, tuple)]
    if "question" in columns:
        return all(folded(name) in KNOWN for name in asking)
    return None not in columns and len(asking) < len(pairs)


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
    if folded(name) in KNOWN and not asks(value):
        raise RefusedError(
            f"{where}: {name!r} is a field with no `question` beside it. Add one, or if this is a title, "
            "put the questions under `questions`."
        )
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
