"""A run's changes of status. Whoever ends one, or brings one back, holds its session's row first."""

from sqlalchemy import Update, delete, exists, func, null, select, update

from uptier.store.database import Database
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import batch_entries, runs, sessions, steps
from uptier.store.threads import close_turn
from uptier_schemas.runs import Status


@Query
def _hold_session() -> Statement:
    return select(sessions.c.id).where(sessions.c.id == arg("id")).with_for_update(key_share=True)


def hold_session(connection: Connection, session_id: str) -> None:
    _hold_session(connection, id=session_id)


@Query
def _pause() -> Update:
    return update(runs).where(runs.c.id == arg("id"), runs.c.finished_at.is_(None)).values(status="waiting")


def pause(connection: Connection, run_id: str) -> None:
    _pause(connection, id=run_id)


@Query
def _end() -> Update:
    later = runs.alias("later")
    has_next = exists().where(
        later.c.session_id == runs.c.session_id, later.c.blocked, later.c.status == "queued"
    )
    # Once a run has succeeded nothing follows, and its messages and calls say all that such steps would.
    uneventful = delete(steps).where(
        arg("status") == "succeeded",
        steps.c.run_id == arg("id"),
        steps.c.kind.in_(["decide", "execute"]),
        (steps.c.state == "done") & (steps.c.attempt == 1) & steps.c.input.is_(None),
    )
    return (
        update(runs)
        .add_cte(uneventful.cte("uneventful"))
        .where(runs.c.id == arg("id"), runs.c.finished_at.is_(None))
        .values({name: arg(name) for name in ("status", "answer", "cut_short", "error_code", "error")})
        .values(finished_at=func.now())
        .returning((~runs.c.blocked & has_next).label("has_next"))
    )


def end(
    connection: Connection,
    run_id: str,
    session_id: str,
    status: Status,
    *,
    answer: str | None = None,
    cut_short: str | None = None,
    error_code: str | None = None,
    error: str | None = None,
) -> None:
    """End a run, unless it has ended already, and let the next one of its session go."""
    rows = _end(
        connection,
        id=run_id,
        status=status,
        answer=answer,
        cut_short=cut_short,
        error_code=error_code,
        error=error,
    )
    if rows and status == "cancelled":
        abandon(connection, run_id, "was cancelled")
    if rows and rows[0].has_next:
        if status == "failed":
            abandon(connection, run_id, "failed")
        _unblock_next(connection, session_id=session_id)


@Query
def _unblock_next() -> Update:
    waiting = runs.alias("waiting")
    first = (
        select(waiting.c.id)
        .where(waiting.c.session_id == arg("session_id"), waiting.c.blocked, waiting.c.status == "queued")
        .order_by(waiting.c.number)
        .limit(1)
    )
    return update(runs).where(runs.c.id == first.scalar_subquery()).values(blocked=False)


@Query
def _hold_run() -> Statement:
    return select(runs.c.id).where(runs.c.id == arg("id")).with_for_update(key_share=True)


@Query
def _cancel_steps() -> Update:
    return (
        update(steps)
        .where(steps.c.run_id == arg("run_id"), steps.c.state.in_(["queued", "running", "waiting"]))
        .values(state="cancelled", lease=null(), lease_until=null(), due_at=null(), wait_reason=null())
        .returning(steps.c.seq)
    )


def abandon(connection: Connection, run_id: str, how: str) -> None:
    """Give up a run's open steps, whose late results the fence will then refuse, and close its turn.

    A failed run is abandoned only when its session moves on. Until then it can be retried where it stopped.
    """
    _hold_run(connection, id=run_id)
    if _cancel_steps(connection, run_id=run_id):
        close_turn(connection, run_id, how)


@Query
def _last_not_cancelled() -> Statement:
    return (
        select(runs.c.id, runs.c.status, runs.c.finished_at)
        .where(runs.c.session_id == arg("session_id"), runs.c.status != "cancelled")
        .order_by(runs.c.number.desc())
        .limit(1)
    )


def move_on(connection: Connection, session_id: str) -> bool:
    """Make a session ready for another turn. Returns whether that must wait for an unfinished run."""
    last = _last_not_cancelled(connection, session_id=session_id)
    if last and last[0].status == "failed":
        abandon(connection, last[0].id, "failed")
    return bool(last) and last[0].finished_at is None


@Query
def _count_unfinished() -> Statement:
    is_batched = exists().where(batch_entries.c.run_id == runs.c.id)
    needs_workers = runs.c.status.in_(["queued", "running"]) | ((runs.c.status == "waiting") & is_batched)
    return select(func.count().label("runs")).where(needs_workers)


def count_unfinished(database_url: str) -> int:
    """How many runs, of any tenant, need workers."""
    database = Database(database_url)
    try:
        return int(database.run(_count_unfinished)[0].runs)
    finally:
        database.close()
