"""The `execute` step: run one tool call, at most once unless it is safe to repeat."""

import time

from pydantic_core import to_json

from uptier.errors import InvalidArgumentsError, ToolError
from uptier.loop import endings
from uptier.loop.leases import Lease
from uptier.loop.situation import Situation
from uptier.project import what_differs
from uptier.store import claims, sessions, texts
from uptier.store import scratch as notes
from uptier.store.commits import Work
from uptier.store.database import Database
from uptier.tools import scratch, stored
from uptier.tools.definition import ToolContext, ToolInterruptedError
from uptier.tools.processes import DrainingError, ToolProcess, ToolProcesses
from uptier_schemas.base import storable
from uptier_schemas.decisions import Deliver, Fail, Outcome, Retry, Wait
from uptier_schemas.messages import Problem, ToolCall, ToolResult
from uptier_schemas.snapshot import Project, ToolSpec

_ATTEMPTS_AFTER_AN_INTERRUPTION = 3
_IN_WORKER = stored.TOOLS | scratch.TOOLS


class Executor:
    def __init__(self, database: Database, processes: ToolProcesses, project: Project) -> None:
        self._project = project
        self._database = database
        self._processes = processes

    def execute(self, situation: Situation, lease: Lease) -> Work:
        claim = situation.claim
        call = claim.input.call
        assert call and claim.ordinal
        if verdict := claim.input.verdict:
            return Work(_deliver(situation, call, verdict.text, verdict.problem))
        if claim.started:
            return Work(_outcome_unknown(call, "its worker was lost"))
        if claim.ordinal > claim.max_tool_calls:
            return _not_run(situation, call, endings.cap_notice("tool_calls"))
        if claim.working_seconds >= claim.max_working_seconds:
            return _not_run(situation, call, endings.cap_notice("working_seconds"))
        if asking := _for_approval(situation, situation.agent.tools[call.name]):
            return asking
        if call.name in _IN_WORKER:
            return Work(self._run_in_worker(situation, call))
        if difference := what_differs(situation.snapshot.project, self._project):
            return Work(
                Fail(
                    "config_changed",
                    f"{difference} A retry goes on with the config of the folder it is run in.",
                )
            )
        lease.allow(float("inf"))  # the wait for a free process is not the tool's time
        try:
            with self._processes.borrow() as process:
                return self._run(situation, call, lease, process)
        except DrainingError as error:
            return Work(Retry(0, str(error), excused=True, at_once=True))

    def _run_in_worker(self, situation: Situation, call: ToolCall) -> Deliver:
        tool = _IN_WORKER[call.name]
        context = self._shelf(situation) if call.name in stored.TOOLS else self._pad(situation)
        try:
            return _deliver(situation, call, tool(**tool.bind(to_json(call.arguments), context)), None)
        except ToolError as error:
            problem: Problem = "invalid" if isinstance(error, InvalidArgumentsError) else "failed"
            return _deliver(situation, call, storable(str(error)), problem)

    def _shelf(self, situation: Situation) -> stored.Shelf:
        run, session_id = self._database.run, situation.claim.session_id
        return stored.Shelf(
            sizes=lambda kind: run(texts.sizes, session_id, kind),
            excerpt=lambda kind, name, start, stop: run(texts.read, session_id, kind, name, start, stop),
            page_chars=situation.snapshot.page_chars,
        )

    def _pad(self, situation: Situation) -> scratch.Pad:
        run, session_id = self._database.run, situation.claim.session_id
        ttl_seconds = 3600 * situation.snapshot.short_term.scratch_hours
        return scratch.Pad(
            names=lambda: run(notes.names, session_id),
            read=lambda name: run(notes.read, session_id, name),
            write=lambda name, text: run(notes.write, session_id, name, text, ttl_seconds),
        )

    def _run(self, situation: Situation, call: ToolCall, lease: Lease, process: ToolProcess) -> Work:
        claim, spec = situation.claim, process.stricter(situation.agent.tools[call.name])
        if asking := _for_approval(situation, spec):
            return asking
        lease.allow(spec.timeout_seconds)
        if spec.local_only and not claim.local_only:
            # Its result will reach this agent and the lead. Their locks cannot fall to get to a local tier.
            readers = (claim.agent, situation.snapshot.lead)
            if not all(situation.standing_of(agent).can_stay_local for agent in readers):
                return _not_run(
                    situation, call, "It is local_only, and this session is bound to a hosted tier."
                )
            self._database.run(sessions.mark_local_only, claim.session_id)
        if not spec.read_only:
            self._database.run(claims.record_start, claim, spec.repeatable)
        lease.check()
        key = f"{claim.id.thread_id}-{claim.id.seq}"
        context, began = ToolContext(key, claim.id.run_id, claim.tenant, claim.user), time.monotonic()
        try:
            text, problem = process.call(
                call, context, situation.snapshot.databases, spec.timeout_seconds, lambda: lease.lost
            )
        except ToolInterruptedError as error:
            return Work(_after_interruption(situation, call, spec, error), seconds=time.monotonic() - began)
        return Work(_deliver(situation, call, text, problem), seconds=time.monotonic() - began)


def _for_approval(situation: Situation, spec: ToolSpec) -> Work | None:
    claim = situation.claim
    if spec.needs_approval and not claim.input.approved:
        return Work(Wait("approval", f"The {claim.agent} asks to call {spec.name}."))
    return None


def _after_interruption(
    situation: Situation, call: ToolCall, spec: ToolSpec, error: ToolInterruptedError
) -> Outcome:
    may_try_again = spec.repeatable and situation.claim.attempt < _ATTEMPTS_AFTER_AN_INTERRUPTION
    if may_try_again and not (spec.read_only and error.timed_out):
        return Retry(0, f"{call.name} was interrupted: {error}.")
    if spec.read_only:
        return _deliver(situation, call, f"{call.name} gave no result: {error}.", "failed")
    # Told of an error, the model would call again, and that call would have another idempotency key.
    return _outcome_unknown(call, str(error))


def _not_run(situation: Situation, call: ToolCall, why: str) -> Work:
    return Work(_deliver(situation, call, f"Not run. {why}", "stopped"))


def _outcome_unknown(call: ToolCall, why: str) -> Wait:
    return Wait("outcome_unknown", f"{call.name} started, but {why}. It may or may not have taken effect.")


def _deliver(situation: Situation, call: ToolCall, text: str, problem: Problem | None) -> Deliver:
    step, page_chars, whole = situation.claim.id, situation.snapshot.page_chars, None
    if situation.claim.input.edited:
        text = f"(A person changed the arguments to {to_json(call.arguments).decode()}.)\n{text}"
    if len(text) > page_chars and call.name not in stored.TOOLS:
        name = f"r{step.seq}-{step.thread_id[-8:]}"
        whole = (name, text)
        text = stored.page("result", name, text[:page_chars], 0, len(text))
    result = ToolResult(call_id=call.id, text=text if text.strip() else "(empty)", problem=problem)
    return Deliver(result, situation.standing.next_step, whole)
