"""Threads only grow. `append` is the one way in, and queues the follow-up when no result is outstanding."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    CTE,
    JSON,
    ColumnElement,
    Insert,
    Integer,
    LargeBinary,
    String,
    func,
    insert,
    or_,
    select,
    update,
)

from uptier.store.packing import pack, read_message
from uptier.store.query import Connection, Query, Statement, arg, as_records, batch, records
from uptier.store.tables import messages, runs, steps, threads
from uptier_schemas.decisions import Parent, Ready, StepId, StepInput, StepKind
from uptier_schemas.messages import AssistantMessage, Message, Text, ToolCall, ToolResult


class FollowUp(NamedTuple):
    kind: StepKind
    input: StepInput | None = None
    seq: int | None = None
    """None for the thread's next free place, and only once no result is outstanding."""
    hop: int = 0
    ordinal: int | None = None
    """A tool call's place among those of its reply, counted back from the last, which is 0."""


class Append(NamedTuple):
    thread_id: str
    seq: int
    message: Message | None
    follow_ups: Sequence[FollowUp] = ()

    def row(self) -> dict[str, object]:
        message = self.message
        expected = len(message.calls) if isinstance(message, AssistantMessage) else 0
        return {
            "to_thread": self.thread_id,
            "to_seq": self.seq,
            "body": message and pack(message),
            "length": self.seq + 1 + expected if message else 0,
            "pending": -1 if isinstance(message, ToolResult) else expected,
            "follow_ups": [
                {**each._asdict(), "input": each.input and each.input.model_dump_json(exclude_none=True)}
                for each in self.follow_ups
            ],
        }


APPEND_COLUMNS = {
    "to_thread": String,
    "to_seq": Integer,
    "body": LargeBinary,
    "length": Integer,
    "pending": Integer,
    "follow_ups": JSON,
}
RUN_COLUMNS = runs.c["tenant", "user_id", "priority", "tool_calls"]


def appending(new: CTE, **thread_changes: ColumnElement[Any]) -> Insert:
    """The statement for rows that have `run_id`, `APPEND_COLUMNS` and `RUN_COLUMNS`."""
    message = select(*new.c["to_thread", "to_seq", "run_id", "body"]).where(new.c.body.is_not(None))
    stored = insert(messages).from_select(["thread_id", "seq", "run_id", "body"], message).cte("stored")
    # Results that arrive together queue on this row, so exactly one of them brings `pending` to zero.
    thread = (
        update(threads)
        .where(threads.c.id == new.c.to_thread)
        .values(
            length=func.greatest(threads.c.length, new.c.length),
            pending=threads.c.pending + new.c.pending,
            **thread_changes,
        )
        .returning(*threads.c["id", "length", "pending"], *new.c["run_id", "follow_ups", *RUN_COLUMNS.keys()])
        .cte("thread")
    )
    wanted = records(thread.c.follow_ups, *steps.c[FollowUp._fields])
    row = {
        **thread.c["run_id", "tenant", "user_id", "priority"],
        **wanted.c["hop", "kind", "input"],
        "thread_id": thread.c.id,
        "seq": func.coalesce(wanted.c.seq, thread.c.length),
        "ordinal": thread.c.tool_calls - wanted.c.ordinal,
    }
    due = select(*row.values()).join_from(thread, wanted, wanted.c.seq.is_not(None) | (thread.c.pending == 0))
    return insert(steps).from_select(list(row), due).add_cte(stored).returning(*READY_COLUMNS)


READY_COLUMNS = (steps.c.kind, steps.c.run_id, steps.c.thread_id, steps.c.seq, steps.c.hop, steps.c.priority)


def ready(rows: list[Any]) -> list[Ready]:
    """Rows of `READY_COLUMNS`, for the broker."""
    return [Ready(row[0], StepId(*row[1:5]), row[5]) for row in rows if row[0]]


@Query
def _append() -> Insert:
    new = batch(steps.c.run_id, **APPEND_COLUMNS)
    return appending(select(new, *RUN_COLUMNS).where(runs.c.id == new.c.run_id).cte("new"))


def append(connection: Connection, run_id: str, change: Append) -> list[Ready]:
    """The caller holds the run's row."""
    return append_to_each(connection, {run_id: change})


def append_to_each(connection: Connection, changes: Mapping[str, Append]) -> list[Ready]:
    """One change for each of several runs, in the order given."""
    rows = [{"run_id": run_id, **change.row()} for run_id, change in changes.items()]
    return ready(_append(connection, batch=as_records(rows)))


@Query
def _open() -> Insert:
    values = {
        "id": arg("id"),
        "session_id": runs.c.session_id,
        "tenant": runs.c.tenant,
        "user_id": runs.c.user_id,
        "agent": arg("agent"),
        "run_id": runs.c.id,
        "parent_id": arg("thread_id"),
        "parent_seq": arg("seq", Integer),
        "parent_call_id": arg("call_id"),
    }
    return insert(threads).from_select(
        list(values), select(*values.values()).where(runs.c.id == arg("run_id"))
    )


def open_specialist(connection: Connection, run_id: str, thread_id: str, agent: str, parent: Parent) -> None:
    _open(connection, run_id=run_id, id=thread_id, agent=agent, **parent._asdict())


def of_run() -> ColumnElement[bool]:
    """Joins a run to the threads that it works on: its specialists' and its session's lead's."""
    return (threads.c.session_id == runs.c.session_id) & or_(
        threads.c.run_id == runs.c.id, threads.c.run_id.is_(None)
    )


@Query
def _ends() -> Statement:
    found = select(*threads.c["id", "length", "pending", "run_id"]).join_from(runs, threads, of_run())
    return found.where(runs.c.id == arg("run_id"))


@Query
def _message_before() -> Statement:
    earlier = (messages.c.thread_id == arg("thread_id")) & (messages.c.seq < arg("seq", Integer))
    return select(messages.c.seq, messages.c.body).where(earlier).order_by(messages.c.seq.desc()).limit(1)


def _open_calls(connection: Connection, thread_id: str, seq: int) -> dict[int, ToolCall]:
    """Those of the last reply before this place that have no result, by the result's place."""
    filled = set()
    while True:
        [(seq, body)] = _message_before(connection, thread_id=thread_id, seq=seq)
        if isinstance(message := read_message(body), AssistantMessage):
            return {place: call for place, call in enumerate(message.calls, seq + 1) if place not in filled}
        filled.add(seq)


def close_turn(connection: Connection, run_id: str, how: str) -> None:
    """Give every open call of a stopped run its one result, so that its session can go on."""
    text = f"The run {how} before this call returned. It may or may not have taken effect."
    for thread in _ends(connection, run_id=run_id):
        for seq, call in _open_calls(connection, thread.id, thread.length).items() if thread.pending else ():
            result = ToolResult(call_id=call.id, text=text, problem="stopped")
            append(connection, run_id, Append(thread.id, seq, result))
        if thread.run_id is None:
            closing = AssistantMessage(parts=(Text(text=f"(This run {how} before I answered.)"),))
            append(connection, run_id, Append(thread.id, thread.length, closing))
