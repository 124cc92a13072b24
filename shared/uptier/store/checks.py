"""Cells that people have verified or corrected. Each stands for its document and question in any review."""

from collections.abc import Collection, Sequence

import orjson
from sqlalchemy import JSON, ColumnElement, and_, delete, func, select, true
from sqlalchemy.dialects.postgresql import Insert, insert

from uptier.store.deletion import is_owned
from uptier.store.documents import Owner
from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.tables import checks, documents, review_files
from uptier_schemas.reviews import Cell


@Query
def _hold() -> Statement:
    found = select(documents.c.id).where(is_owned(documents), documents.c.id == arg("id"))
    return found.with_for_update(key_share=True)


def hold(connection: Connection, owner: Owner, document_id: str) -> None:
    """Until the transaction ends, nobody else checks a cell of this document."""
    _hold(connection, **owner._asdict(), id=document_id)


@Query
def _save() -> Insert:
    new = insert(checks).values({each.name: arg(each.name) for each in checks.c})
    changed = {name: new.excluded[name] for name in ("action", "status", "body")}
    return new.on_conflict_do_update(index_elements=checks.primary_key, set_=changed)


def save(connection: Connection, owner: Owner, document_id: str, key: str, cell: Cell) -> None:
    assert cell.checked
    what = {"action": cell.checked.action, "status": cell.status, "body": cell.model_dump_json()}
    _save(connection, **owner._asdict(), document_id=document_id, question=key, **what)


@Query
def _remove() -> Statement:
    return delete(checks).where(is_of(arg("document_id")), checks.c.question == arg("question"))


def remove(connection: Connection, owner: Owner, document_id: str, key: str) -> None:
    _remove(connection, **owner._asdict(), document_id=document_id, question=key)


def is_of(document_id: ColumnElement[str]) -> ColumnElement[bool]:
    return and_(checks.c.document_id == document_id, is_owned(checks))


def _is_asked() -> ColumnElement[bool]:
    keys = select(func.json_array_elements_text(arg("keys", JSON))).scalar_subquery()
    return checks.c.question.concat("").in_(keys)


@Query
def _cells() -> Statement:
    asked = records("asked", checks.c.document_id)
    each = select(*checks.c["document_id", "question", "body"]).where(is_of(asked.c.document_id), _is_asked())
    found = each.correlate(asked).offset(0).lateral()
    return select(found).join_from(asked, found, true())


def cells_of(
    connection: Connection, owner: Owner, keys: Sequence[str], document_ids: Collection[str]
) -> dict[tuple[str, str], str]:
    """By document and question."""
    asked = as_records([{"document_id": each} for each in document_ids])
    rows = _cells(connection, **owner._asdict(), keys=orjson.dumps(keys), asked=asked)
    return {(document_id, key): body for document_id, key, body in rows}


@Query
def _tally() -> Statement:
    each = select(*checks.c["action", "status"]).where(is_of(review_files.c.document_id), _is_asked())
    found = each.correlate(review_files).offset(0).lateral()
    counted = select(found, func.count()).join_from(review_files, found, true())
    return counted.where(review_files.c.review_id == arg("id")).group_by(*found.c)


def tally(
    connection: Connection, owner: Owner, review_id: str, keys: Sequence[str]
) -> list[tuple[str, str, int]]:
    """How many of a review's cells have each action and status."""
    return _tally(connection, **owner._asdict(), id=review_id, keys=orjson.dumps(keys))
