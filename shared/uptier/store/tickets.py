"""The tickets of a gate's line. Nobody has to hand one back: it lapses with the attempt that it is for."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Double,
    Select,
    Update,
    case,
    delete,
    func,
    null,
    select,
    union,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from uptier.sharing.gate import Ticket
from uptier.store.claims import STEP_KEY, is_step
from uptier.store.query import Connection, Query, Statement, arg, as_batch, batch, seconds
from uptier.store.tables import runs, steps, tickets
from uptier.store.threads import READY_COLUMNS, ready
from uptier_schemas.decisions import Claim, Ready, StepId

FRONT = 32
"""How much of a line is looked at, so that a long one costs no more than a short one."""

_KEY = [tickets.c[name] for name in StepId._fields]


def _at_gate() -> ColumnElement[bool]:
    return tickets.c.gate == arg("gate")


def _is_valid() -> ColumnElement[bool]:
    """Its attempt is under way. Or else it is unused, and its step waits or is coming back for it."""
    attempts_since = steps.c.attempt - tickets.c.attempt
    is_running = steps.c.state == "running"
    is_expected = ((steps.c.state == "queued") & (attempts_since == 0)) | (is_running & (attempts_since == 1))
    valid = (is_running & (attempts_since == 0)) | (
        ~tickets.c.used & is_expected & runs.c.status.in_(["running", "waiting"])
    )
    found = select(valid).where(is_step(tickets), runs.c.id == steps.c.run_id).correlate(tickets)
    return func.coalesce(found.scalar_subquery(), False)


@Query
def _join() -> Statement:
    rows = batch(*STEP_KEY, *tickets.c["attempt", "tokens"])
    given = select(rows, arg("gate").label("gate"), runs.c.priority).where(runs.c.id == rows.c.run_id)
    new = insert(tickets).from_select([*rows.c.keys(), "gate", "priority"], given)
    attempts_since = new.excluded.attempt - tickets.c.attempt
    is_due = (attempts_since == 0) | ((attempts_since == 1) & ~tickets.c.used)
    stands = tickets.c.granted & _at_gate() & is_due & ~arg("is_paused", Boolean)
    changes = {
        "gate": new.excluded.gate,
        "attempt": new.excluded.attempt,
        "tokens": case((stands, tickets.c.tokens), else_=new.excluded.tokens),
        "granted": stands,
        "used": stands,
    }
    waited = func.date_part("epoch", func.now() - tickets.c.created_at)
    joined = new.on_conflict_do_update(index_elements=tickets.primary_key, set_=changes)
    return joined.returning(*_KEY, *tickets.c["tokens", "used"], waited.label("waited_seconds"))


def join(
    connection: Connection, gate: str, arrivals: Iterable[tuple[Claim, int]], is_paused: bool
) -> dict[StepId, Any]:
    """Give each step a ticket for so many tokens, or find the one that it has. A pause takes back a grant."""
    rows = [{**claim.id._asdict(), "attempt": claim.attempt, "tokens": tokens} for claim, tokens in arrivals]
    joined = _join(connection, batch=as_batch(rows), gate=gate, is_paused=is_paused)
    return {StepId(*row[:4]): row for row in joined}


@Query
def _front() -> Statement:
    def some(condition: ColumnElement[bool]) -> Select[Any]:
        described = tickets.c["priority", "number", "tokens", "granted", "used"]
        return select(*_KEY, *described, _is_valid().label("is_valid")).where(_at_gate(), condition)

    waiting = some(~tickets.c.granted)
    return union(
        some(tickets.c.granted.expression),
        waiting.order_by(tickets.c.priority.desc(), tickets.c.number).limit(FRONT + 1),
        waiting.order_by(tickets.c.number).limit(FRONT // 4),
    )


@Query
def _drop_lapsed() -> Statement:
    among = tickets.c.granted >= arg("granted_only", Boolean)
    dropped = (
        delete(tickets).where(_at_gate(), among, ~_is_valid()).returning(*_KEY, tickets.c.used).cte("dropped")
    )
    # Its run has stopped. Should that go on, the step must not wait for a call that will never come.
    return _making_due(select(dropped).where(~dropped.c.used).subquery(), func.now())


def front(connection: Connection, gate: str) -> list[Ticket]:
    """The valid tickets that are granted, and those that may be next."""
    rows = _front(connection, gate=gate)
    if lapsed := [row for row in rows if not row.is_valid]:
        granted_only = all(row.granted for row in lapsed)
        _drop_lapsed(connection, gate=gate, granted_only=granted_only)
        rows = rows if granted_only else _front(connection, gate=gate)
    return [Ticket(StepId(*row[:4]), *row[4:-1]) for row in rows if row.is_valid]


@Query
def _grant() -> Update:
    rows = batch(*STEP_KEY, *tickets.c["tokens", "used"])
    granted = update(tickets).where(_at_gate(), *(column == rows.c[column.name] for column in _KEY))
    return granted.values(granted=True, tokens=rows.c.tokens, used=rows.c.used)


def grant(connection: Connection, gate: str, granted: list[Ticket]) -> None:
    if granted:
        rows = [{**each.step._asdict(), "tokens": each.tokens, "used": each.used} for each in granted]
        _grant(connection, gate=gate, batch=as_batch(rows))


def _making_due(rows: Any, due_at: ColumnElement[Any], sent_at: Any = None) -> Update:
    # A locked step is being parked or cancelled, and whoever parks one comes to the gate afterwards.
    parked = (
        select(*STEP_KEY, due_at.label("due_at"), (null() if sent_at is None else sent_at).label("sent_at"))
        .where(is_step(rows), steps.c.state == "queued", steps.c.sent_at.is_(None))
        .with_for_update(of=steps, skip_locked=True, key_share=True)
        .cte("parked")
    )
    due = update(steps).where(is_step(parked)).values(due_at=func.least(steps.c.due_at, parked.c.due_at))
    return due if sent_at is None else due.values(sent_at=parked.c.sent_at)


@Query
def _call_up() -> Update:
    rows = batch(*STEP_KEY, after_seconds=Double)
    sent_at = case(((rows.c.after_seconds == 0) & arg("can_announce", Boolean), func.now()))
    called = _making_due(rows, func.now() + seconds(rows.c.after_seconds), sent_at)
    return called.returning(*READY_COLUMNS, steps.c.sent_at)


def call_up(connection: Connection, after_seconds: dict[StepId, float], can_announce: bool) -> list[Ready]:
    """Bring waiting steps forward. Returns those to announce now; the sweeper sends the others."""
    rows = [{**step._asdict(), "after_seconds": after} for step, after in after_seconds.items()]
    called = _call_up(connection, batch=as_batch(rows), can_announce=can_announce) if rows else []
    return ready([row[:-1] for row in called if row.sent_at])


@Query
def _call_up_all() -> Update:
    return _making_due(select(*_KEY).where(_at_gate()).subquery(), func.now())


def call_up_all(connection: Connection, gate: str) -> None:
    _call_up_all(connection, gate=gate)
