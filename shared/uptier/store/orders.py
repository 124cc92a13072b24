"""How the runs of a labelling or an evaluation stand, found by their keys, and what was said in them."""

from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import exists, select

from uptier.store.packing import read_message
from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.submissions import for_each
from uptier.store.tables import messages, runs, sessions, steps, threads
from uptier_schemas.decisions import Cap
from uptier_schemas.messages import Message
from uptier_schemas.runs import Status


class RunState(NamedTuple):
    id: str
    key: str
    session_id: str
    status: Status
    answer: str | None
    cut_short: Cap | None
    error_code: str | None
    error: str | None
    model_calls: int
    working_seconds: float
    cost_usd: Decimal
    budget_usd: Decimal
    local_only: bool
    is_busy: bool
    """It may spend more as it is. A waiting run is busy until its other threads have stopped too."""
    wants_money: bool
    waits_for_the_day: bool
    """Its tenant's daily budget is spent."""


@Query
def _states() -> Statement:
    asked = records("asked", runs.c.key)
    has_step = exists().where(steps.c.run_id == runs.c.id).correlate(runs)
    is_waiting = runs.c.status == "waiting"
    waits_for_the_day = is_waiting & has_step.where(steps.c.wait_reason == "daily_budget")
    derived = {
        "local_only": sessions.c.local_only,
        "is_busy": runs.c.status.in_(["queued", "running"])
        | (is_waiting & has_step.where(steps.c.state.in_(["queued", "running"])))
        | waits_for_the_day,
        "waits_for_the_day": waits_for_the_day,
        "wants_money": is_waiting & has_step.where(steps.c.wait_reason == "budget"),
    }
    columns = (derived[name].label(name) if name in derived else runs.c[name] for name in RunState._fields)
    found = select(*columns).join_from(runs, sessions)
    return for_each(asked, found.where(runs.c.tenant == arg("tenant"), runs.c.key == asked.c.key))


def states(connection: Connection, tenant: str, keys: Iterable[str]) -> dict[str, RunState]:
    rows = _states(connection, tenant=tenant, asked=as_records([{"key": key} for key in keys]))
    return {row.key: RunState(*row) for row in rows}


@Query
def _last_key() -> Statement:
    return (
        select(runs.c.key)
        .where(runs.c.tenant == arg("tenant"), runs.c.key.between(arg("first"), arg("last")))
        .order_by(runs.c.key.desc())
        .limit(1)
    )


def last_key(connection: Connection, tenant: str, prefix: str) -> str | None:
    rows = _last_key(connection, tenant=tenant, first=prefix, last=f"{prefix}~")
    return rows[0].key if rows else None


@Query
def _conversation() -> Statement:
    return (
        select(threads.c.id, threads.c.agent, messages.c.body)
        .join_from(threads, messages)
        .where(threads.c.session_id == arg("session_id"))
        .order_by(threads.c.parent_seq.nulls_first(), threads.c.id, messages.c.seq)
    )


def conversation(connection: Connection, session_id: str) -> list[tuple[str, list[Message]]]:
    """Each thread's agent and messages: the lead's, and then the specialists' in the order of delegation."""
    found: dict[str, tuple[str, list[Message]]] = {}
    for row in _conversation(connection, session_id=session_id):
        found.setdefault(row.id, (row.agent, []))[1].append(read_message(row.body))
    return list(found.values())
