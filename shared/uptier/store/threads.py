"""Threads only grow. `append` is the one way in, and queues the follow-up when no result is outstanding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import CTE, ColumnElement, Insert, Integer, func, insert, or_, select, true, update

from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.tables import messages, runs, steps, threads
from uptier_schemas.decisions import Parent, Ready, StepId, StepInput, StepKind
from uptier_schemas.messages import AssistantMessage, Message, Text, ToolResult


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

    def arguments(self) -> dict[str, object]:
        message = self.message
        expected = len(message.calls) if isinstance(message, AssistantMessage) else 0
        follow_ups = [
            {**each._asdict(), "input": each.input and each.input.model_dump_json(exclude_none=True)}
            for each in self.follow_ups
        ]
        return {
            "to_thread": self.thread_id,
            "to_seq": self.seq,
            "body": message and message.model_dump_json(exclude_none=True),
            "length": self.seq + 1 + expected if message else 0,
            "pending": -1 if isinstance(message, ToolResult) else expected,
            "follow_ups": as_records(follow_ups),
        }


RUN_COLUMNS = (runs.c.id, runs.c.tenant, runs.c.user_id, runs.c.priority, runs.c.tool_calls)


def appending(run: CTE, **thread_changes: ColumnElement[Any]) -> Insert:
    """The statement for an `Append`. It does nothing unless `run` yields a row of `RUN_COLUMNS`."""
    message = select(arg("to_thread"), arg("to_seq", Integer), run.c.id, arg("body")).where(
        arg("body").is_not(None)
    )
    stored = insert(messages).from_select(["thread_id", "seq", "run_id", "body"], message).cte("stored")
    # Results that arrive together queue on this row, so exactly one of them brings `pending` to zero.
    thread = (
        update(threads)
        .where(threads.c.id == arg("to_thread"), run.c.id.is_not(None))
        .values(
            length=func.greatest(threads.c.length, arg("length", Integer)),
            pending=threads.c.pending + arg("pending", Integer),
            **thread_changes,
        )
        .returning(threads.c.id, threads.c.length, threads.c.pending)
        .cte("thread")
    )
    wanted = records("follow_ups", steps, *FollowUp._fields)
    rows = {
        "run_id": run.c.id,
        "thread_id": thread.c.id,
        "seq": func.coalesce(wanted.c.seq, thread.c.length),
        "hop": wanted.c.hop,
        "tenant": run.c.tenant,
        "user_id": run.c.user_id,
        "priority": run.c.priority,
        "kind": wanted.c.kind,
        "input": wanted.c.input,
        "ordinal": run.c.tool_calls - wanted.c.ordinal,
    }
    due = (
        select(*rows.values())
        .select_from(run.join(thread, true()).join(wanted, true()))
        .where(or_(wanted.c.seq.is_not(None), thread.c.pending == 0))
    )
    return insert(steps).from_select(list(rows), due).add_cte(stored).returning(*READY_COLUMNS)


READY_COLUMNS = (steps.c.kind, steps.c.run_id, steps.c.thread_id, steps.c.seq, steps.c.hop)


def ready(rows: list[Any]) -> list[Ready]:
    """Rows of `READY_COLUMNS`, for the broker."""
    return [Ready(row[0], StepId(*row[1:])) for row in rows if row[0]]


@Query
def _append() -> Insert:
    return appending(select(*RUN_COLUMNS).where(runs.c.id == arg("run_id")).cte("run"))


def append(connection: Connection, run_id: str, change: Append) -> list[Ready]:
    """The caller holds the run's row."""
    return ready(_append(connection, run_id=run_id, **change.arguments()))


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
    last_reply = (
        select(messages.c.body)
        .where(messages.c.thread_id == threads.c.id, messages.c.body.startswith('{"role":"assistant"'))
        .order_by(messages.c.seq.desc())
        .limit(1)
        .scalar_subquery()
    )
    return (
        select(
            threads.c.id,
            threads.c.length,
            threads.c.pending,
            threads.c.run_id,
            last_reply.label("last_reply"),
        )
        .join_from(runs, threads, of_run())
        .where(runs.c.id == arg("run_id"))
    )


@Query
def _is_filled() -> Statement:
    return select(messages.c.seq).where(
        messages.c.thread_id == arg("thread_id"), messages.c.seq >= arg("seq", Integer)
    )


def close_turn(connection: Connection, run_id: str, how: str) -> None:
    """Give every open call of a stopped run its one result, so that its session can go on."""
    for thread in _ends(connection, run_id=run_id):
        if thread.pending:
            calls = AssistantMessage.model_validate_json(thread.last_reply).calls
            first = thread.length - len(calls)
            filled = {row.seq for row in _is_filled(connection, thread_id=thread.id, seq=first)}
            for seq, call in enumerate(calls, first):
                if seq not in filled:
                    text = f"The run {how} before this call returned. It may or may not have taken effect."
                    append(
                        connection,
                        run_id,
                        Append(thread.id, seq, ToolResult(call_id=call.id, text=text, problem="stopped")),
                    )
        if thread.run_id is None:
            closing = AssistantMessage(parts=(Text(text=f"(This run {how} before I answered.)"),))
            append(connection, run_id, Append(thread.id, thread.length, closing))
