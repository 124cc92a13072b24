"""A client's questions to the memory worker. Each row lasts only until its answer has been read."""

from sqlalchemy import delete, func, insert, null, select, update

from uptier.store.query import Connection, Query, Statement, arg, seconds
from uptier.store.tables import inquiries
from uptier_schemas.memory import Answer, Inquiry

_ABANDONED_SECONDS = 60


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
        update(inquiries).where(inquiries.c.id == was.c.id).values(question=null()).returning(was.c.question)
    )


def take(connection: Connection, inquiry_id: str) -> Inquiry | None:
    """Remove the question's text. None if it has been taken already, or withdrawn."""
    return next((Inquiry.model_validate_json(row.question) for row in _take(connection, id=inquiry_id)), None)


@Query
def _answer() -> Statement:
    return update(inquiries).where(inquiries.c.id == arg("id")).values(answer=arg("answer"))


def answer(connection: Connection, inquiry_id: str, given: Answer) -> None:
    _answer(connection, id=inquiry_id, answer=given.model_dump_json())


@Query
def _poll() -> Statement:
    return (
        update(inquiries)
        .where(inquiries.c.id == arg("id"))
        .values(awaited_at=func.now())
        .returning(inquiries.c.question.is_(None).label("taken"), inquiries.c.answer)
    )


def poll(connection: Connection, inquiry_id: str) -> tuple[bool, Answer | None]:
    """Whether a worker has taken it, and the answer if there is one yet."""
    for row in _poll(connection, id=inquiry_id):
        return row.taken, Answer.model_validate_json(row.answer) if row.answer else None
    return False, None


@Query
def _withdraw() -> Statement:
    return delete(inquiries).where(inquiries.c.id == arg("id"))


def withdraw(connection: Connection, inquiry_id: str) -> None:
    _withdraw(connection, id=inquiry_id)


@Query
def _drop_abandoned() -> Statement:
    return delete(inquiries).where(inquiries.c.awaited_at < func.now() - seconds("abandoned_seconds"))


def drop_abandoned(connection: Connection) -> None:
    """Those of clients that were killed while they waited."""
    _drop_abandoned(connection, abandoned_seconds=_ABANDONED_SECONDS)
