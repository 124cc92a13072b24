"""Every attempt at a model call: reserved at its greatest cost before it is sent, and settled afterwards."""

from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    Integer,
    Numeric,
    exists,
    func,
    insert,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import insert as upsert

from uptier.store.claims import fence, is_held
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import calls, endpoints, locks, runs, steps
from uptier_schemas.decisions import Claim, Settlement
from uptier_schemas.messages import Usage


class Reservation(NamedTuple):
    call_id: str
    rank: int
    tier: str
    model: str
    reason: str
    reserved_usd: Decimal
    lock_name: str
    call_limit: int


def _is_call() -> ColumnElement[bool]:
    return (calls.c.run_id == arg("run_id")) & (calls.c.id == arg("call_id"))


@Query
def _reserve() -> Statement:
    reserved = arg("reserved_usd", Numeric)
    lock_is_higher = exists().where(
        locks.c.session_id == arg("session_id"),
        locks.c.name == arg("lock_name"),
        locks.c.tier > arg("rank", Integer),
    )
    # Parallel specialists queue on the run's row, and each is judged by what the others have reserved.
    run = (
        update(runs)
        .where(
            runs.c.id == arg("run_id"),
            exists().where(is_held()),
            ~exists().where(_is_call()),
            ~lock_is_higher,
        )
        .where(runs.c.status != "cancelled", runs.c.model_calls < arg("call_limit", BigInteger))
        .where((reserved == 0) | (runs.c.cost_usd + reserved <= runs.c.budget_usd))
        .values(model_calls=runs.c.model_calls + 1, cost_usd=runs.c.cost_usd + reserved)
        .returning(runs.c.id, runs.c.tenant, runs.c.user_id, runs.c.priority)
        .cte("run")
    )
    line = {
        "run_id": run.c.id,
        "id": arg("call_id"),
        "tenant": run.c.tenant,
        "user_id": run.c.user_id,
        "priority": run.c.priority,
        "seq": arg("seq", Integer),
        **{name: arg(name) for name in ("thread_id", "agent", "tier", "model", "reason")},
        "reserved_usd": reserved,
        "cost_usd": reserved,
    }
    recorded = insert(calls).from_select(list(line), select(*line.values())).cte("recorded")
    return select((exists(run.select()) | exists().where(_is_call())).label("granted")).add_cte(recorded)


def reserve(connection: Connection, claim: Claim, reservation: Reservation) -> bool:
    """False if the lease, a cap, the budget or the lock has changed since the claim so as to forbid the call."""
    rows = _reserve(
        connection, **fence(claim), **reservation._asdict(), session_id=claim.session_id, agent=claim.agent
    )
    return bool(rows[0].granted)


def settling() -> dict[str, ColumnElement[Any]]:
    """Changes to a run's row that settle a call on the way. No lease is needed, and a repeat does nothing."""
    settled = (
        update(calls)
        .where(_is_call(), calls.c.settled_at.is_(None))
        .values(
            **{name: arg(name, Integer) for name in Usage.model_fields},
            cost_usd=arg("cost_usd", Numeric),
            estimated=arg("estimated", Boolean),
            error=arg("call_error"),
            settled_at=func.now(),
        )
        .returning((calls.c.cost_usd - calls.c.reserved_usd).label("correction"), calls.c.error)
        .cte("settled")
    )
    return {
        "cost_usd": runs.c.cost_usd + func.coalesce(select(settled.c.correction).scalar_subquery(), 0),
        "model_calls": runs.c.model_calls - select(func.count(settled.c.error)).scalar_subquery(),
    }


def settlement_arguments(settlement: Settlement) -> dict[str, object]:
    return {
        **vars(settlement.usage),
        "call_id": settlement.call_id,
        "cost_usd": settlement.cost_usd,
        "estimated": settlement.estimated,
        "call_error": settlement.error,
    }


@Query
def _settle() -> Statement:
    return update(runs).where(runs.c.id == arg("run_id")).values(**settling())


def settle(connection: Connection, run_id: str, settlement: Settlement) -> None:
    _settle(connection, run_id=run_id, **settlement_arguments(settlement))


@Query
def _calls_in_flight() -> Statement:
    same_place = (
        (steps.c.run_id == calls.c.run_id)
        & (steps.c.thread_id == calls.c.thread_id)
        & (steps.c.seq == calls.c.seq)
    )
    reserved = (
        select(func.coalesce(func.sum(calls.c.reserved_usd), 0))
        .where(
            calls.c.run_id == arg("run_id"),
            calls.c.settled_at.is_(None),
            calls.c.thread_id != arg("thread_id"),
        )
        .where(exists().where(same_place, steps.c.state == "running"))
    )
    return select((runs.c.cost_usd - reserved.scalar_subquery()).label("usd")).where(
        runs.c.id == arg("run_id")
    )


def spent_for_good(connection: Connection, claim: Claim) -> Decimal:
    """The run's cost, less what its other threads have reserved for calls that are still under way."""
    return Decimal(_calls_in_flight(connection, run_id=claim.id.run_id, thread_id=claim.id.thread_id)[0].usd)


@Query
def _note_answer() -> Statement:
    return upsert(endpoints).values(account=arg("account")).on_conflict_do_nothing()


def note_answer(connection: Connection, account: str) -> None:
    _note_answer(connection, account=account)


@Query
def _has_answered() -> Statement:
    return select(endpoints.c.account).where(endpoints.c.account == arg("account"))


def has_answered(connection: Connection, account: str) -> bool:
    """Tells an outage, which is worth sitting out, from a wrong address."""
    return bool(_has_answered(connection, account=account))
