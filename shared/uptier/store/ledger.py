"""Every attempt at a model call: reserved at its greatest cost before it is sent, and settled afterwards."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    Integer,
    Text,
    exists,
    func,
    insert,
    select,
    union_all,
    update,
)
from sqlalchemy.dialects.postgresql import insert as upsert

from uptier.store.claims import FENCE_COLUMNS, fence, is_held
from uptier.store.query import Connection, Query, Statement, arg, as_batch, batch
from uptier.store.tables import batch_entries, calls, endpoints, locks, runs, steps
from uptier_schemas.config import DailyBudget
from uptier_schemas.decisions import Claim, Settlement
from uptier_schemas.messages import Usage
from uptier_schemas.snapshot import Bill


class Reservation(NamedTuple):
    claim: Claim
    call_id: str
    agent: str
    rank: int
    tier: str
    model: str
    reason: str
    reserved_usd: Decimal
    lock_name: str
    call_limit: int
    daily_budget: DailyBudget | None


def _is_call(row: FromClause) -> ColumnElement[bool]:
    return (calls.c.run_id == row.c.run_id) & (calls.c.id == row.c.call_id)


@Query
def _reserve() -> Statement:
    described = calls.c["agent", "tier", "model", "reason", "reserved_usd"]
    asked = batch(
        *FENCE_COLUMNS, *described, call_id=Text, rank=Integer, lock_name=Text, call_limit=BigInteger
    )
    is_recorded = exists().where(_is_call(asked))  # by an earlier try, whose answer was lost
    lock_is_higher = exists().where(
        locks.c.session_id == runs.c.session_id,
        locks.c.name == asked.c.lock_name,
        locks.c.tier > asked.c.rank,
    )
    # Parallel specialists queue on the run's row, and each is judged by what the others have reserved.
    granted = (
        update(runs)
        .where(runs.c.id == asked.c.run_id, exists().where(is_held(asked)), ~is_recorded, ~lock_is_higher)
        .where(runs.c.status != "cancelled", runs.c.model_calls < asked.c.call_limit)
        .where((asked.c.reserved_usd == 0) | (runs.c.cost_usd + asked.c.reserved_usd <= runs.c.budget_usd))
        .values(model_calls=runs.c.model_calls + 1, cost_usd=runs.c.cost_usd + asked.c.reserved_usd)
        .returning(
            *runs.c["tenant", "user_id", "priority"],
            *asked.c["run_id", "thread_id", "seq", "lease", *described.keys()],
            asked.c.call_id.label("id"),
            asked.c.reserved_usd.label("cost_usd"),
        )
        .cte("granted")
    )
    recorded = insert(calls).from_select(granted.c.keys(), select(granted)).cte("recorded")
    return union_all(select(granted.c.id), select(asked.c.call_id).where(is_recorded)).add_cte(recorded)


def reserve(connection: Connection, reservations: Sequence[Reservation]) -> list[bool]:
    """For calls of different runs. False where the lease, a cap, the budget or the lock now forbids one."""
    asked = [
        {**fence(each.claim), **each._asdict(), "claim": None, "daily_budget": None} for each in reservations
    ]
    granted = {row.id for row in _reserve(connection, batch=as_batch(asked))}
    return [each.call_id in granted for each in reservations]


SETTLEMENT_COLUMNS = (
    calls.c.id.label("call_id"),
    *calls.c[*Usage.model_fields, *Bill._fields, "cost_usd", "baseline_usd", "estimated", "error"],
)


def settling(rows: FromClause) -> dict[str, ColumnElement[Any]]:
    """Changes to runs' rows that settle a call on the way. No lease is needed, and a repeat does nothing."""
    settled = (
        update(calls)
        .where(_is_call(rows), calls.c.settled_at.is_(None))
        .values(
            {each.name: rows.c[each.name] for each in SETTLEMENT_COLUMNS[1:]} | {"settled_at": func.now()}
        )
        .returning(
            calls.c.run_id, (calls.c.cost_usd - calls.c.reserved_usd).label("correction"), calls.c.error
        )
        .cte("settled")
    )
    own = select().select_from(settled).where(settled.c.run_id == runs.c.id).correlate(runs)
    return {
        "cost_usd": runs.c.cost_usd
        + func.coalesce(own.add_columns(settled.c.correction).scalar_subquery(), 0),
        "model_calls": runs.c.model_calls - own.add_columns(func.count(settled.c.error)).scalar_subquery(),
    }


def settlement_row(settlement: Settlement) -> dict[str, object]:
    return {
        **vars(settlement.usage),
        "call_id": settlement.call_id,
        "cost_usd": settlement.cost_usd,
        **(settlement.bill._asdict() if settlement.bill else {}),
        "baseline_usd": settlement.baseline_usd,
        "estimated": settlement.estimated,
        "error": settlement.error,
    }


@Query
def _settle() -> Statement:
    rows = batch(calls.c.run_id, *SETTLEMENT_COLUMNS)
    return update(runs).where(runs.c.id == rows.c.run_id).values(settling(rows))


def settle(connection: Connection, run_id: str, settlement: Settlement) -> None:
    """For a call that no step is holding."""
    _settle(connection, batch=as_batch([{"run_id": run_id, **settlement_row(settlement)}]))


def never_sent(call_id: str) -> Settlement:
    return Settlement(call_id, Usage(), Decimal(0), error="It was withdrawn before it was sent.")


def is_under_way() -> ColumnElement[bool]:
    """Whether a call may yet be settled for less. One that was interrupted never will."""
    same_place = (steps.c[name] == calls.c[name] for name in ("run_id", "thread_id", "seq", "lease"))
    is_held = exists().where(*same_place).correlate(calls)
    is_batched = exists().where(batch_entries.c.call_id == calls.c.id).correlate(calls)
    return calls.c.settled_at.is_(None) & (is_held | is_batched)


@Query
def _spent_for_good() -> Statement:
    return select(func.coalesce(func.sum(calls.c.cost_usd), 0)).where(
        calls.c.run_id == arg("run_id"), ~is_under_way()
    )


def spent_for_good(connection: Connection, claim: Claim) -> Decimal:
    """The run's cost, less what its other threads have reserved for calls that are still under way."""
    return Decimal(_spent_for_good(connection, run_id=claim.id.run_id)[0][0])


@Query
def _note_answer() -> Statement:
    new = upsert(endpoints).values(account=arg("account"), answered_at=func.now())
    return new.on_conflict_do_update(index_elements=endpoints.primary_key, set_={"answered_at": func.now()})


def note_answer(connection: Connection, account: str) -> None:
    _note_answer(connection, account=account)


@Query
def _silence() -> Statement:
    silence = func.extract("epoch", func.now() - endpoints.c.answered_at)
    return select(silence.label("seconds")).where(endpoints.c.account == arg("account"))


def silent_seconds(connection: Connection, account: str) -> float | None:
    """How long ago a model server last answered; None if it never has."""
    return next((float(row.seconds) for row in _silence(connection, account=account)), None)
