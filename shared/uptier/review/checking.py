"""What people say of cells. A check keeps the whole cell, so no later answer can take its place."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import ValidationError

from uptier.config import explain
from uptier.documents.layout import plain
from uptier.errors import ConflictError, NotFoundError, RefusedError, unknown
from uptier.store import checks, documents, reviews
from uptier.store.query import Connection
from uptier.store.readings import parse_questions
from uptier.store.reviews import Review
from uptier.store.schedules import now
from uptier_schemas.documents import Document
from uptier_schemas.keys import Actor
from uptier_schemas.reviews import MAX_DOCUMENTS, Cell, Check, CheckAction, Correction, Question, Seen


class _Spot(NamedTuple):
    document_id: str
    key: str
    question: Question
    models: Cell | None
    persons: Cell | None


def parse_correction(**fields: Any) -> Correction:
    try:
        return Correction.model_validate(fields)
    except ValidationError as error:
        raise RefusedError(explain(error, Correction, "option")) from None


def source(connection: Connection, review: Review, position: int) -> Document:
    return documents.load(connection, review.owner, _document_at(connection, review, position))


def verify(
    connection: Connection, review: Review, position: int, name: str, by: Actor, seen: Seen | Cell | None
) -> Cell:
    with _held(connection, review, position, name) as spot:
        cell = spot.persons or spot.models
        if cell is None or cell.status == "needs review":
            raise ConflictError("That cell has no answer to verify. Correct it instead.")
        if cell.checked and cell.checked.action == "corrected":
            raise ConflictError(f"{cell.checked.by.name} has corrected that cell. Correct or restore it.")
        if seen and (seen.status, seen.value, seen.unit) != (cell.status, cell.value, cell.unit):
            raise ConflictError("That cell has changed since it was shown. Look at it again.")
        cell = cell.model_copy(update={"checked": _check("verified", by, now(connection), cell)})
        checks.save(connection, review.owner, spot.document_id, spot.key, cell)
    return cell


def correct(
    connection: Connection, review: Review, position: int, name: str, by: Actor, said: Correction
) -> Cell:
    from uptier.review.typed import typed_value  # the patterns for dates and amounts are slow to compile

    with _held(connection, review, position, name) as spot:
        value = unit = None
        if said.status == "found":
            value, unit = typed_value(spot.question, said.value or "", said.unit)
        elif (said.value or "").strip():
            raise RefusedError(f'A cell that is "{said.status}" has no value. Put that in its note.')
        cell = Cell(
            status=said.status,
            value=value,
            unit=unit,
            quotes=spot.models.quotes if spot.models and said.status != "not present" else (),
            note=plain(said.note or "").strip() or None,
            checked=_check("corrected", by, now(connection), spot.models),
        )
        checks.save(connection, review.owner, spot.document_id, spot.key, cell)
    return cell


def restore(connection: Connection, review: Review, position: int, name: str) -> Cell | None:
    with _held(connection, review, position, name) as spot:
        checks.remove(connection, review.owner, spot.document_id, spot.key)
    return spot.models


@contextmanager
def _held(connection: Connection, review: Review, position: int, name: str) -> Iterator[_Spot]:
    asked = {question.name: (key, question) for key, question in parse_questions(review.questions)}
    if (name := plain(name)) not in asked:
        raise NotFoundError(unknown("question", name, asked))
    (key, question), document_id = asked[name], _document_at(connection, review, position)
    with connection.transaction():
        checks.hold(connection, review.owner, document_id)
        bodies = (
            reviews.cells_of(connection, review, [key], [document_id]).get(document_id, {}).get(key),
            checks.cells_of(connection, review.owner, [key], [document_id]).get((document_id, key)),
        )
        models, persons = (Cell.model_validate_json(body) if body else None for body in bodies)
        yield _Spot(document_id, key, question, models, persons)


def _check(action: CheckAction, by: Actor, at: datetime, earlier: Cell | None) -> Check:
    was = earlier.model_dump(include={"status", "value", "unit"}) if earlier else {}
    return Check(
        action=action, by=by, at=at.astimezone(UTC), **{f"earlier_{name}": each for name, each in was.items()}
    )


def _document_at(connection: Connection, review: Review, position: int) -> str:
    found = reviews.files(connection, review.id, position, 1) if 0 <= position < MAX_DOCUMENTS else []
    if not found:
        raise NotFoundError(f"Review {review.id} has no row at position {position}. The first is at 0.")
    [file] = found
    if not file.document_id:
        raise ConflictError(f"There is no text of {file.name}. {file.problem or 'It is not read yet.'}")
    return file.document_id
