"""Leases: taking a step, keeping it, and fencing writes by it."""

from collections.abc import Collection

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Integer,
    Update,
    and_,
    case,
    func,
    literal,
    or_,
    select,
    tuple_,
    update,
)
from sqlalchemy.dialects.postgresql import aggregate_order_by

from uptier.errors import LeaseLostError
from uptier.store.query import Connection, Query, Statement, arg, as_records, records, seconds
from uptier.store.tables import locks, messages, runs, sessions, steps, threads
from uptier_schemas.decisions import Affinity, Claim, Parent, StepId, StepInput

_NO_INPUT = StepInput()
STEP_KEY = (steps.c.run_id, steps.c.thread_id, steps.c.seq, steps.c.hop)


def is_step() -> ColumnElement[bool]:
    return and_(
        steps.c.run_id == arg("run_id"),
        steps.c.thread_id == arg("thread_id"),
        steps.c.seq == arg("seq", Integer),
        steps.c.hop == arg("hop", Integer),
    )


def is_held() -> ColumnElement[bool]:
    """The fence. Only a running step has a lease, and whoever takes the step away clears it."""
    return is_step() & (steps.c.lease == arg("lease", BigInteger))


def fence(claim: Claim) -> dict[str, object]:
    """The arguments of `is_held`."""
    return {**claim.id._asdict(), "lease": claim.lease}


def run_is_live() -> ColumnElement[bool]:
    """While one step waits for a person, the others of its run go on."""
    return (runs.c.id == steps.c.run_id) & runs.c.status.in_(["running", "waiting"])


@Query
def _claim() -> Update:
    is_free = (steps.c.state == "queued") & (steps.c.due_at <= func.now()) & run_is_live()
    unseen = select(
        func.string_agg(messages.c.body, aggregate_order_by(literal("\n"), messages.c.seq))
    ).where(messages.c.thread_id == arg("thread_id"), messages.c.seq >= arg("known_messages", Integer))
    all_locks = select(func.json_object_agg(locks.c.name, locks.c.tier)).where(
        locks.c.session_id == sessions.c.id
    )
    return (
        update(steps)
        .where(is_step(), or_(is_free, steps.c.lease == arg("lease", BigInteger)))
        .where(
            runs.c.id == arg("run_id"), threads.c.id == arg("thread_id"), sessions.c.id == runs.c.session_id
        )
        .values(
            state="running",
            attempt=steps.c.attempt + case((steps.c.state == "queued", 1), else_=0),
            lease=arg("lease", BigInteger),
            lease_until=func.now() + seconds("lease_seconds"),
        )
        .returning(
            *steps.c["kind", "attempt", "input", "started", "ordinal"],
            *threads.c["agent", "parent_id", "parent_seq", "parent_call_id"],
            *threads.c["affinity_tier", "affinity_model", "affinity_tokens", "affinity_messages"],
            *runs.c["tenant", "user_id", "pin", "model_calls", "tool_calls", "working_seconds", "cost_usd"],
            *runs.c["max_model_calls", "max_tool_calls", "max_working_seconds", "budget_usd", "session_id"],
            *sessions.c["snapshot_id", "local_only"],
            all_locks.correlate(sessions).scalar_subquery().label("locks"),
            unseen.scalar_subquery().label("unseen"),
            # A claim is not flushed to disk. If a crash erases it, the fence refuses its holder's next
            # write, and everything that costs money or has effects begins with such a write.
            func.set_config("synchronous_commit", "off", True).label("unflushed"),
        )
    )


def claim(
    connection: Connection, step: StepId, lease: int, lease_seconds: float, known_messages: int
) -> tuple[Claim, list[str]]:
    """Take a step, or reread one held under this lease, with the thread's messages from `known_messages` on."""
    rows = _claim(
        connection, **step._asdict(), lease=lease, lease_seconds=lease_seconds, known_messages=known_messages
    )
    if not rows:
        raise LeaseLostError("The step is taken, finished or not due.")
    row = rows[0]
    state = Claim(
        id=step,
        kind=row.kind,
        lease=lease,
        attempt=row.attempt,
        input=StepInput.model_validate_json(row.input) if row.input else _NO_INPUT,
        started=row.started,
        ordinal=row.ordinal,
        agent=row.agent,
        parent=row.parent_id and Parent(row.parent_id, row.parent_seq, row.parent_call_id),
        affinity=row.affinity_model
        and Affinity(row.affinity_tier, row.affinity_model, row.affinity_tokens, row.affinity_messages),
        tenant=row.tenant,
        user=row.user_id or None,
        pin=row.pin,
        model_calls=row.model_calls,
        tool_calls=row.tool_calls,
        working_seconds=row.working_seconds,
        cost_usd=row.cost_usd,
        max_model_calls=row.max_model_calls,
        max_tool_calls=row.max_tool_calls,
        max_working_seconds=row.max_working_seconds,
        budget_usd=row.budget_usd,
        session_id=row.session_id,
        snapshot_id=row.snapshot_id,
        local_only=row.local_only,
        locks=row.locks or {},
    )
    return state, row.unseen.split("\n") if row.unseen else []


@Query
def _renew() -> Statement:
    mine = records("held", steps, *StepId._fields, "lease")
    held = select(*STEP_KEY, steps.c.lease).where(tuple_(*STEP_KEY, steps.c.lease).in_(select(mine)))
    # A locked row is being committed or cancelled. Waiting for it could deadlock, and would gain nothing.
    unlocked = held.with_for_update(skip_locked=True, key_share=True).cte("unlocked")
    renewed = (
        update(steps)
        .where(*(column == unlocked.c[column.name] for column in STEP_KEY))
        .values(lease_until=func.now() + seconds("lease_seconds"))
    )
    return held.with_only_columns(steps.c.lease).add_cte(renewed.cte("renewed"))


def renew(connection: Connection, held: Collection[tuple[StepId, int]], lease_seconds: float) -> set[int]:
    """Extend these leases. Returns those that still hold."""
    rows = [{**step._asdict(), "lease": lease} for step, lease in held]
    return {row.lease for row in _renew(connection, held=as_records(rows), lease_seconds=lease_seconds)}


@Query
def _start() -> Update:
    return update(steps).where(is_held()).values(started=True).returning(steps.c.seq)


def record_start(connection: Connection, claim: Claim) -> None:
    """Make it durable that a tool with side effects is about to run."""
    if not _start(connection, **fence(claim)):
        raise LeaseLostError("The step was taken away before its tool started.")
