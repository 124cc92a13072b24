"""What a person can do to a run: cancel it, retry it, and answer what it waits for."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from sqlalchemy import Boolean, Numeric, Update, case, exists, func, null, select, update

from uptier.errors import NotFoundError, RefusedError
from uptier.store import admission
from uptier.store import runs as run_store
from uptier.store import sessions as session_store
from uptier.store.claims import STEP_KEY, is_step
from uptier.store.query import Connection, Query, Statement, arg, as_batch, batch
from uptier.store.tables import runs, sessions, steps
from uptier_schemas.base import storable
from uptier_schemas.decisions import Ready, StepId, StepInput
from uptier_schemas.messages import Problem, ToolResult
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
            *runs.c["session_id", "status", "budget_usd"],
            sessions.c.snapshot_id,
            has_later.label("has_later"),
        )
        .where(runs.c.id == arg("id"), sessions.c.id == runs.c.session_id)
        .with_for_update(of=runs, key_share=True)
    )


def _hold(connection: Connection, tenant: str, run_id: str) -> Any:
    if not _hold_session_of(connection, id=run_id, tenant=tenant):
        raise not_found(run_id)
    return _hold_run(connection, id=run_id)[0]


def cancel(connection: Connection, tenant: str, run_id: str) -> None:
    with connection.transaction():
        run = _hold(connection, tenant, run_id)
        if run.status in ("succeeded", "failed"):
            raise RefusedError(f"Run {run_id} has already {run.status}.")
        run_store.end(connection, run_id, run.session_id, "cancelled")


def _waking(condition: Any) -> Update:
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
    return (
        _waking(stopped).values(input=case((steps.c.kind != "route", steps.c.input))).returning(steps.c.seq)
    )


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


def _go_on(
    connection: Connection, run_id: str, budget_usd: Decimal | None = None, from_start: bool = False
) -> list[Ready]:
    """Back to admission, unless another of its steps still waits: such a run takes up no place."""
    [run] = _resume(connection, id=run_id, budget_usd=budget_usd, from_start=from_start)
    return admission.resend(connection, run_id) if run.status == "waiting" else []


def retry(
    connection: Connection,
    tenant: str,
    run_id: str,
    budget_usd: Decimal | None,
    mend: Callable[[Snapshot], Snapshot],
    insist: bool = False,
) -> list[Ready]:
    """Go on from where a run failed or ran out of money, or put a cancelled run's task again.

    With `insist` it needs no larger budget, as one that it shares may have room by now.
    """
    with connection.transaction():
        run = _hold(connection, tenant, run_id)
        if run.status in ("queued", "running", "succeeded"):
            raise RefusedError(f"There is nothing to retry: the status of run {run_id} is {run.status}.")
        if run.status != "waiting" and run.has_later:
            raise RefusedError(
                f"The session of run {run_id} has moved on to a later run. Submit the task again."
            )
        woken = _wake_stopped(connection, run_id=run_id)
        if run.status == "waiting" and not woken:
            raise RefusedError(f"Run {run_id} waits for a batch, or for `uptier approve` or `uptier reject`.")
        if run.status == "waiting" and not insist and (budget_usd is None or budget_usd <= run.budget_usd):
            raise RefusedError(
                f"Run {run_id} needs more than its budget of ${run.budget_usd}. Give it a larger one."
            )
        snapshot = mend(session_store.load_snapshot(connection, run.snapshot_id))
        if run.status == "failed":
            session_store.replace_snapshot(connection, run.session_id, snapshot)
        if run.status == "cancelled":
            run_store.move_on(connection, run.session_id)
        return _go_on(connection, run_id, budget_usd, from_start=run.status == "cancelled")


@Query
def _unknown_outcomes() -> Statement:
    return select(*STEP_KEY, steps.c.input).where(
        steps.c.run_id == arg("run_id"), steps.c.wait_reason == "outcome_unknown"
    )


@Query
def _answer() -> Update:
    return _waking(is_step(batch(*STEP_KEY))).values(started=False, input=arg("input"))


def answer(
    connection: Connection,
    tenant: str,
    run_id: str,
    question_id: str | None,
    verdict: tuple[str, Problem | None] | None,
    check: Callable[[Snapshot], None],
) -> list[Ready]:
    """Settle a call whose outcome is unknown: give it a result, or with no verdict let it run again."""
    with connection.transaction():
        run = _hold(connection, tenant, run_id)
        rows = _unknown_outcomes(connection, run_id=run_id) if run.status == "waiting" else []
        questions = {str(StepId(*row[:4])): row for row in rows}
        if not questions:
            raise RefusedError(
                f"Run {run_id} has no tool call that waits for a person; its status is {run.status}."
            )
        if question_id is None and len(questions) == 1:
            [question_id] = questions
        if question_id not in questions:
            raise RefusedError(f"Say which call of run {run_id} you mean: {', '.join(questions)}.")
        check(session_store.load_snapshot(connection, run.snapshot_id))
        row = questions[question_id]
        call = StepInput.model_validate_json(row.input).call
        assert call
        result = (
            ToolResult(call_id=call.id, text=storable(verdict[0]), problem=verdict[1]) if verdict else None
        )
        _answer(
            connection,
            batch=as_batch([StepId(*row[:4])._asdict()]),
            input=StepInput(call=call, verdict=result).model_dump_json(),
        )
        return _go_on(connection, run_id)
