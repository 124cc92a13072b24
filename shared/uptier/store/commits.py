"""A step's outcome and its follow-up steps commit together, fenced by the step's lease.

The common outcomes take one statement, which steps of different runs can share. Rows are always locked in
the order session, run, step, thread.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import CTE, Boolean, Double, Integer, String, Update, case, exists, func, null, select, update

from uptier.sharing.gate import Departure
from uptier.store import ledger, readings, texts
from uptier.store import runs as run_store
from uptier.store.claims import AFFINITY_COLUMNS, FENCE_COLUMNS, fence, is_held
from uptier.store.query import Connection, Query, Statement, arg, as_batch, batch, seconds
from uptier.store.tables import runs, steps, threads
from uptier.store.threads import (
    APPEND_COLUMNS,
    RUN_COLUMNS,
    Append,
    FollowUp,
    append,
    appending,
    open_specialist,
    ready,
)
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
from uptier_schemas.reviews import Cell
from uptier_schemas.routing import Decision

Committed = list[Ready] | None
"""The follow-ups. None if the lease was lost; the step's model call has been settled all the same."""


@dataclass(frozen=True, slots=True)
class Work:
    """What a step did, and what it cost."""

    outcome: Outcome
    settlement: Settlement | None = None
    seconds: float = 0
    decision: Decision | None = None
    cells: Mapping[str, Cell] | None = None
    departure: Departure | None = None

    @property
    def is_one_statement(self) -> bool:
        outcome = self.outcome
        if isinstance(outcome, FanOut):
            return all(isinstance(each, ToolCall) for each in outcome.work)
        return isinstance(outcome, Continue) or (isinstance(outcome, Deliver) and not outcome.stored)


def commit(connection: Connection, claim: Claim, work: Work) -> Committed:
    """Record any outcome, in a transaction of its own."""
    outcome = work.outcome
    with connection.transaction():
        if isinstance(outcome, Finish | Fail):
            run_store.hold_session(connection, claim.session_id)
        if isinstance(outcome, Retry | Wait | Fail):
            return _park(connection, claim, work, outcome)
        [follow_ups] = advance(connection, [(claim, work)])
        if follow_ups is None:
            return None
        if work.cells:
            readings.save_cells(connection, claim.id.run_id, work.cells)
        return follow_ups + _the_rest(connection, claim, outcome)


def advance(connection: Connection, finished: Sequence[tuple[Claim, Work]]) -> list[Committed]:
    """Finish steps of different runs: append each one's message, and queue what follows on its thread."""
    rows = [
        {
            **_row(claim, work),
            **_change(claim, work.outcome).row(),
            "keep_input": claim.input.rejected is not None or _went_wrong(work.outcome),
            "decision": work.decision and work.decision.model_dump_json(exclude_none=True),
        }
        for claim, work in finished
    ]
    query = _advance_after_calls if any(work.settlement for _, work in finished) else _advance
    follow_ups: dict[str, list[Ready]] = {}
    for *queued, fenced_run in query(connection, batch=as_batch(rows)):
        follow_ups.setdefault(fenced_run, []).extend(ready([queued]))
    return [follow_ups.get(claim.id.run_id) for claim, _ in finished]


def _went_wrong(outcome: Outcome) -> bool:
    return isinstance(outcome, Deliver) and outcome.result.problem is not None


def _change(claim: Claim, outcome: Outcome) -> Append:
    _, thread_id, seq, hop = claim.id
    if isinstance(outcome, Deliver):
        return Append(thread_id, seq, outcome.result, [FollowUp(outcome.then)])
    if isinstance(outcome, FanOut):
        executions = [
            FollowUp("execute", StepInput(call=each), seq + place, ordinal=len(outcome.work) - place)
            for place, each in enumerate(outcome.work, 1)
            if isinstance(each, ToolCall)
        ]
        return Append(thread_id, seq, outcome.message, executions)
    if isinstance(outcome, Continue):
        place = () if outcome.note else (seq, hop + 1)
        return Append(thread_id, seq, outcome.note, [FollowUp(outcome.kind, outcome.input, *place)])
    assert isinstance(outcome, Report | Finish)
    return Append(thread_id, seq, outcome.message)


def _the_rest(connection: Connection, claim: Claim, outcome: Outcome) -> list[Ready]:
    """What an outcome does beyond its own place in its own thread."""
    run_id, thread_id, first, _ = claim.id
    follow_ups = []
    match outcome:
        case FanOut():
            for seq, each in enumerate(outcome.work, first + 1):
                if isinstance(each, Delegation):
                    child = new_id("thr")
                    open_specialist(
                        connection, run_id, child, each.agent, Parent(thread_id, seq, each.call_id)
                    )
                    if each.memories:
                        append(connection, run_id, Append(child, 0, each.brief))
                    last = Append(
                        child,
                        int(bool(each.memories)),
                        each.memories or each.brief,
                        [FollowUp(each.first, each.input)],
                    )
                    follow_ups += append(connection, run_id, last)
                elif isinstance(each, ToolResult):
                    follow_ups += append(
                        connection, run_id, Append(thread_id, seq, each, [FollowUp(outcome.then)])
                    )
        case Deliver(stored=(name, text)):
            texts.save(connection, claim.session_id, "result", name, text)
        case Report(delivery=delivery):
            assert claim.parent
            parent_id, seq, _ = claim.parent
            follow_ups += append(
                connection, run_id, Append(parent_id, seq, delivery.result, [FollowUp(delivery.then)])
            )
        case Finish(message=message, cut_short=cut_short):
            run_store.end(
                connection,
                run_id,
                claim.session_id,
                "succeeded",
                answer=storable(message.text),
                cut_short=cut_short,
            )
    return follow_ups


def _park(connection: Connection, claim: Claim, work: Work, outcome: Retry | Wait | Fail) -> Committed:
    """Leave the step unfinished, to be taken up by the sweeper or by a person."""
    run_id, note = claim.id.run_id, storable(outcome.note)
    how: dict[str, object]
    if isinstance(outcome, Retry):
        how = {"wait_reason": None, "after_seconds": outcome.after_seconds, "excused": int(outcome.excused)}
    else:
        how = {
            "wait_reason": outcome.reason if isinstance(outcome, Wait) else "failed",
            "after_seconds": None,
            "excused": 0,
        }
    if not _release(connection, batch=as_batch([_row(claim, work)]), note=note, **how):
        return None
    if isinstance(outcome, Wait):
        run_store.pause(connection, run_id)
    elif isinstance(outcome, Fail):
        run_store.end(connection, run_id, claim.session_id, "failed", error_code=outcome.code, error=note)
    return []


_WORK_COLUMNS = {"new_tool_calls": Integer, "seconds": Double, "wanted_higher": Boolean}
_STEP_COLUMNS = {"keep_input": Boolean, "decision": String}


def _row(claim: Claim, work: Work) -> dict[str, Any]:
    outcome, settlement = work.outcome, work.settlement
    row = fence(claim) | {
        "new_tool_calls": len(outcome.work) if isinstance(outcome, FanOut) else 0,
        "seconds": work.seconds,
        "wanted_higher": not isinstance(outcome, Deliver | Retry | Wait) and outcome.wanted_higher,
    }
    if settlement:
        row |= ledger.settlement_row(settlement)
    if settlement and settlement.affinity:
        row |= settlement.affinity._asdict() | {"cached_seconds": settlement.cached_seconds}
    return row


def _counting(rows: CTE, **settling: Any) -> Update:
    """Add each step's work to its run, and thereby hold the run's row."""
    held = (
        exists().where(is_held(rows)).correlate(rows)
    )  # false when a commit is repeated, its answer being lost
    return (
        update(runs)
        .where(runs.c.id == rows.c.run_id)
        .values(
            tool_calls=runs.c.tool_calls
            + case((rows.c.new_tool_calls == 0, 0), (held, rows.c.new_tool_calls), else_=0),
            working_seconds=runs.c.working_seconds + rows.c.seconds,
            wanted_higher=runs.c.wanted_higher | rows.c.wanted_higher,
            **settling,
        )
    )


def _finishing(rows: CTE, **settling: Any) -> CTE:
    """Yields the rows that pass the fence."""
    counted = _counting(rows, **settling).returning(*rows.c, *RUN_COLUMNS).cte("counted")
    return (
        update(steps)
        .where(is_held(counted))
        .values(state="done", input=case((counted.c.keep_input, steps.c.input)), note=null())
        .values(decision=counted.c.decision)
        .values(lease=null(), lease_until=null(), due_at=null(), sent_at=null())
        .returning(*counted.c)
        .cte("fenced")
    )


def _with_follow_ups(fenced: CTE, **thread_changes: Any) -> Statement:
    queued = appending(fenced, **thread_changes).cte("queued")
    return select(queued, fenced.c.run_id.label("fenced_run")).join_from(
        fenced, queued, queued.c.run_id == fenced.c.run_id, isouter=True
    )


@Query
def _advance() -> Statement:
    rows = batch(*FENCE_COLUMNS, **_WORK_COLUMNS, **APPEND_COLUMNS, **_STEP_COLUMNS)
    return _with_follow_ups(_finishing(rows))


@Query
def _advance_after_calls() -> Statement:
    call = (*ledger.SETTLEMENT_COLUMNS, *(column.label(name) for name, column in AFFINITY_COLUMNS.items()))
    rows = batch(
        *FENCE_COLUMNS, *call, **_WORK_COLUMNS, **APPEND_COLUMNS, **_STEP_COLUMNS, cached_seconds=Double
    )
    fenced = _finishing(rows, **ledger.settling(rows))
    affinity = {
        column.name: func.coalesce(fenced.c[name], column) for name, column in AFFINITY_COLUMNS.items()
    }
    until = func.coalesce(func.now() + seconds(fenced.c.cached_seconds), threads.c.affinity_until)
    return _with_follow_ups(fenced, **affinity, affinity_until=until)


@Query
def _release() -> Update:
    rows = batch(*FENCE_COLUMNS, *ledger.SETTLEMENT_COLUMNS, **_WORK_COLUMNS)
    counted = _counting(rows, **ledger.settling(rows)).returning(*rows.c).cte("counted")
    return (
        update(steps)
        .where(is_held(counted))
        .values(
            state=case((arg("wait_reason").is_(None), "queued"), else_="waiting"),
            due_at=func.now() + seconds("after_seconds"),
            excused=steps.c.excused + arg("excused", Integer),
            wait_reason=arg("wait_reason"),
            note=arg("note"),
        )
        .values(lease=null(), lease_until=null(), sent_at=null())
        .returning(steps.c.seq)
    )
