"""A run's events are its messages, calls and changes of status, numbered from one sequence.

Whoever writes one holds the run's row until the commit. So within a run the numbers are in the order of
the commits, and a reader that has seen one has seen all before it.
"""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Integer, case, func, literal_column, select, true

from uptier.store.controls import not_found
from uptier.store.deletion import is_listed, listing
from uptier.store.packing import read_message
from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.tables import calls, messages, runs, threads
from uptier.store.tables.events import status_changes
from uptier.store.threads import of_run
from uptier_schemas.events import AskedTool, CallEvent, Event, ReplyEvent, ResultEvent, StatusEvent
from uptier_schemas.messages import AssistantMessage, ToolResult
from uptier_schemas.runs import Status, step_name

_SUBMITTED = 1  # the id of a run's first event, which needs no row of its own
_PREVIEW_CHARS = 500


class Pulse(NamedTuple):
    """It changes whenever its run has new events, as their writers all update the run's row."""

    version: str
    status: Status


class Bookmark(NamedTuple):
    after: int
    filled: dict[str, int]
    """For each thread, the first place that may hold something new."""


class News(NamedTuple):
    events: list[Event]
    bookmark: Bookmark
    has_ended: bool


@Query
def _pulses() -> Statement:
    return select(runs.c.id, literal_column("xmin"), runs.c.status).where(is_listed(runs.c.id))


def pulses(connection: Connection, run_ids: Iterable[str]) -> dict[str, Pulse]:
    return {run_id: Pulse(*pulse) for run_id, *pulse in _pulses(connection, ids=listing(run_ids))}


@Query
def _run() -> Statement:
    last = select(func.max(status_changes.c.event_id)).where(status_changes.c.run_id == runs.c.id)
    ended = case((runs.c.finished_at.is_not(None), last.scalar_subquery()))
    return select(runs.c.created_at, ended.label("final_id")).where(
        runs.c.id == arg("run_id"), runs.c.tenant == arg("tenant")
    )


def _is_new(table: Any) -> Any:
    return (table.c.run_id == arg("run_id")) & (table.c.event_id > arg("after", BigInteger))


@Query
def _statuses() -> Statement:
    return select(status_changes.c.event_id.label("id"), *status_changes.c["status", "at"]).where(
        _is_new(status_changes)
    )


@Query
def _calls() -> Statement:
    described = calls.c["event_id", "thread_id", "seq", "agent", "tier", "model", "reason", "started_at"]
    return select(*described).where(_is_new(calls))


@Query
def _threads() -> Statement:
    found = select(*threads.c["id", "agent", "length"]).join_from(runs, threads, of_run())
    return found.where(runs.c.id == arg("run_id"))


@Query
def _messages() -> Statement:
    """Every filled place from a thread's `seq` on, with a body if it is news."""
    asked = records("asked", threads.c.id, threads.c.agent, seq=Integer)
    body = case((_is_new(messages), messages.c.body)).label("body")
    found = (
        select(*messages.c["event_id", "thread_id", "seq"], body)
        .where(messages.c.thread_id == asked.c.id, messages.c.seq >= asked.c.seq)
        .order_by(messages.c.seq)
        .lateral()
    )
    return select(found, asked.c.agent).join_from(asked, found, true()).order_by(found.c.seq)


def read(connection: Connection, tenant: str, run_id: str, bookmark: Bookmark) -> News:
    after, filled = bookmark.after, dict(bookmark.filled)
    which = {"run_id": run_id, "after": after}
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        if not (found := _run(connection, tenant=tenant, **which)):
            raise not_found(run_id)
        unread = [
            {"id": thread_id, "agent": agent, "seq": seq}
            for thread_id, agent, length in _threads(connection, **which)
            if (seq := filled.setdefault(thread_id, 0)) < length
        ]
        status_rows, call_rows = _statuses(connection, **which), _calls(connection, **which)
        message_rows = _messages(connection, asked=as_records(unread), **which)
    for row in message_rows:
        if row.seq == filled[row.thread_id]:  # it stops at a result that is still to come
            filled[row.thread_id] += 1

    [(created_at, final_id)] = found
    everything: list[Event] = [
        StatusEvent(id=_SUBMITTED, status="queued", at=created_at),
        *(StatusEvent(**row._asdict()) for row in status_rows),
        *map(_call_event, call_rows),
        *_message_events(row for row in message_rows if row.body),
    ]
    # A failed run's other steps may still commit. What they wrote is told if the run is retried.
    events = [each for each in everything if after < each.id <= (final_id or each.id)]
    events.sort(key=attrgetter("id"))
    return News(events, Bookmark(events[-1].id if events else after, filled), final_id is not None)


def _place(row: Any) -> dict[str, Any]:
    step = step_name(row.thread_id, row.seq)
    return {"id": row.event_id, "thread": row.thread_id, "agent": row.agent, "step": step}


def _call_event(row: Any) -> CallEvent:
    return CallEvent(**_place(row), tier=row.tier, model=row.model, reason=row.reason, at=row.started_at)


def _message_events(rows: Iterable[Any]) -> Iterator[Event]:
    for row in rows:
        match read_message(row.body):
            case AssistantMessage() as reply:
                asked = [
                    AskedTool(step=step_name(row.thread_id, seq), tool=call.name, arguments=call.arguments)
                    for seq, call in enumerate(reply.calls, row.seq + 1)
                ]
                yield ReplyEvent(**_place(row), text=reply.text, tool_calls=asked)
            case ToolResult(text=text, problem=problem):
                yield ResultEvent(**_place(row), text=text[:_PREVIEW_CHARS], problem=problem)
