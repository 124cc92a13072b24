"""The runs that promotion has yet to deal with. A row comes with its run, and goes once that is done."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

import orjson
from sqlalchemy import (
    BigInteger,
    Boolean,
    FromClause,
    Integer,
    delete,
    exists,
    func,
    insert,
    literal,
    null,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import distinct_on

from uptier.store import runs as run_store
from uptier.store.facts import Owner
from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.tables import messages, promotions, runs, sessions, steps

_ADVISORY_LOCK = 0x7570_7469_0004


class Due(NamedTuple):
    """A finished run whose turn it is: to be asked about, or to have its errand's reply applied."""

    run_id: str
    tenant: str
    user: str
    task: str
    status: str
    submitted_at: datetime
    snapshot_id: str
    local_only: bool
    attempts: int
    overtaken: bool
    errand_id: str | None
    shown: list[str]
    small_model: bool
    reply: str | None
    error_code: str | None


@Query
def _enlist() -> Statement:
    return insert(promotions).from_select(["run_id"], select(records("new", promotions.c.run_id)))


def enlist(connection: Connection, run_ids: Sequence[str]) -> None:
    if run_ids:
        _enlist(connection, new=as_records([{"run_id": each} for each in run_ids]))


@Query
def _take_turn() -> Statement:
    return select(func.pg_try_advisory_lock(literal(_ADVISORY_LOCK, BigInteger)))


@Query
def _end_turn() -> Statement:
    return select(func.pg_advisory_unlock(literal(_ADVISORY_LOCK, BigInteger)))


def alone(connection: Connection, work: Callable[[], None]) -> None:
    """Do `work`, unless another is at it. The turn belongs to the connection, so a crash ends it."""
    if not _take_turn(connection)[0][0]:
        return
    try:
        connection.execute("SET idle_session_timeout = '15min'")  # a frozen worker must not keep it
        work()
    finally:
        _end_turn(connection)
        connection.execute("RESET idle_session_timeout")


def _source() -> FromClause:
    """Each row's run, by a lookup: a join might be planned from the side of all runs."""
    wanted = runs.c["tenant", "user_id", "number", "finished_at"]
    return select(*wanted).where(runs.c.id == promotions.c.run_id).limit(1).lateral("source")


@Query
def _due() -> Statement:
    source, errand = _source(), runs.alias("errand")
    heads = (
        select(promotions, *source.c["tenant", "user_id", "number"])
        .join_from(
            promotions, source, source.c.finished_at.is_not(None) | promotions.c.errand_id.is_not(None)
        )
        .ext(distinct_on(source.c.tenant, source.c.user_id))
        .order_by(source.c.tenant, source.c.user_id, promotions.c.errand_id.is_(None), source.c.number)
        .subquery("heads")
    )
    return (
        select(
            *heads.c["run_id", "tenant", "user_id"],
            func.left(runs.c.task, arg("task_chars", Integer)),
            *runs.c["status", "created_at"],
            *sessions.c["snapshot_id", "local_only"],
            *heads.c["attempts", "overtaken", "errand_id", "shown", "small_model"],
            *errand.c["answer", "error_code"],
        )
        .join_from(heads, runs, runs.c.id == heads.c.run_id)
        .join(sessions, sessions.c.id == runs.c.session_id)
        .outerjoin(errand, errand.c.id == heads.c.errand_id)
        .where(func.coalesce(errand.c.status, "").not_in(["queued", "running"]))
        .where(~exists().where(steps.c.run_id == errand.c.id, steps.c.wait_reason == "daily_budget"))
        .order_by(heads.c.number)
        .limit(arg("limit", Integer))
    )


def due(connection: Connection, task_chars: int, limit: int) -> list[Due]:
    """At most one for each user, and none while that user's errand is under way."""
    rows = _due(connection, task_chars=task_chars, limit=limit)
    return [Due(*row)._replace(shown=orjson.loads(row.shown)) for row in rows]


@Query
def _thin_out() -> Statement:
    source = _source()
    user = (source.c.tenant, source.c.user_id)
    places = (
        select(
            promotions.c.run_id,
            func.row_number().over(partition_by=user, order_by=source.c.number).label("from_first"),
            func.row_number().over(partition_by=user, order_by=source.c.number.desc()).label("from_last"),
        )
        .join_from(promotions, source, promotions.c.errand_id.is_(None))
        .subquery("places")
    )
    between = select(places.c.run_id).where(
        func.least(places.c.from_first, places.c.from_last) > arg("kept", Integer)
    )
    return delete(promotions).where(promotions.c.run_id.in_(between)).returning(promotions.c.run_id)


def thin_out(connection: Connection, kept: int) -> int:
    """Of each user's runs, keep so many of the first and of the last. Returns how many were dropped."""
    return len(_thin_out(connection, kept=kept))


@Query
def _note_errand() -> Statement:
    return (
        update(promotions)
        .where(promotions.c.run_id == arg("run_id"), promotions.c.errand_id.is_(None))
        .values(errand_id=arg("errand_id"), shown=arg("shown"), small_model=arg("small_model", Boolean))
        .values(attempts=promotions.c.attempts + 1)
        .returning(promotions.c.run_id)
    )


def note_errand(
    connection: Connection, run_id: str, errand_id: str, shown: list[str], small_model: bool
) -> bool:
    """False if the run has an errand already, or is done with."""
    listed = orjson.dumps(shown)
    return bool(
        _note_errand(connection, run_id=run_id, errand_id=errand_id, shown=listed, small_model=small_model)
    )


@Query
def _overtake() -> Statement:
    source, later = _source(), runs.alias("later")
    is_same_user = (source.c.tenant == later.c.tenant) & (source.c.user_id == later.c.user_id)
    earlier = (
        select(promotions.c.run_id)
        .join_from(promotions, source, ~promotions.c.overtaken)
        .join(later, is_same_user & (source.c.number < later.c.number))
        .where(later.c.id == arg("run_id"))
        .cte("earlier")
    )
    return update(promotions).where(promotions.c.run_id == earlier.c.run_id).values(overtaken=True)


def overtake(connection: Connection, run_id: str) -> None:
    """Mark the user's earlier runs that are still at work, since this one is applied before them."""
    _overtake(connection, run_id=run_id)


@Query
def _errand_session() -> Statement:
    return select(sessions.c.id).where(runs.c.id == arg("id"), sessions.c.id == runs.c.session_id)


@Query
def _erase() -> Statement:
    thread = select(sessions.c.thread_id).where(sessions.c.id == arg("session_id")).scalar_subquery()
    erased = delete(messages).where(messages.c.thread_id == thread).cte("erased")
    return update(runs).where(runs.c.id == arg("id")).values(answer=null(), error=null()).add_cte(erased)


@Query
def _release() -> Statement:
    return update(promotions).where(promotions.c.run_id == arg("run_id")).values(errand_id=null())


@Query
def _remove() -> Statement:
    return delete(promotions).where(promotions.c.run_id == arg("run_id"))


def _stop(connection: Connection, errand_id: str) -> None:
    """Erase all that it was shown and said, too. Its lines in the ledger stay."""
    [session] = _errand_session(connection, id=errand_id)
    run_store.hold_session(connection, session.id)
    run_store.end(connection, errand_id, session.id, "cancelled")
    run_store.abandon(connection, errand_id, "failed")  # so that nobody can retry it
    _erase(connection, id=errand_id, session_id=session.id)


def close(connection: Connection, run: Due, *, ask_again: bool = False) -> None:
    with connection.transaction():
        if run.errand_id:
            _stop(connection, run.errand_id)
        (_release if ask_again else _remove)(connection, run_id=run.run_id)


@Query
def _errands_within_reach() -> Statement:
    source = _source()
    return (
        select(*promotions.c["run_id", "errand_id"])
        .join_from(promotions, source, promotions.c.errand_id.is_not(None))
        .where(source.c.tenant == arg("tenant"), (arg("user") == "") | (source.c.user_id == arg("user")))
        .order_by(promotions.c.run_id)
    )


def withdraw_errands(connection: Connection, owner: Owner) -> None:
    """Stop those that may have been shown this owner's facts. Their runs are then considered afresh."""
    with connection.transaction():
        for run_id, errand_id in _errands_within_reach(connection, **owner._asdict()):
            _stop(connection, errand_id)
            _release(connection, run_id=run_id)
