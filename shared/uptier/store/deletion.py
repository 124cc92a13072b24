"""Delete sessions, reviews, uploads, documents and schedules, by the batch, in the caller's transaction.

The ledger never shrinks, since budgets are counted from it. The lines of a deleted run keep their tenant,
time, model and cost, and pass to one run that stands for all that are gone.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Table, and_, delete, func, null, select, update
from sqlalchemy.dialects.postgresql import insert

from uptier.store import sums
from uptier.store.documents import Owner
from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.tables import (
    Id,
    budgets,
    calls,
    documents,
    promotions,
    reviews,
    runs,
    sessions,
    snapshots,
    uploads,
)
from uptier.store.tables.schedules import schedules

BATCH = 100
GONE = "deleted"
"""The id of that run, of its session and of its snapshot. It has no tenant, so no client sees it."""


def is_owned(table: Table) -> ColumnElement[bool]:
    return and_(table.c.tenant == arg("tenant"), table.c.user_id == arg("user_id"))


def is_listed(column: ColumnElement[Any]) -> ColumnElement[bool]:
    """Whether it is among the argument `ids`, which `listing` makes."""
    return column.in_(select(records("ids", id=Id).c.id))


def listing(ids: Iterable[str]) -> bytes:
    return as_records([{"id": each} for each in ids])


@Query
def _hold_sessions() -> Statement:
    listed = select(sessions.c.id).where(is_listed(sessions.c.id))
    return listed.order_by(sessions.c.id).with_for_update(key_share=True)


def hold_sessions(connection: Connection, ids: Iterable[str]) -> None:
    """From here on, no run of theirs is added or brought back."""
    _hold_sessions(connection, ids=listing(ids))


@Query
def _hold_runs() -> Statement:
    listed = select(runs.c.id).where(is_listed(runs.c.session_id))
    return listed.order_by(runs.c.id).with_for_update(key_share=True)


@Query
def _stand_in() -> Statement:
    nobodys = {"id": GONE, "tenant": "", "user_id": ""}
    zeros = ("priority", "max_model_calls", "max_tool_calls", "max_working_seconds", "budget_usd")
    snapshot = insert(snapshots).values(id=GONE, body="")
    session = insert(sessions).values(**nobodys, name=GONE, snapshot_id=GONE, thread_id="", local_only=False)
    run = (
        insert(runs)
        .values(**nobodys, session_id=GONE, purpose=GONE, task="", attachments="", first_step="")
        .values(**dict.fromkeys(zeros, 0), blocked=False, status="succeeded", finished_at=func.now())
    )
    parents = (each.on_conflict_do_nothing().cte() for each in (snapshot, session))
    return run.on_conflict_do_nothing().add_cte(*parents)


@Query
def _keep_ledger() -> Statement:
    blanks = dict.fromkeys(("user_id", "thread_id", "agent", "reason"), "")
    return update(calls).where(is_listed(calls.c.run_id)).values(run_id=GONE, error=null(), **blanks)


@Query
def _drop_promotions() -> Statement:
    return delete(promotions).where(is_listed(promotions.c.errand_id))


@Query
def _delete_sessions() -> Statement:
    return delete(sessions).where(is_owned(sessions), is_listed(sessions.c.id))


def delete_sessions(connection: Connection, owner: Owner, ids: list[str]) -> int:
    """With all that hangs on them. Returns how many runs they had."""
    hold_sessions(connection, ids)
    run_ids = [row.id for row in _hold_runs(connection, ids=listing(ids))]  # so that no call is added
    _stand_in(connection)
    sums.disown(connection, run_ids)
    _keep_ledger(connection, ids=listing(run_ids))
    _drop_promotions(connection, ids=listing(run_ids))  # which would wait for their errands for ever
    _delete_sessions(connection, **owner._asdict(), ids=listing(ids))
    return len(run_ids)


@Query
def _delete_reviews() -> Statement:
    their_budgets = delete(budgets).where(is_listed(budgets.c.id)).cte()
    return delete(reviews).where(is_owned(reviews), is_listed(reviews.c.id)).add_cte(their_budgets)


def delete_reviews(connection: Connection, owner: Owner, ids: list[str]) -> None:
    """With their lists of files and their budgets. Their runs and cells belong to sessions."""
    _delete_reviews(connection, **owner._asdict(), ids=listing(ids))


@Query
def _delete_documents() -> Statement:
    return delete(documents).where(is_owned(documents), is_listed(documents.c.id))


def delete_documents(connection: Connection, owner: Owner, ids: list[str]) -> None:
    """With people's checks of their cells."""
    _delete_documents(connection, **owner._asdict(), ids=listing(ids))


@Query
def _delete_uploads() -> Statement:
    return delete(uploads).where(is_owned(uploads), is_listed(uploads.c.id))


def delete_uploads(connection: Connection, owner: Owner, ids: list[str]) -> None:
    _delete_uploads(connection, **owner._asdict(), ids=listing(ids))


@Query
def _delete_schedules() -> Statement:
    return delete(schedules).where(is_owned(schedules), is_listed(schedules.c.id))


def delete_schedules(connection: Connection, owner: Owner, ids: list[str]) -> None:
    _delete_schedules(connection, **owner._asdict(), ids=listing(ids))
