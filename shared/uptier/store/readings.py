"""A reading is one run over one document. Its cells outlast its review, and serve any later one."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Insert, Integer, Select, func, insert, select

from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.tables import cells, documents, readings, reviews, runs
from uptier_schemas.documents import Document
from uptier_schemas.reviews import Cell, Question


class Reading(NamedTuple):
    document: Document
    questions: dict[str, Question]
    answered: set[str]
    """By this run, or by another while this one had stopped."""


@lru_cache(maxsize=32)
def parse_questions(stored: str) -> list[tuple[str, Question]]:
    """A review's questions, each with its key. Two that differ only in a name that adds nothing share one."""
    return [(key, Question.model_validate(fields)) for key, fields in orjson.loads(stored)]


def _of_run(*columns: Any) -> Select[*tuple[Any, ...]]:
    its_document = (
        (documents.c.tenant == readings.c.tenant)
        & (documents.c.user_id == readings.c.user_id)
        & (documents.c.id == readings.c.document_id)
    )
    return (
        select(*columns)
        .join_from(readings, documents, its_document)
        .where(readings.c.run_id == arg("run_id"))
    )


@Query
def _load() -> Statement:
    alike = readings.alias("alike")
    same = (alike.c[name] == readings.c[name] for name in ("document_id", "tenant", "user_id", "reader"))
    answered = select(func.json_agg(cells.c.question)).where(cells.c.run_id == alike.c.run_id, *same)
    asked = select(reviews.c.questions).join_from(runs, reviews, runs.c.review_id == reviews.c.id)
    return _of_run(
        documents.c.text,
        documents.c.layout,
        readings.c.questions.label("keys"),
        asked.where(runs.c.id == arg("run_id")).scalar_subquery().label("questions"),
        answered.correlate(readings).scalar_subquery().label("answered"),
    )


def load(connection: Connection, run_id: str) -> Reading:
    [row] = _load(connection, run_id=run_id)
    keys = set(orjson.loads(row.keys))
    questions = {key: question for key, question in parse_questions(row.questions) if key in keys}
    return Reading(Document(text=row.text, **orjson.loads(row.layout)), questions, set(row.answered or ()))


@Query
def _excerpt() -> Statement:
    text = func.substr(documents.c.text, arg("start", Integer) + 1, arg("chars", Integer))
    return _of_run(text.label("text"), documents.c.chars)


def excerpt(connection: Connection, run_id: str, start: int, end: int) -> tuple[str, bool]:
    """Its text, and whether that is the whole document."""
    [row] = _excerpt(connection, run_id=run_id, start=start, chars=end - start)
    return row.text, row.chars == end - start


@Query
def _save_cells() -> Insert:
    new = records("new", *cells.c["question", "status", "body"])
    return insert(cells).from_select(["run_id", "question", "status", "body"], select(arg("run_id"), new))


def save_cells(connection: Connection, run_id: str, settled: Mapping[str, Cell]) -> None:
    rows = [
        {"question": key, "status": cell.status, "body": cell.model_dump_json(exclude_defaults=True)}
        for key, cell in settled.items()
    ]
    _save_cells(connection, run_id=run_id, new=as_records(rows))
