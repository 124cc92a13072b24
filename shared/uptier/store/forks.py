"""Threads only grow, so going back to a step is a new run and session, on copies of what came before."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import (
    Boolean,
    Insert,
    Integer,
    Numeric,
    Table,
    Update,
    case,
    false,
    func,
    insert,
    select,
    update,
)

from uptier.errors import ConflictError
from uptier.rewinding import Place, Recorded, Rewound, rewind
from uptier.routing.policy import Standing
from uptier.store import controls
from uptier.store import runs as run_store
from uptier.store import sessions as session_store
from uptier.store.packing import read_message
from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.tables import locks, messages, runs, scratch, sessions, steps, texts, threads
from uptier.store.threads import of_run
from uptier_schemas.decisions import StepInput, new_id
from uptier_schemas.snapshot import Snapshot, ToolSpec


class Fork(NamedTuple):
    run_id: str
    """Of the new run."""
    step: str | None
    tier: str | None
    budget_usd: Decimal | None
    takes_over: bool
    """The new session gets the old one's name, so that the conversation goes on from the new run."""


@Query
def _threads() -> Statement:
    found = select(*threads.c[Recorded._fields[:-1]]).join_from(runs, threads, of_run())
    return found.where(runs.c.id == arg("run_id")).order_by(threads.c.parent_seq.nulls_first())


@Query
def _messages() -> Statement:
    found = select(*messages.c["thread_id", "seq", "body"]).select_from(
        runs.join(threads, of_run()).join(messages)
    )
    return found.where(runs.c.id == arg("run_id"), messages.c.run_id == runs.c.id).order_by(messages.c.seq)


@Query
def _executions() -> Statement:
    """They are held, so that no tool starts between this look and its run's cancellation."""
    found = select(*steps.c["thread_id", "seq", "input", "started", "attempt", "wait_reason"])
    own = found.where(steps.c.run_id == arg("run_id"), steps.c.kind == "execute")
    return own.with_for_update(key_share=True)


@Query
def _exists() -> Statement:
    return select(runs.c.id).where(runs.c.id == arg("run_id"))


@Query
def _open_step() -> Statement:
    return select(steps.c.seq).where(steps.c.run_id == arg("run_id"), steps.c.due_at.is_not(None)).limit(1)


def _copying(table: Table, where: Any, *kept: str, **changed: Any) -> Insert:
    rows = select(*(table.c[name] for name in kept), *changed.values()).where(where)
    return insert(table).from_select([*kept, *changed], rows)


@Query
def _copy_session() -> Insert:
    changed = {
        "id": arg("new_session"),
        "name": arg("name"),
        "thread_id": arg("lead"),
        "snapshot_id": arg("snapshot"),
    }
    return _copying(sessions, sessions.c.id == arg("session"), "tenant", "user_id", "local_only", **changed)


@Query
def _give_up_name() -> Update:
    return update(sessions).where(sessions.c.id == arg("session")).values(name=sessions.c.id)


def _belongings(table: Table) -> Query:
    kept = [column.name for column in table.c if column.name != "session_id"]
    return Query(
        lambda: _copying(table, table.c.session_id == arg("session"), *kept, session_id=arg("new_session"))
    )


_BELONGINGS = [_belongings(table) for table in (locks, texts, scratch)]


@Query
def _copy_run() -> Insert:
    job = ("tenant", "user_id", "priority", "task", "attachments", "first_step", "answer_schema")
    return _copying(
        runs,
        runs.c.id == arg("run_id"),
        *job,
        *("max_model_calls", "max_tool_calls", "max_working_seconds"),
        id=arg("new_run"),
        session_id=arg("new_session"),
        blocked=false(),
        webhook=case((arg("takes_over", Boolean), runs.c.webhook)),
        pin=arg("pin", Integer),
        budget_usd=func.coalesce(arg("budget_usd", Numeric), runs.c.budget_usd),
        started_at=func.now(),  # so that admission sends its steps, rather than its task
    )


@Query
def _copy_threads() -> Insert:
    new = records("threads", *threads.c["id", "length", "pending"], old_id=threads.c.id.type)
    return _copying(
        threads,
        threads.c.id == new.c.old_id,
        *("tenant", "user_id", "agent", "parent_seq", "parent_call_id"),
        **new.c["id", "length", "pending"],
        session_id=arg("new_session"),
        run_id=case((threads.c.run_id.is_not(None), arg("new_run"))),
        parent_id=case((threads.c.run_id.is_not(None), arg("lead"))),
    )


@Query
def _copy_messages() -> Insert:
    new = records("threads", *threads.c["id", "length"], old_id=threads.c.id.type, undone=Integer)
    is_kept = (messages.c.seq < new.c.length) & messages.c.seq.is_distinct_from(new.c.undone)
    run_id = case((messages.c.run_id == arg("run_id"), arg("new_run")), else_=messages.c.run_id)
    return _copying(
        messages,
        (messages.c.thread_id == new.c.old_id) & is_kept,
        "seq",
        "body",
        "event_id",
        thread_id=new.c.id,
        run_id=run_id,
    )


@Query
def _queue_steps() -> Insert:
    new = records("steps", *steps.c["thread_id", "seq", "hop", "kind", "input", "ordinal", "started"])
    rows = select(runs.c.id, *runs.c["tenant", "user_id", "priority"], new).join_from(
        runs, new, runs.c.id == arg("new_run")
    )
    return insert(steps).from_select(["run_id", "tenant", "user_id", "priority", *new.c.keys()], rows)


def fork(
    connection: Connection, tenant: str, run_id: str, wish: Fork, mend: Callable[[Snapshot], Snapshot]
) -> None:
    with connection.transaction():
        run = controls.hold(connection, tenant, run_id)
        if _exists(connection, run_id=wish.run_id):  # this is a repeat, its answer being lost
            return
        _check(run, run_id, wish, is_at_work=bool(_open_step(connection, run_id=run_id)))
        snapshot = mend(session_store.load_snapshot(connection, run.snapshot_id))
        pin, standings = controls.standings(connection, run, snapshot, wish.tier)
        executions = {Place(*row[:2]): row for row in _executions(connection, run_id=run_id)}
        rewound = rewind(_recorded(connection, run_id), wish.step, executions)
        new_ids = {each.thread.id: new_id("thr") for each in rewound}
        ids = {
            "run_id": run_id,
            "new_run": wish.run_id,
            "session": run.session_id,
            "new_session": new_id("ses"),
        }
        ids["lead"] = new_ids[rewound[0].thread.id]

        is_named = wish.takes_over and run.name != run.session_id
        if is_named:
            _give_up_name(connection, **ids)
        snapshot_id = session_store.save_snapshot(connection, snapshot)
        _copy_session(
            connection, **ids, name=run.name if is_named else ids["new_session"], snapshot=snapshot_id
        )
        _copy_run(connection, **ids, pin=pin, budget_usd=wish.budget_usd, takes_over=wish.takes_over)
        copies = as_records([_thread_row(each, new_ids) for each in rewound])
        for copy in (*_BELONGINGS, _copy_threads, _copy_messages):
            copy(connection, **ids, threads=copies)
        _queue_steps(
            connection, **ids, steps=as_records(list(_open_steps(rewound, new_ids, standings, executions)))
        )
        if wish.takes_over:
            run_store.end(connection, run_id, run.session_id, "cancelled")


def _check(run: Any, run_id: str, wish: Fork, is_at_work: bool) -> None:
    if run.purpose not in ("work", "eval"):
        raise ConflictError(f"Run {run_id} is part of a {run.purpose} job, and has no steps to go back to.")
    if run.status in ("queued", "running"):
        raise ConflictError(f"Run {run_id} is still {run.status}. Wait for it, or cancel it.")
    if run.status == "waiting" and is_at_work and not wish.takes_over:  # that work would go on in both runs
        raise ConflictError(f"Other steps of run {run_id} are still at work. Fork it once they have stopped.")
    if wish.takes_over and run.has_later:
        raise ConflictError(f"The session of run {run_id} has moved on to a later run. Fork it instead.")


def _recorded(connection: Connection, run_id: str) -> list[Recorded]:
    found = {row.id: Recorded(**row._asdict(), messages={}) for row in _threads(connection, run_id=run_id)}
    for thread_id, seq, body in _messages(connection, run_id=run_id):
        found[thread_id].messages[seq] = read_message(body)
    return list(found.values())


def _thread_row(each: Rewound, new_ids: dict[str, str]) -> dict[str, Any]:
    old_id = each.thread.id
    shape = {"length": each.length, "pending": len(each.pending), "undone": each.undone}
    return {"id": new_ids[old_id], "old_id": old_id, **shape}


def _open_steps(
    rewound: list[Rewound],
    new_ids: dict[str, str],
    standings: dict[str, Standing],
    executions: dict[Place, Any],
) -> Iterator[dict[str, Any]]:
    delegated = {Place(rewound[0].thread.id, each.thread.parent_seq or 0) for each in rewound[1:]}
    for thread, length, undone, pending, is_finished in rewound:
        step = {"thread_id": new_ids[thread.id], "hop": 0, "started": False}
        if not pending and not is_finished:
            yield {**step, "seq": length, "kind": standings[thread.agent].next_step}
        for seq, call in pending.items():
            if (place := Place(thread.id, seq)) not in delegated:
                given, has_started = StepInput(call=call), False
                if seq != undone:
                    tool = standings[thread.agent].snapshot.agents[thread.agent].tools[call.name]
                    given, has_started = _as_it_stood(executions[place], tool)
                execution = {"seq": seq, "kind": "execute", "ordinal": 1, "started": has_started}
                yield {**step, **execution, "input": given.model_dump_json(exclude_none=True)}


def _as_it_stood(execution: Any, tool: ToolSpec) -> tuple[StepInput, bool]:
    """An open call beside the step, with a person's edit or verdict, and whether it may have taken effect.

    An idempotent tool records no start, and is safe to repeat only under the key that the copy does not have.
    """
    given = StepInput.model_validate_json(execution.input).model_copy(update={"approved": False})
    was_tried = execution.attempt > 0 and execution.wait_reason != "approval"
    return given, execution.started or (was_tried and tool.repeatable and not tool.read_only)
