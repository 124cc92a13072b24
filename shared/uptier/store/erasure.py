"""Find what one user has."""

from collections.abc import Iterator, Sequence

import orjson
from sqlalchemy import JSON, Table, delete, exists, func, select

from uptier.store.deletion import BATCH, is_listed, is_owned, listing
from uptier.store.documents import Owner
from uptier.store.packing import read_message
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import documents, inquiries, messages, reviews, runs, sessions, threads, uploads
from uptier.store.tables.schedules import schedules
from uptier_schemas.decisions import Purpose
from uptier_schemas.memory import Inquiry
from uptier_schemas.messages import Message


def _paging(table: Table, order: str) -> Query:
    """In the order of an index that has the owner's rows together, or near each other."""
    place = table.c[order]
    owned = select(table.c.id, place.label("place")).where(is_owned(table), place > arg("after"))
    return Query(lambda: owned.order_by(place).limit(BATCH))


_PAGES = {
    "schedules": _paging(schedules, "name"),
    "sessions": _paging(sessions, "name"),
    "reviews": _paging(reviews, "id"),
    "uploads": _paging(uploads, "id"),
    "documents": _paging(documents, "id"),
}


def batches(connection: Connection, owner: Owner, kind: str) -> Iterator[list[str]]:
    """The ids of the owner's schedules, sessions, reviews, uploads or documents."""
    after = ""
    while page := _PAGES[kind](connection, **owner._asdict(), after=after):
        yield [row.id for row in page]
        after = page[-1].place


@Query
def _unfinished() -> Statement:
    found = select(runs.c.id).where(is_listed(runs.c.session_id), runs.c.finished_at.is_(None))
    return found.order_by(runs.c.number.desc())


def unfinished(connection: Connection, session_ids: list[str]) -> list[str]:
    """The latest first, so that cancelling one lets no other start."""
    return [row.id for row in _unfinished(connection, ids=listing(session_ids))]


@Query
def _openings() -> Statement:
    purposes = select(func.json_array_elements_text(arg("purposes", JSON)))
    is_wanted = exists().where(runs.c.session_id == threads.c.session_id, runs.c.purpose.in_(purposes))
    return (
        select(threads.c.session_id, messages.c.body)
        .join_from(threads, messages)
        .where(is_listed(threads.c.session_id), is_wanted, messages.c.seq == 0)
    )


def openings(
    connection: Connection, owner: Owner, purposes: Sequence[Purpose]
) -> Iterator[tuple[str, Message]]:
    """The first message of each thread, with its session's id."""
    for ids in batches(connection, owner, "sessions"):
        for session_id, body in _openings(connection, ids=listing(ids), purposes=orjson.dumps(purposes)):
            yield session_id, read_message(body)


@Query
def _drop_inquiries() -> Statement:
    return delete(inquiries).where(func.strpos(inquiries.c.question, arg("asker")) > 0)


def drop_inquiries(connection: Connection, owner: Owner) -> None:
    """Searches that no memory worker has taken."""
    asker = Inquiry(tenant=owner.tenant, user=owner.user_id).model_dump_json(include={"tenant", "user"})
    _drop_inquiries(connection, asker=asker.strip("{}"))
