"""Leases: taking a step, keeping it, and fencing writes by it."""

from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import (
    Boolean,
    ColumnElement,
    FromClause,
    Integer,
    Update,
    and_,
    case,
    func,
    literal,
    null,
    or_,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import aggregate_order_by

from uptier.errors import LeaseLostError
from uptier.store import bundles
from uptier.store.packing import unpack
from uptier.store.query import Connection, Query, Statement, arg, as_batch, batch, seconds
from uptier.store.tables import activations, gates, locks, messages, runs, sessions, steps, threads, tickets
from uptier_schemas.decisions import Affinity, Claim, Parent, StepId, StepInput, Trouble
from uptier_schemas.routing import STARTER

_NO_INPUT = StepInput()
STEP_KEY = (steps.c.run_id, steps.c.thread_id, steps.c.seq, steps.c.hop)
FENCE_COLUMNS = (*STEP_KEY, steps.c.lease)
AFFINITY_COLUMNS = {name: threads.c[f"affinity_{name}"] for name in Affinity._fields}
_affinity_of = attrgetter(*(column.name for column in AFFINITY_COLUMNS.values()))


def is_step(row: FromClause) -> ColumnElement[bool]:
    return and_(*(column == row.c[column.name] for column in STEP_KEY))


def is_held(row: FromClause) -> ColumnElement[bool]:
    """The fence. Only a running step has a lease, and whoever takes the step away clears it."""
    return is_step(row) & (steps.c.lease == row.c.lease)


def fence(claim: Claim) -> dict[str, object]:
    """The row for `is_held`."""
    return {**claim.id._asdict(), "lease": claim.lease}


def run_is_live() -> ColumnElement[bool]:
    """While one step waits for a person, the others of its run go on."""
    return (runs.c.id == steps.c.run_id) & runs.c.status.in_(["running", "waiting"])


class Attempt(NamedTuple):
    step: StepId
    lease: int
    known_messages: int | None
    """How many of the thread's messages the worker has already. None for a tool call, which needs none."""


def _troubles() -> ColumnElement[Any]:
    """They come with every claim, so that a call to a healthy model with no limits need not ask."""
    now = func.date_part("epoch", func.now())
    trouble = func.json_build_array(
        func.greatest(gates.c.paused_until - now, 0),
        func.greatest(gates.c.down_until - now, 0),
        gates.c.refuses & (gates.c.down_until > now),
        gates.c.line_until > now,
    )
    return (
        select(func.json_object_agg(gates.c.id, trouble)).where(gates.c.watched_until > now).scalar_subquery()
    )


def _ticket() -> ColumnElement[Any]:
    is_its_turn = tickets.c.granted & ~tickets.c.used & (steps.c.attempt == tickets.c.attempt + 1)
    ticket = func.json_build_array(tickets.c.gate, case((is_its_turn, tickets.c.tokens)))
    return select(ticket).where(is_step(tickets)).correlate(steps).scalar_subquery()


def _claiming(*, for_tools: bool) -> Update:
    asked = batch(*FENCE_COLUMNS, known_messages=Integer)
    is_free = (steps.c.state == "queued") & (steps.c.due_at <= func.now()) & run_is_live()
    bodies = func.string_agg(
        func.encode(messages.c.body, "hex"), aggregate_order_by(literal(" "), messages.c.seq)
    )
    unseen = select(bodies).where(
        messages.c.thread_id == asked.c.thread_id, messages.c.seq >= asked.c.known_messages
    )
    all_locks = select(func.json_object_agg(locks.c.name, locks.c.tier)).where(
        locks.c.session_id == sessions.c.id
    )
    active = bundles.in_force(runs.c.tenant, func.json_build_array(activations.c.live, activations.c.shadow))
    for_models = {
        "bundles": case((steps.c.kind == "route", active.correlate(runs).scalar_subquery())),
        "unseen": unseen.correlate(asked).scalar_subquery(),
        "troubles": _troubles(),
        "ticket": _ticket(),
    }
    return (
        update(steps)
        .where(is_step(asked), or_(is_free, steps.c.lease == asked.c.lease))
        .where(
            runs.c.id == asked.c.run_id, threads.c.id == asked.c.thread_id, sessions.c.id == runs.c.session_id
        )
        .values(
            state="running",
            attempt=steps.c.attempt + case((steps.c.state == "queued", 1), else_=0),
            lease=asked.c.lease,
            lease_until=func.now() + seconds("lease_seconds"),
        )
        .returning(
            *steps.c["lease", "kind", "attempt", "excused", "input", "started", "ordinal"],
            *threads.c["agent", "parent_id", "parent_seq", "parent_call_id"],
            *AFFINITY_COLUMNS.values(),
            (
                func.date_part("epoch", func.now() - threads.c.affinity_until)
                + threads.c.affinity_ttl_seconds
            ).label("idle_seconds"),
            *runs.c["tenant", "user_id", "pin", "model_calls", "tool_calls", "working_seconds", "cost_usd"],
            *runs.c["max_model_calls", "max_tool_calls", "max_working_seconds", "budget_usd", "session_id"],
            *runs.c["purpose", "review_id", "answer_schema"],
            *sessions.c["snapshot_id", "local_only"],
            all_locks.correlate(sessions).scalar_subquery().label("locks"),
            *((null() if for_tools else each).label(name) for name, each in for_models.items()),
            # A claim is not flushed to disk. If a crash erases it, the fence refuses its holder's next
            # write, and everything that costs money or has effects begins with such a write.
            func.set_config("synchronous_commit", "off", True).label("unflushed"),
        )
    )


_claim = Query(lambda: _claiming(for_tools=False))
_claim_for_tools = Query(lambda: _claiming(for_tools=True))

Claimed = tuple[Claim, list[str]]


def claim(connection: Connection, attempts: Sequence[Attempt], lease_seconds: float) -> list[Claimed | None]:
    """Take steps of different runs, or reread ones that are held. None: taken, finished or not due.

    With each step come the messages of its thread that the worker does not have.
    """
    asked = [
        {**each.step._asdict(), "lease": each.lease, "known_messages": each.known_messages}
        for each in attempts
    ]
    query = _claim_for_tools if all(each.known_messages is None for each in attempts) else _claim
    taken = {row.lease: row for row in query(connection, batch=as_batch(asked), lease_seconds=lease_seconds)}
    return [_claimed(each.step, taken[each.lease]) if each.lease in taken else None for each in attempts]


def _claimed(step: StepId, row: Any) -> Claimed:
    waited_at, granted_tokens = row.ticket or (None, None)
    state = Claim(
        id=step,
        kind=row.kind,
        lease=row.lease,
        attempt=row.attempt,
        excused=row.excused,
        input=StepInput.model_validate_json(row.input) if row.input else _NO_INPUT,
        started=row.started,
        ordinal=row.ordinal,
        agent=row.agent,
        parent=row.parent_id and Parent(row.parent_id, row.parent_seq, row.parent_call_id),
        affinity=row.affinity_model and Affinity._make(_affinity_of(row)),
        idle_seconds=row.idle_seconds,
        tenant=row.tenant,
        user=row.user_id or None,
        purpose=row.purpose,
        review_id=row.review_id,
        answer_schema=row.answer_schema,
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
        bundles=tuple(row.bundles) if row.bundles else (STARTER, None),
        troubles={gate: Trouble(*each) for gate, each in (row.troubles or {}).items()},
        waited_at=waited_at,
        granted_tokens=granted_tokens,
    )
    return state, [unpack(bytes.fromhex(each)).decode() for each in (row.unseen or "").split()]


@Query
def _renew() -> Statement:
    held = select(*FENCE_COLUMNS).where(is_held(batch(*FENCE_COLUMNS)))
    # A locked row is being committed or cancelled. Waiting for it could deadlock, and would gain nothing.
    unlocked = held.with_for_update(of=steps, skip_locked=True, key_share=True).cte("unlocked")
    renewed = update(steps).where(is_step(unlocked)).values(lease_until=func.now() + seconds("lease_seconds"))
    return held.with_only_columns(steps.c.lease).add_cte(renewed.cte("renewed"))


def renew(connection: Connection, held: Collection[tuple[StepId, int]], lease_seconds: float) -> set[int]:
    """Extend these leases. Returns those that still hold."""
    rows = [{**step._asdict(), "lease": lease} for step, lease in held]
    return {row.lease for row in _renew(connection, batch=as_batch(rows), lease_seconds=lease_seconds)}


@Query
def _start() -> Update:
    return (
        update(steps)
        .where(is_held(batch(*FENCE_COLUMNS)))
        .values(started=arg("started", Boolean))
        .returning(steps.c.seq)
    )


def record_start(connection: Connection, claim: Claim, repeatable: bool) -> None:
    """Pass the fence just before a tool has effects. If it may not be repeated, make its start durable."""
    if not _start(connection, batch=as_batch([fence(claim)]), started=not repeatable):
        raise LeaseLostError("The step was taken away before its tool started.")
