"""The text of each file that has been reviewed or uploaded, stored once for its owner."""

from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Integer, Select, func, select, update
from sqlalchemy.dialects.postgresql import Insert, insert

from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import documents
from uptier_schemas.base import digest
from uptier_schemas.documents import Document


class Owner(NamedTuple):
    tenant: str
    user_id: str


def id_of(document: Document) -> str:
    """A file that is saved again with the same text is the same document."""
    return digest(document)


def _is_owned() -> ColumnElement[bool]:
    return (documents.c.tenant == arg("tenant")) & (documents.c.user_id == arg("user_id"))


def _owned(*columns: Any) -> Select[*tuple[Any, ...]]:
    return select(*columns).where(_is_owned())


@Query
def _read_from() -> Statement:
    found = _owned(documents.c.id).where(documents.c.source == arg("source")).limit(1).correlate(None)
    renewed = update(documents).where(_is_owned(), documents.c.id == found.scalar_subquery())
    return renewed.values(stored_at=func.now()).returning(documents.c.id)


def read_from(connection: Connection, owner: Owner, source: str) -> str | None:
    """The document that a file with this digest has given before. Its age starts again."""
    return next((row.id for row in _read_from(connection, **owner._asdict(), source=source)), None)


@Query
def _save() -> Insert:
    texts = {name: arg(name) for name in ("tenant", "user_id", "id", "source", "text", "layout")}
    new = insert(documents).values({**texts, "chars": arg("chars", Integer)})
    return new.on_conflict_do_update(
        index_elements=documents.primary_key, set_={"source": new.excluded.source, "stored_at": func.now()}
    )


def save(connection: Connection, owner: Owner, document: Document, source: str | None) -> str:
    document_id = id_of(document)
    _save(
        connection,
        **owner._asdict(),
        id=document_id,
        source=None if document.gaps else source,  # next time, more of it may be readable
        text=document.text,
        layout=document.model_dump_json(exclude={"text"}, exclude_defaults=True),
        chars=len(document.text),
    )
    return document_id


@Query
def _load() -> Statement:
    return _owned(documents.c.text, documents.c.layout).where(documents.c.id == arg("id"))


def load(connection: Connection, owner: Owner, document_id: str) -> Document:
    [row] = _load(connection, **owner._asdict(), id=document_id)
    return Document(text=row.text, **orjson.loads(row.layout))
