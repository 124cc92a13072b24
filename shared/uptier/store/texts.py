"""Attached files and large results, in chunks, so that reading a page costs the same in any size of text."""

from sqlalchemy import Insert, Integer, insert, select

from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.tables import texts

_CHUNK_CHARS = 16_000
_CHUNKS_AT_ONCE = 200


@Query
def _save() -> Insert:
    chunks = records("chunks", texts.c.chunk, texts.c.text)
    rows = select(
        arg("session_id"), arg("kind"), arg("name"), chunks.c.chunk, arg("total", Integer), chunks.c.text
    )
    return insert(texts).from_select(["session_id", "kind", "name", "chunk", "total_chars", "text"], rows)


def save(connection: Connection, session_id: str, kind: str, name: str, text: str) -> None:
    starts = range(0, max(len(text), 1), _CHUNK_CHARS)
    for first in range(0, len(starts), _CHUNKS_AT_ONCE):
        batch = starts[first : first + _CHUNKS_AT_ONCE]
        chunks = [{"chunk": at // _CHUNK_CHARS, "text": text[at : at + _CHUNK_CHARS]} for at in batch]
        _save(
            connection,
            session_id=session_id,
            kind=kind,
            name=name,
            total=len(text),
            chunks=as_records(chunks),
        )


@Query
def _sizes() -> Statement:
    return select(texts.c.name, texts.c.total_chars).where(
        texts.c.session_id == arg("session_id"), texts.c.kind == arg("kind"), texts.c.chunk == 0
    )


def sizes(connection: Connection, session_id: str, kind: str) -> dict[str, int]:
    """The length of each of a session's texts, by name."""
    return dict(_sizes(connection, session_id=session_id, kind=kind))


@Query
def _read() -> Statement:
    return (
        select(texts.c.text)
        .where(
            texts.c.session_id == arg("session_id"), texts.c.kind == arg("kind"), texts.c.name == arg("name")
        )
        .where(texts.c.chunk.between(arg("first", Integer), arg("last", Integer)))
        .order_by(texts.c.chunk)
    )


def read(connection: Connection, session_id: str, kind: str, name: str, start: int, stop: int) -> str:
    first, skipped = divmod(start, _CHUNK_CHARS)
    rows = _read(
        connection, session_id=session_id, kind=kind, name=name, first=first, last=stop // _CHUNK_CHARS
    )
    return "".join(row.text for row in rows)[skipped : skipped + stop - start]
