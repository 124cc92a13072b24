"""What a person can do to a run: cancel it, or retry it from where it stopped."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from sqlalchemy import Boolean, Integer, Numeric, Update, case, exists, func, null, select, update

from uptier.errors import ConflictError, NotFoundError
from uptier.routing.policy import Standing
from uptier.store import admission
from uptier.store import runs as run_store
from uptier.store import sessions as session_store
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import runs, sessions, steps
from uptier.teams import rank_of
from uptier_schemas.decisions import Ready
from uptier_schemas.snapshot import Snapshot


def not_found(run_id: str) -> NotFoundError:
    return NotFoundError(f"There is no run {run_id!r}. `uptier runs` lists them.")


@Query
def _hold_session_of() -> Statement:
    return (
        select(sessions.c.snapshot_id)
        .where(sessions.c.id == runs.c.session_id, runs.c.id == arg("id"), runs.c.tenant == arg("tenant"))
        .with_for_update(of=sessions, key_share=True)
    )


@Query
def _hold_run() -> Statement:
    later = runs.alias("later")
    has_later = exists().where(later.c.session_id == runs.c.session_id, later.c.number > runs.c.number)
    return (
        select(
            *runs.c["session_id", "status", "budget_usd", "pin", "purpose"],
            *sessions.c["snapshot_id", "name", "local_only"],
            has_later.label("has_later"),
        )
        .where(runs.c.id == arg("id"), sessions.c.id == runs.c.session_id)
        .with_for_update(of=runs, key_share=True)
    )


def hold(connection: Connection, tenant: str, run_id: str) -> Any:
    if not _hold_session_of(connection, id=run_id, tenant=tenant):
        raise not_found(run_id)
    return _hold_run(connection, id=run_id)[0]


def standings(
    connection: Connection, run: Any, snapshot: Snapshot, tier: str | None
) -> tuple[int | None, dict[str, Standing]]:
    """The pin of a held run that goes on, on this tier if one is named, and where each agent then stands."""
    pin = rank_of(snapshot.tiers, tier) if tier else run.pin
    locks = session_store.load_locks(connection, run.session_id)
    found = {name: Standing(snapshot, name, locks, pin, run.local_only) for name in snapshot.agents}
    for each in found.values() if pin is not None else ():
        each.permitted()  # refuses a pin below a lock
    return pin, found


def cancel(connection: Connection, tenant: str, run_id: str) -> None:
    with connection.transaction():
        run = hold(connection, tenant, run_id)
        if run.status in ("succeeded", "failed"):
            raise ConflictError(f"Run {run_id} has already {run.status}.")
        run_store.end(connection, run_id, run.session_id, "cancelled")


def waking(condition: Any) -> Update:
    return (
        update(steps)
        .where(condition, steps.c.state == "waiting")
        .values(
            state="queued",
            attempt=0,
            excused=0,
            due_at=func.now(),
            sent_at=null(),
            wait_reason=null(),
            note=null(),
        )
    )


@Query
def _wake_stopped() -> Update:
    stopped = (steps.c.run_id == arg("run_id")) & steps.c.wait_reason.in_(["budget", "failed"])
    # A route that gave up on a draft or an overflow starts afresh, so that the model is asked again.
    # One that was only set aside has no note.
    is_kept = (steps.c.kind != "route") | steps.c.note.is_(None)
    return waking(stopped).values(input=case((is_kept, steps.c.input))).returning(steps.c.seq)


@Query
def _resume() -> Update:
    still_waits = exists().where(steps.c.run_id == runs.c.id, steps.c.state == "waiting")
    earlier = runs.alias("earlier")
    is_behind = exists().where(
        earlier.c.session_id == runs.c.session_id,
        earlier.c.number < runs.c.number,
        earlier.c.finished_at.is_(None),
    )
    return (
        update(runs)
        .where(runs.c.id == arg("id"))
        .values(
            status=case((still_waits, "waiting"), else_="queued"),
            blocked=is_behind,
            budget_usd=func.coalesce(arg("budget_usd", Numeric), runs.c.budget_usd),
            started_at=case((arg("from_start", Boolean), null()), else_=runs.c.started_at),
        )
        .values(finished_at=null(), error_code=null(), error=null())
        .returning(runs.c.status)
    )


def go_on(
    connection: Connection, run_id: str, budget_usd: Decimal | None = None, from_start: bool = False
) -> list[Ready]:
    """Back to admission, unless another of its steps still waits: such a run takes up no place."""
    [run] = _resume(connection, id=run_id, budget_usd=budget_usd, from_start=from_start)
    return admission.resend(connection, run_id) if run.status == "waiting" else []


@Query
def _pin() -> Update:
    return update(runs).where(runs.c.id == arg("id")).values(pin=arg("pin", Integer))


def retry(
    connection: Connection,
    tenant: str,
    run_id: str,
    budget_usd: Decimal | None,
    mend: Callable[[Snapshot], Snapshot],
    insist: bool = False,
    tier: str | None = None,
) -> list[Ready]:
    """Go on from where a run failed or ran out of money, or put a cancelled run's task again.

    With `insist` it needs no larger budget, as one that it shares may have room by now.
    """
    with connection.transaction():
        run = hold(connection, tenant, run_id)
        if run.status in ("queued", "running", "succeeded"):
            raise ConflictError(f"There is nothing to retry: the status of run {run_id} is {run.status}.")
        if run.status != "waiting" and run.has_later:
            raise ConflictError(
                f"The session of run {run_id} has moved on to a later run. Submit the task again."
            )
        woken = _wake_stopped(connection, run_id=run_id)
        if run.status == "waiting" and not woken:
            raise ConflictError(
                f"Run {run_id} waits for `uptier approve` or `uptier reject`, for its tenant's daily budget, "
                f"or for a batch. `uptier show {run_id}` says which."
            )
        if run.status == "waiting" and not insist and (budget_usd is None or budget_usd <= run.budget_usd):
            raise ConflictError(
                f"Run {run_id} needs more than its budget of ${run.budget_usd}. Give it a larger one."
            )
        snapshot = mend(session_store.load_snapshot(connection, run.snapshot_id))
        if tier and run.purpose == "review":
            raise ConflictError("A review's run cannot change its tier. Run the review again with --tier.")
        if tier:
            _pin(connection, id=run_id, pin=standings(connection, run, snapshot, tier)[0])
        if run.status == "failed":
            session_store.replace_snapshot(connection, run.session_id, snapshot)
        if run.status == "cancelled":
            run_store.move_on(connection, run.session_id)
        return go_on(connection, run_id, budget_usd, from_start=run.status == "cancelled")
