"""Notes that a session's agents keep for a while. An expired one is never read, even before it is dropped."""

from sqlalchemy import Delete, delete, func, select
from sqlalchemy.dialects.postgresql import Insert, insert

from uptier.store.query import Connection, Query, Statement, arg, seconds
from uptier.store.tables import scratch


@Query
def _write() -> Insert:
    content = {"text": arg("text"), "expires_at": func.now() + seconds("ttl_seconds")}
    new = insert(scratch).values(session_id=arg("session_id"), name=arg("name"), **content)
    return new.on_conflict_do_update(index_elements=scratch.primary_key, set_=content)


def write(connection: Connection, session_id: str, name: str, text: str, ttl_seconds: float) -> None:
    _write(connection, session_id=session_id, name=name, text=text, ttl_seconds=ttl_seconds)


_IS_LIVE = (scratch.c.session_id == arg("session_id")) & (scratch.c.expires_at > func.now())


@Query
def _names() -> Statement:
    return select(scratch.c.name).where(_IS_LIVE).order_by(scratch.c.name)


def names(connection: Connection, session_id: str) -> list[str]:
    return [row.name for row in _names(connection, session_id=session_id)]


@Query
def _read() -> Statement:
    return select(scratch.c.text).where(_IS_LIVE, scratch.c.name == arg("name"))


def read(connection: Connection, session_id: str, name: str) -> str | None:
    return next((str(row.text) for row in _read(connection, session_id=session_id, name=name)), None)


@Query
def _drop_expired() -> Delete:
    return delete(scratch).where(scratch.c.expires_at <= func.now())


def drop_expired(connection: Connection) -> None:
    _drop_expired(connection)
