"""Calls that wait in a provider's batch, as rows. Each is reserved in the ledger before it gets here."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import (
    Delete,
    Insert,
    Integer,
    Update,
    delete,
    exists,
    func,
    insert,
    null,
    select,
    update,
)

from uptier.store import budgets, ledger
from uptier.store.budgets import Shortage
from uptier.store.ledger import Reservation
from uptier.store.query import (
    Connection,
    Query,
    Statement,
    arg,
    as_records,
    records,
    seconds,
)
from uptier.store.tables import batch_entries as entries
from uptier.store.tables import batches, calls, steps
from uptier.store.waking import Waker
from uptier_schemas.decisions import Settlement, StepId, new_id
from uptier_schemas.snapshot import Tier

_MOST_ENTRIES = 10_000
_MOST_BYTES = 100_000_000  # the provider takes 256 MB, and a worker holds it all while it is sent


class Entry(NamedTuple):
    """With neither a reply nor an error, it still waits."""

    reply: str | None
    error_code: str | None
    error: str | None


class Batch(NamedTuple):
    id: str
    tier: str
    provider_id: str | None
    """None until the provider is known to have it."""
    size: int
    created_at: datetime
    is_wanted: bool
    """Some run still waits for it."""


class Result(NamedTuple):
    run_id: str
    settlement: Settlement
    entry: Entry


def _of_step() -> Any:
    return (entries.c.run_id == arg("run_id")) & (entries.c.thread_id == arg("thread_id"))


def _has_result() -> Any:
    return entries.c.reply.is_not(None) | entries.c.error_code.is_not(None)


def _is_wanted() -> Any:
    its_step = (steps.c.run_id == entries.c.run_id) & (steps.c.thread_id == entries.c.thread_id)
    return exists().where(its_step, steps.c.state.not_in(["done", "cancelled"])).correlate(entries)


@Query
def _enter() -> Insert:
    return insert(entries).values(
        {name: arg(name) for name in ("run_id", "thread_id", "call_id", "tier", "body")}
    )


def enter(connection: Connection, reservation: Reservation, tier: Tier, body: bytes) -> bool | Shortage:
    run_id, thread_id, *_ = reservation.claim.id
    with connection.transaction():
        if _entry(connection, run_id=run_id, thread_id=thread_id):  # this is a repeat, its answer being lost
            return True
        [granted] = budgets.reserve(connection, [reservation])
        if granted is True:
            fields = {"call_id": reservation.call_id, "tier": tier.model_dump_json(), "body": body}
            _enter(connection, run_id=run_id, thread_id=thread_id, **fields)
        return granted


@Query
def _entry() -> Statement:
    failed = delete(entries).where(_of_step(), entries.c.error_code.is_not(None))
    return select(*entries.c[Entry._fields]).where(_of_step()).add_cte(failed.cte("failed"))


def take_entry(connection: Connection, step: StepId) -> Entry | None:
    """A failed entry is given once, so that the next attempt makes a new one."""
    return next(map(Entry._make, _entry(connection, run_id=step.run_id, thread_id=step.thread_id)), None)


@Query
def _unsent_tiers() -> Statement:
    return select(entries.c.tier).where(entries.c.body.is_not(None), entries.c.batch_id.is_(None)).distinct()


def unsent_tiers(connection: Connection) -> list[str]:
    return [row.tier for row in _unsent_tiers(connection)]


@Query
def _pack() -> Update:
    free = (
        select(entries.c.call_id, func.octet_length(entries.c.body).label("bytes"))
        .where(entries.c.body.is_not(None), entries.c.batch_id.is_(None), entries.c.tier == arg("tier"))
        .where(_is_wanted())
        .limit(_MOST_ENTRIES)
        .with_for_update(of=entries, skip_locked=True)
        .cte("free")
    )
    before = func.sum(free.c.bytes).over(order_by=free.c.call_id) - free.c.bytes
    sized = select(free.c.call_id, before.label("before")).cte("sized")
    return (
        update(entries)
        .where(entries.c.call_id == sized.c.call_id, sized.c.before < _MOST_BYTES)
        .values(batch_id=arg("id"))
        .returning(entries.c.call_id, entries.c.body)
    )


@Query
def _open() -> Insert:
    due_at = func.now() + seconds("sending_seconds")
    return insert(batches).values(id=arg("id"), tier=arg("tier"), size=arg("size", Integer), due_at=due_at)


def pack(connection: Connection, tier: str, sending_seconds: float) -> tuple[str, list[tuple[str, str]]]:
    """A new batch, durable before it is sent, with the id and body of each call. It may have none."""
    batch_id = new_id("bat")
    with connection.transaction():
        if rows := _pack(connection, id=batch_id, tier=tier):
            _open(connection, id=batch_id, tier=tier, size=len(rows), sending_seconds=sending_seconds)
    return batch_id, rows


@Query
def _accept() -> Update:
    emptied = update(entries).where(entries.c.batch_id == arg("id")).values(body=null())
    accepted = update(batches).where(batches.c.id == arg("id"))
    return accepted.values(provider_id=arg("provider_id"), due_at=func.now()).add_cte(emptied.cte("emptied"))


def accept(connection: Connection, batch_id: str, provider_id: str) -> None:
    _accept(connection, id=batch_id, provider_id=provider_id)


@Query
def _take_due() -> Update:
    is_wanted = exists().where(entries.c.batch_id == batches.c.id, _is_wanted()).correlate(batches)
    return (
        update(batches)
        .where(batches.c.due_at <= func.now())
        .values(due_at=func.now() + seconds("again_seconds"))
        .returning(*batches.c[Batch._fields[:-1]], is_wanted.label("is_wanted"))
    )


def take_due(connection: Connection, again_seconds: float) -> list[Batch]:
    return list(map(Batch._make, _take_due(connection, again_seconds=again_seconds)))


def _with_calls() -> Any:
    its_call = (calls.c.run_id == entries.c.run_id) & (calls.c.id == entries.c.call_id)
    return select(entries.c.call_id, entries.c.run_id, calls.c.reserved_usd).join_from(
        entries, calls, its_call
    )


@Query
def _outstanding() -> Statement:
    found: Statement = _with_calls().where(entries.c.batch_id == arg("id"), ~_has_result())
    return found


def outstanding(connection: Connection, batch_id: str) -> dict[str, tuple[str, Decimal]]:
    """The run and the reservation of each call that has no result yet."""
    return {row.call_id: (row.run_id, row.reserved_usd) for row in _outstanding(connection, id=batch_id)}


@Query
def _withdraw() -> Update:
    return (
        update(entries)
        .where(entries.c.body.is_not(None), entries.c.batch_id.is_(None), ~_is_wanted())
        .values(body=null(), error_code="cancelled")
        .returning(entries.c.run_id, entries.c.call_id)
    )


def withdraw(connection: Connection) -> None:
    """The calls of cancelled runs that have not been sent cost nothing."""
    with connection.transaction():
        for run_id, call_id in sorted(_withdraw(connection)):
            ledger.settle(connection, run_id, ledger.never_sent(call_id))


@Query
def _record() -> Update:
    new = records("new", *entries.c["call_id", *Entry._fields])
    found = update(entries).where(entries.c.call_id == new.c.call_id, ~_has_result())
    return found.values({name: new.c[name] for name in Entry._fields} | {"body": null()})


def record(connection: Connection, results: Sequence[Result]) -> None:
    """Settle these calls and keep their results. A repeat does nothing."""
    with connection.transaction():
        for each in sorted(results, key=lambda each: each.run_id):
            ledger.settle(connection, each.run_id, each.settlement)
        rows = [{"call_id": each.settlement.call_id, **each.entry._asdict()} for each in results]
        _record(connection, new=as_records(rows))


@Query
def _close() -> Delete:
    return delete(batches).where(batches.c.id == arg("id"))


def close(connection: Connection, batch_id: str) -> None:
    _close(connection, id=batch_id)


def _is_answered() -> Any:
    its_entry = (entries.c.run_id == steps.c.run_id) & (entries.c.thread_id == steps.c.thread_id)
    return (steps.c.wait_reason == "batch") & its_entry & _has_result()


_WAKE = Waker(_is_answered)


@Query
def _clear() -> Delete:
    return delete(entries).where(_has_result(), ~_is_wanted())


def wake(connection: Connection) -> None:
    """Send the runs whose results are in back to admission, and drop the results that have been used."""
    _WAKE(connection)
    _clear(connection)
