"""A client's questions to the memory worker. Each row lasts only until its answer has been read."""

from sqlalchemy import delete, func, insert, null, select, update

from uptier.store.query import Connection, Query, Statement, arg, seconds
from uptier.store.tables import inquiries
from uptier_schemas.memory import Answer, Inquiry

_SILENCE_SECONDS = 30
"""A client or a worker that has not touched its inquiry for this long is gone."""


@Query
def _ask() -> Statement:
    return insert(inquiries).values(id=arg("id"), question=arg("question"))


def ask(connection: Connection, inquiry_id: str, inquiry: Inquiry) -> None:
    with connection.transaction():
        withdraw(connection, inquiry_id)  # in case this is a repeat
        _ask(connection, id=inquiry_id, question=inquiry.model_dump_json())


@Query
def _take() -> Statement:
    asked = select(inquiries).where(inquiries.c.id == arg("id"), inquiries.c.question.is_not(None))
    was = asked.with_for_update().cte("was")
    return (
        update(inquiries)
        .where(inquiries.c.id == was.c.id)
        .values(question=null(), attended_at=func.now())
        .returning(was.c.question)
    )


def take(connection: Connection, inquiry_id: str) -> Inquiry | None:
    """Remove the question's text. None if it has been taken already, or withdrawn."""
    return next((Inquiry.model_validate_json(row.question) for row in _take(connection, id=inquiry_id)), None)


@Query
def _attend() -> Statement:
    return update(inquiries).where(inquiries.c.id == arg("id")).values(attended_at=func.now())


def attend(connection: Connection, inquiry_id: str) -> None:
    """Show the client that the worker is still at it."""
    _attend(connection, id=inquiry_id)


@Query
def _answer() -> Statement:
    return update(inquiries).where(inquiries.c.id == arg("id")).values(answer=arg("answer"))


def answer(connection: Connection, inquiry_id: str, given: Answer) -> None:
    _answer(connection, id=inquiry_id, answer=given.model_dump_json())


@Query
def _poll() -> Statement:
    is_attended = inquiries.c.attended_at > func.now() - seconds("silence_seconds")
    return (
        update(inquiries)
        .where(inquiries.c.id == arg("id"))
        .values(awaited_at=func.now())
        .returning(is_attended.label("is_attended"), inquiries.c.answer)
    )


def poll(connection: Connection, inquiry_id: str) -> tuple[bool, Answer | None]:
    """Whether a live worker has it, and the answer if there is one yet."""
    for row in _poll(connection, id=inquiry_id, silence_seconds=_SILENCE_SECONDS):
        return bool(row.is_attended), Answer.model_validate_json(row.answer) if row.answer else None
    return False, None


@Query
def _withdraw() -> Statement:
    return delete(inquiries).where(inquiries.c.id == arg("id"))


def withdraw(connection: Connection, inquiry_id: str) -> None:
    _withdraw(connection, id=inquiry_id)


@Query
def _drop_abandoned() -> Statement:
    return delete(inquiries).where(inquiries.c.awaited_at < func.now() - seconds("silence_seconds"))


def drop_abandoned(connection: Connection) -> None:
    """Those of clients that were killed while they waited."""
    _drop_abandoned(connection, silence_seconds=_SILENCE_SECONDS)
