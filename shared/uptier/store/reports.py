"""Read what happened: runs, their threads, and the ledger."""

import re
from collections import defaultdict
from typing import Any

from sqlalchemy import Integer, Select, func, select

from uptier.errors import ConflictError, NotFoundError
from uptier.store import rulings, texts
from uptier.store.claims import STEP_KEY
from uptier.store.controls import not_found
from uptier.store.packing import read_message
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import calls, messages, runs, sessions, steps, threads
from uptier.store.threads import of_run
from uptier_schemas.decisions import StepInput
from uptier_schemas.memory import Recall
from uptier_schemas.messages import AssistantMessage, Message, ToolResult, UserMessage
from uptier_schemas.runs import (
    Draft,
    Failure,
    ModelCall,
    Ruled,
    RunReport,
    Status,
    Thread,
    ToolUse,
    step_name,
)

_PREVIEW_CHARS = 500
_SHELVED = re.compile(
    r'\n\[Characters 0 to \d+ of \d+\. For more, call read_result with name="([\w-]+)".*\]\Z'
)


def summaries() -> Select[*tuple[Any, ...]]:
    return (
        select(
            *runs.c[
                "id", "status", "task", "answer", "cost_usd", "budget_usd", "cut_short", "error_code", "error"
            ],
            *runs.c["key", "priority", "wanted_higher", "created_at", "finished_at"],
            func.nullif(runs.c.user_id, "").label("user"),
            sessions.c.name.label("session"),
            sessions.c.local_only,
        )
        .join_from(runs, sessions)
        .where(runs.c.tenant == arg("tenant"))
    )


def summary_fields(row: Any) -> dict[str, Any]:
    fields: dict[str, Any] = row._asdict()
    code, message = fields.pop("error_code"), fields.pop("error")
    return {**fields, "error": code and Failure(code=code, message=message)}


@Query
def _status() -> Statement:
    return select(runs.c.status).where(runs.c.id == arg("id"), runs.c.tenant == arg("tenant"))


def status(connection: Connection, tenant: str, run_id: str) -> Status:
    rows = _status(connection, tenant=tenant, id=run_id)
    if not rows:
        raise not_found(run_id)
    found: Status = rows[0].status
    return found


@Query
def _user() -> Statement:
    return select(runs.c.user_id).where(runs.c.id == arg("id"), runs.c.tenant == arg("tenant"))


def check_owner(connection: Connection, tenant: str, user: str, run_id: str) -> None:
    """Another user's run is no more there than one that never was."""
    if [(user,)] != _user(connection, tenant=tenant, id=run_id):
        raise not_found(run_id)


@Query
def _summary() -> Statement:
    return summaries().where(runs.c.id == arg("run_id"))


@Query
def _calls() -> Statement:
    named = [name for name in ModelCall.model_fields if name not in ("thread", "step")]
    return (
        select(calls.c.thread_id.label("thread"), *(calls.c[name] for name in named))
        .where(calls.c.run_id == arg("run_id"))
        .order_by(calls.c.started_at)
    )


@Query
def _threads() -> Statement:
    return (
        select(*threads.c["id", "agent", "parent_id", "parent_seq", "session_id", "length"])
        .join_from(runs, threads, of_run())
        .where(runs.c.id == arg("run_id"))
        .order_by(threads.c.parent_seq.nulls_first())
    )


@Query
def _messages() -> Statement:
    return (
        select(messages.c.thread_id, messages.c.seq, messages.c.body)
        .select_from(runs.join(threads, of_run()).join(messages))
        .where(runs.c.id == arg("run_id"), messages.c.run_id == runs.c.id)
        .order_by(messages.c.seq)
    )


@Query
def _notable_steps() -> Statement:
    has_draft = (steps.c.state == "done") & steps.c.input.is_not(None)
    has_note = steps.c.state.in_(["queued", "running", "waiting"]) & steps.c.note.is_not(None)
    return (
        select(*STEP_KEY, *steps.c["state", "input", "wait_reason", "note"])
        .where(steps.c.run_id == arg("run_id"), has_draft | has_note)
        .order_by(*STEP_KEY)
    )


def report(connection: Connection, tenant: str, run_id: str) -> RunReport:
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        summary = _summary(connection, tenant=tenant, run_id=run_id)
        if not summary:
            raise not_found(run_id)
        call_rows, thread_rows, message_rows, step_rows = (
            query(connection, run_id=run_id) for query in (_calls, _threads, _messages, _notable_steps)
        )
        ruled = rulings.of_run(connection, run_id)
        files = texts.sizes(connection, thread_rows[0].session_id, "file")
    by_place = {(row.thread_id, row.seq): read_message(row.body) for row in message_rows}
    leads = (message for (thread_id, _), message in by_place.items() if thread_id == thread_rows[0].id)
    recalls = [each.recall for each in leads if isinstance(each, UserMessage) and each.recall]
    return RunReport(
        **summary_fields(summary[0]),
        calls=[ModelCall(**row._asdict(), step=step_name(row.thread, row.seq)) for row in call_rows],
        threads=_thread_reports(thread_rows, by_place, step_rows, ruled),
        recall=recalls[-1] if recalls else Recall(),
        files=sorted(files),
        waiting_for=[
            rulings.question(row) for row in step_rows if summary[0].status == "waiting" and row.wait_reason
        ],
    )


def _thread_reports(
    thread_rows: list[Any],
    by_place: dict[tuple[str, int], Message],
    step_rows: list[Any],
    ruled: dict[tuple[str, int], list[Ruled]],
) -> list[Thread]:
    children = {(row.parent_id, row.parent_seq): row.id for row in thread_rows}
    uses, drafts, compactions = defaultdict(list), defaultdict(list), defaultdict(list)
    for (thread_id, first), message in by_place.items():
        if isinstance(message, UserMessage) and message.segment:
            compactions[thread_id].append(first)
        for seq, call in enumerate(message.calls if isinstance(message, AssistantMessage) else (), first + 1):
            result = by_place.get((thread_id, seq))
            assert result is None or isinstance(result, ToolResult)
            use = ToolUse(
                seq=seq,
                step=step_name(thread_id, seq),
                tool=call.name,
                arguments=call.arguments,
                result=result.text[:_PREVIEW_CHARS] if result else None,
                has_more=result is not None and len(result.text) > _PREVIEW_CHARS,
                problem=result.problem if result else None,
                thread=children.get((thread_id, seq)),
                rulings=ruled.get((thread_id, seq), []),
            )
            uses[thread_id].append(use)
    for row in step_rows:
        if row.state == "done" and (given := StepInput.model_validate_json(row.input)).rejected:
            drafts[row.thread_id].append(Draft(parts=given.rejected.parts, seq=row.seq, reason=given.reason))
    retrying = {row.thread_id: row.note for row in step_rows if row.state in ("queued", "running")}
    return [
        Thread(
            id=id_,
            agent=agent,
            tool_calls=uses[id_],
            rejected_drafts=drafts[id_],
            compactions=compactions[id_],
            retrying=retrying.get(id_),
        )
        for id_, agent, *_ in thread_rows
    ]


@Query
def _message() -> Statement:
    return select(messages.c.run_id, messages.c.body).where(
        messages.c.thread_id == arg("thread_id"), messages.c.seq == arg("seq", Integer)
    )


def output(connection: Connection, tenant: str, run_id: str, step: str) -> str:
    """All of a tool's result, even if the agent was shown only its first page."""
    status(connection, tenant, run_id)  # which refuses another tenant's run
    seq = int(digits[0]) if (digits := re.search(r"[0-9]{1,9}\Z", step)) else 0
    for thread in _threads(connection, run_id=run_id):
        if step_name(thread.id, seq) != step or seq >= thread.length:
            continue
        if not (rows := _message(connection, thread_id=thread.id, seq=seq)):
            raise ConflictError(f"The call of step {step} has not returned yet.")
        if rows[0].run_id == run_id and isinstance(result := read_message(rows[0].body), ToolResult):
            return _whole(connection, thread.session_id, result.text)
    raise NotFoundError(f"Run {run_id} has no result at step {step!r}.")


def _whole(connection: Connection, session_id: str, shown: str) -> str:
    """The page's last line names the rest, in a fork too. A tool may only have quoted such a line."""
    if not (shelved := _SHELVED.match(shown, max(shown.rfind("\n"), 0))):
        return shown
    name = shelved[1]
    size = texts.sizes(connection, session_id, "result").get(name, 0)
    whole = texts.read(connection, session_id, "result", name, 0, size)
    return whole if whole and whole.startswith(shown[: shelved.start()]) else shown
