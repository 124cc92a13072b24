"""Uploaded files: a name, and the document that was read from the file or the reason why none was."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, any_, func, select, update
from sqlalchemy.dialects.postgresql import Insert, insert

from uptier.errors import NotFoundError
from uptier.store.deletion import is_owned, listing
from uptier.store.documents import Owner
from uptier.store.query import Connection, Query, Statement, arg, records
from uptier.store.submissions import for_each
from uptier.store.tables import Id, uploads
from uptier_schemas.base import storable
from uptier_schemas.documents import UPLOAD_DAYS


class Stored(NamedTuple):
    id: str
    name: str
    document_id: str | None
    problem: str | None
    """With a document, what of it could not be read."""


@Query
def _save() -> Insert:
    new = insert(uploads).values({name: arg(name) for name in (*Owner._fields, *Stored._fields)})
    return new.on_conflict_do_update(index_elements=uploads.primary_key, set_={"used_at": func.now()})


def save(connection: Connection, owner: Owner, upload: Stored) -> None:
    _save(connection, **owner._asdict(), **upload._asdict())


def _asked_for(lookup: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    asked = records("ids", id=Id)
    return for_each(asked, lookup.where(is_owned(uploads), uploads.c.id == asked.c.id))


@Query
def _renew() -> Statement:
    # Once an hour is enough, and a locked one is being renewed or deleted already.
    stale = select(uploads.c.id).where(uploads.c.used_at < func.now() - func.make_interval(0, 0, 0, 0, 1))
    free = _asked_for(stale.with_for_update(key_share=True, skip_locked=True)).correlate(None)
    is_free = uploads.c.id == any_(func.array(free.scalar_subquery()))
    return update(uploads).where(is_owned(uploads), is_free).values(used_at=func.now())


@Query
def _find() -> Statement:
    return _asked_for(select(*uploads.c[Stored._fields]))


def use(connection: Connection, owner: Owner, ids: Sequence[str]) -> list[Stored]:
    """In the order of `ids`. Their time starts again."""
    ids = [storable(each) for each in ids]
    asked = {**owner._asdict(), "ids": listing(set(ids))}
    _renew(connection, **asked)
    found = {row.id: Stored(*row) for row in _find(connection, **asked)}
    for missing in (each for each in ids if each not in found):
        raise NotFoundError(
            f"There is no upload {missing!r}. It serves only the user for whom it was uploaded, "
            f"and lapses after {UPLOAD_DAYS} days without use."
        )
    return [found[each] for each in ids]
