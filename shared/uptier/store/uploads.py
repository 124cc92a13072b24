"""Uploaded files: a name, and the document that was read from the file or the reason why none was."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import func, select, true, update
from sqlalchemy.dialects.postgresql import Insert, insert

from uptier.errors import NotFoundError
from uptier.store.deletion import is_listed, is_owned, listing
from uptier.store.documents import Owner
from uptier.store.query import Connection, Query, Statement, arg, records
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


@Query
def _renew() -> Statement:
    # Once an hour is enough, and a locked one is being renewed or deleted already.
    is_stale = uploads.c.used_at < func.now() - func.make_interval(0, 0, 0, 0, 1)
    stale = select(uploads.c.id).where(is_owned(uploads), is_listed(uploads.c.id), is_stale)
    free = stale.with_for_update(key_share=True, skip_locked=True).correlate(None)
    return update(uploads).where(is_owned(uploads), uploads.c.id.in_(free)).values(used_at=func.now())


@Query
def _find() -> Statement:
    asked = records("ids", id=Id)
    each = select(*uploads.c[Stored._fields]).where(is_owned(uploads), uploads.c.id == asked.c.id)
    found = each.correlate(asked).offset(0).lateral()
    return select(found).join_from(asked, found, true())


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
