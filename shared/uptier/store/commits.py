"""A step's outcome and its follow-up steps commit together, fenced by the step's lease.

The common outcomes take one statement. Rows are always locked in the order session, run, step, thread.
"""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    Boolean,
    Double,
    Integer,
    Select,
    Update,
    case,
    exists,
    func,
    null,
    select,
    true,
    update,
)

from uptier.errors import LeaseLostError
from uptier.store import ledger, texts
from uptier.store import runs as run_store
from uptier.store.claims import fence, is_held
from uptier.store.query import Connection, Query, Statement, arg, seconds
from uptier.store.tables import runs, steps
from uptier.store.threads import RUN_COLUMNS, Append, FollowUp, append, appending, open_specialist, ready
from uptier_schemas.base import storable
from uptier_schemas.decisions import (
    Claim,
    Continue,
    Delegation,
    Deliver,
    Fail,
    FanOut,
    Finish,
    Outcome,
    Parent,
    Ready,
    Report,
    Retry,
    Settlement,
    StepInput,
    Wait,
    new_id,
)
from uptier_schemas.messages import ToolCall, ToolResult


@dataclass(frozen=True, slots=True)
class Work:
    """What a step did, and what it cost."""

    outcome: Outcome
    settlement: Settlement | None = None
    seconds: float = 0


def commit(connection: Connection, claim: Claim, work: Work) -> list[Ready]:
    """Record a step's work. If the lease is lost, only its model call is settled."""
    if _is_one_statement(work.outcome):
        follow_ups = _record(connection, claim, work)
    else:
        with connection.transaction():
            follow_ups = _record(connection, claim, work)
    if follow_ups is None:
        raise LeaseLostError("The step was taken away before its outcome was recorded.")
    return follow_ups


def _is_one_statement(outcome: Outcome) -> bool:
    if isinstance(outcome, FanOut):
        return all(isinstance(each, ToolCall) for each in outcome.work)
    return isinstance(outcome, Continue) or (isinstance(outcome, Deliver) and not outcome.stored)


def _record(connection: Connection, claim: Claim, work: Work) -> list[Ready] | None:
    run_id, thread_id, seq, hop = claim.id
    outcome = work.outcome
    if isinstance(outcome, Finish | Fail):
        run_store.hold_session(connection, claim.session_id)
    if isinstance(outcome, Retry | Wait | Fail):
        return _park(connection, claim, work, outcome)

    match outcome:
        case Continue(note=None):
            change = Append(thread_id, seq, None, [FollowUp(outcome.kind, outcome.input, seq, hop + 1)])
        case Continue():
            change = Append(thread_id, seq, outcome.note, [FollowUp(outcome.kind, outcome.input)])
        case FanOut():
            change = Append(thread_id, seq, outcome.message, _executions(outcome, seq))
        case Deliver():
            change = Append(thread_id, seq, outcome.result, [FollowUp(outcome.then)])
        case Report() | Finish():
            change = Append(thread_id, seq, outcome.message)
    follow_ups = _advance(connection, claim, work, change)
    if follow_ups is None:
        return None

    match outcome:
        case FanOut():
            follow_ups += _delegate_and_refuse(connection, claim, outcome)
        case Deliver(stored=(name, text)):
            texts.save(connection, claim.session_id, "result", name, text)
        case Report(delivery=delivery):
            assert claim.parent
            to_parent = Append(
                claim.parent.thread_id, claim.parent.seq, delivery.result, [FollowUp(delivery.then)]
            )
            follow_ups += append(connection, run_id, to_parent)
        case Finish():
            answer = storable(outcome.message.text)
            run_store.end(
                connection, run_id, claim.session_id, "succeeded", answer=answer, cut_short=outcome.cut_short
            )
    return follow_ups


def _executions(outcome: FanOut, seq: int) -> list[FollowUp]:
    return [
        FollowUp("execute", StepInput(call=each), seq + place, ordinal=len(outcome.work) - place)
        for place, each in enumerate(outcome.work, 1)
        if isinstance(each, ToolCall)
    ]


def _delegate_and_refuse(connection: Connection, claim: Claim, outcome: FanOut) -> list[Ready]:
    run_id, thread_id, first, _ = claim.id
    follow_ups = []
    for seq, each in enumerate(outcome.work, first + 1):
        if isinstance(each, Delegation):
            child = new_id("thr")
            open_specialist(connection, run_id, child, each.agent, Parent(thread_id, seq, each.call_id))
            follow_ups += append(connection, run_id, Append(child, 0, each.brief, [FollowUp(each.first)]))
        elif isinstance(each, ToolResult):
            follow_ups += append(connection, run_id, Append(thread_id, seq, each, [FollowUp(outcome.then)]))
    return follow_ups


def _counting(**more: Any) -> Update:
    """Add a step's work to its run, and thereby hold the run's row."""
    held = exists().where(is_held())  # false when a commit is repeated because its answer was lost
    return (
        update(runs)
        .where(runs.c.id == arg("run_id"))
        .values(
            tool_calls=runs.c.tool_calls + case((held, arg("tool_calls", Integer)), else_=0),
            working_seconds=runs.c.working_seconds + arg("seconds", Double),
            wanted_higher=runs.c.wanted_higher | arg("wanted_higher", Boolean),
            **more,
        )
    )


def _advancing(run_changes: dict[str, Any], thread_changes: dict[str, Any]) -> Select[*tuple[Any, ...]]:
    run = _counting(**run_changes).returning(*RUN_COLUMNS).cte("run")
    fenced = (
        update(steps)
        .where(is_held(), run.c.id == steps.c.run_id)
        .values(state="done", input=case((arg("keep_input", Boolean), steps.c.input)), note=null())
        .values(lease=null(), lease_until=null(), due_at=null(), sent_at=null())
        .returning(*run.c)
        .cte("fenced")
    )
    queued = appending(fenced, **thread_changes).cte("queued")
    return select(queued).select_from(fenced.outerjoin(queued, true()))  # no row at all: the fence refused


@Query
def _advance_plainly() -> Statement:
    return _advancing({}, {})


@Query
def _advance_after_reply() -> Statement:
    affinity = {
        "affinity_tier": arg("tier", Integer),
        "affinity_model": arg("model"),
        "affinity_tokens": arg("tokens", Integer),
        "affinity_messages": arg("messages", Integer),
        "affinity_until": func.now() + seconds("cached_seconds"),
    }
    return _advancing(ledger.settling(), affinity)


def _arguments(claim: Claim, work: Work) -> dict[str, object]:
    outcome = work.outcome
    return {
        **fence(claim),
        "seconds": work.seconds,
        "tool_calls": len(outcome.work) if isinstance(outcome, FanOut) else 0,
        "wanted_higher": not isinstance(outcome, Deliver | Retry | Wait) and outcome.wanted_higher,
    }


def _advance(connection: Connection, claim: Claim, work: Work, change: Append) -> list[Ready] | None:
    arguments = {
        **_arguments(claim, work),
        **change.arguments(),
        "keep_input": claim.input.rejected is not None,
    }
    settlement = work.settlement
    if settlement and settlement.affinity:
        arguments |= ledger.settlement_arguments(settlement) | settlement.affinity._asdict()
        rows = _advance_after_reply(connection, **arguments, cached_seconds=settlement.cached_seconds)
    else:
        if settlement:
            ledger.settle(connection, claim.id.run_id, settlement)
        rows = _advance_plainly(connection, **arguments)
    return ready(rows) if rows else None


@Query
def _release() -> Update:
    run = _counting().returning(runs.c.id).cte("run")
    return (
        update(steps)
        .where(is_held(), run.c.id == steps.c.run_id)
        .values(
            state=case((arg("wait_reason").is_(None), "queued"), else_="waiting"),
            due_at=func.now() + seconds("after_seconds"),
            attempt=steps.c.attempt - arg("refund", Integer),
            wait_reason=arg("wait_reason"),
            note=arg("note"),
        )
        .values(lease=null(), lease_until=null(), sent_at=null())
        .returning(steps.c.seq)
    )


def _park(
    connection: Connection, claim: Claim, work: Work, outcome: Retry | Wait | Fail
) -> list[Ready] | None:
    """Leave the step unfinished, to be taken up by the sweeper or by a person."""
    run_id, note = claim.id.run_id, storable(outcome.note)
    if work.settlement:
        ledger.settle(connection, run_id, work.settlement)
    retry = outcome if isinstance(outcome, Retry) else None
    if not _release(
        connection,
        **_arguments(claim, work),
        after_seconds=retry and float(retry.after_seconds),
        refund=int(retry is not None and not retry.counts),
        wait_reason=None if retry else outcome.reason if isinstance(outcome, Wait) else "failed",
        note=note,
    ):
        return None
    if isinstance(outcome, Wait):
        run_store.pause(connection, run_id)
    elif isinstance(outcome, Fail):
        run_store.end(connection, run_id, claim.session_id, "failed", error_code=outcome.code, error=note)
    return []
