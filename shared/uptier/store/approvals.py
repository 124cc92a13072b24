"""A person's answer to a tool call that waits: for approval, or because its outcome is unknown."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import Update, select

from uptier.errors import ConflictError, RefusedError
from uptier.shapes import faults
from uptier.store import controls, rulings
from uptier.store import sessions as session_store
from uptier.store.claims import STEP_KEY, is_step
from uptier.store.query import Connection, Query, Statement, arg, as_batch, batch
from uptier.store.tables import steps, threads
from uptier_schemas.base import storable
from uptier_schemas.decisions import Ready, StepId, StepInput
from uptier_schemas.keys import Actor
from uptier_schemas.messages import ToolResult
from uptier_schemas.runs import Action
from uptier_schemas.snapshot import Snapshot

_REJECTIONS = {
    "approval": "A person rejected this call, so it was not run.",
    "outcome_unknown": "The call was interrupted, its outcome is unknown, "
    "and a person chose not to repeat it.",
}


class Ruling(NamedTuple):
    """With only who gives it, the call is run as it stands."""

    by: Actor
    arguments: dict[str, Any] | None = None
    """Run it with these instead."""
    result: str | None = None
    """Do not run it: this is what came of it."""
    reason: str | None = None
    """Do not run it, and tell the agent why."""

    def action(self, is_edited: bool) -> Action:
        if self.reason is not None:
            return "rejected"
        return "answered" if self.result is not None else "edited" if is_edited else "approved"


@Query
def _waiting_calls() -> Statement:
    return (
        select(*STEP_KEY, steps.c.input, steps.c.wait_reason, threads.c.agent)
        .join_from(steps, threads, threads.c.id == steps.c.thread_id)
        .where(steps.c.run_id == arg("run_id"), steps.c.wait_reason.in_(list(_REJECTIONS)))
        .order_by(*STEP_KEY)
    )


@Query
def _answer() -> Update:
    return controls.waking(is_step(batch(*STEP_KEY))).values(started=False, input=arg("input"))


def answer(
    connection: Connection,
    tenant: str,
    run_id: str,
    question_id: str | None,
    ruling: Ruling,
    check: Callable[[Snapshot], None],
) -> list[Ready]:
    """For one call. The others of its run go on waiting."""
    with connection.transaction():
        run = controls.hold(connection, tenant, run_id)
        rows = _waiting_calls(connection, run_id=run_id) if run.status == "waiting" else []
        questions = {str(StepId(*row[:4])): row for row in rows}
        if not questions:
            raise ConflictError(
                f"Run {run_id} has no tool call that waits for a person; its status is {run.status}."
            )
        if question_id is None and len(questions) == 1:
            [question_id] = questions
        if question_id not in questions:
            raise RefusedError(f"Say which call of run {run_id} you mean: {', '.join(questions)}.")
        check(snapshot := session_store.load_snapshot(connection, run.snapshot_id))
        row = questions[question_id]
        given = _next_input(snapshot, row, ruling)
        step, is_edited = StepId(*row[:4]), given.edited and row.wait_reason == "approval"
        _answer(connection, batch=as_batch([step._asdict()]), input=given.model_dump_json())
        arguments = to_json(ruling.arguments).decode() if is_edited else None
        rulings.record(connection, step, ruling.action(is_edited), ruling.by, arguments)
        return controls.go_on(connection, run_id)


def _next_input(snapshot: Snapshot, row: Any, ruling: Ruling) -> StepInput:
    earlier = StepInput.model_validate_json(row.input)
    call = earlier.call
    assert call
    if ruling.reason is not None:
        text = f"{_REJECTIONS[row.wait_reason]} {ruling.reason}".strip()
        verdict = ToolResult(call_id=call.id, text=storable(text), problem="stopped")
        return earlier.model_copy(update={"verdict": verdict})
    if ruling.result is not None:
        return earlier.model_copy(
            update={"verdict": ToolResult(call_id=call.id, text=storable(ruling.result))}
        )
    if ruling.arguments is None or ruling.arguments == call.arguments:
        return earlier.model_copy(update={"approved": True})
    if row.wait_reason != "approval":  # its idempotency key stands for the arguments that it was run with
        raise RefusedError("A call that may have taken effect can be run again only as it was.")
    if fault := faults(snapshot.agents[row.agent].tools[call.name].parameters, ruling.arguments):
        raise RefusedError(f"Those arguments do not suit {call.name}: {fault}.")
    return StepInput(call=call.model_copy(update={"arguments": ruling.arguments}), approved=True, edited=True)
