"""Commands that stop a run, set it going again, or answer what it waits for."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from uptier_workers.cli.options import Budget, ByUser, CallId, RunId, Step, Tier, json_object, open_client
from uptier_workers.cli.output import Json, one_line, say, say_json, say_table

if TYPE_CHECKING:
    from uptier.run import Run


def cancel(run_id: RunId, as_json: Json = False) -> None:
    """Stop a run, with all of its specialists and tools."""
    target = open_client().run(run_id)
    target.cancel()
    _report_status(target, as_json)


def retry(
    run_id: RunId, step: Step = None, tier: Tier = None, budget: Budget = None, as_json: Json = False
) -> None:
    """Go on with a run that failed, ran out of money or was cancelled, or take it back to a step."""
    _report_status(open_client().run(run_id).retry(from_step=step, tier=tier, budget_usd=budget), as_json)


def fork(
    run_id: RunId, step: Step = None, tier: Tier = None, budget: Budget = None, as_json: Json = False
) -> None:
    """Start a new run from one of this run's steps. Those before it are not paid for again."""
    _report_status(open_client().run(run_id).fork(from_step=step, tier=tier, budget_usd=budget), as_json)


def approve(
    run_id: RunId,
    call: CallId = None,
    arguments: Annotated[str | None, Option(metavar="JSON", help="Run it with these instead.")] = None,
    result: Annotated[str | None, Option(help="Do not run it, and record this as its result.")] = None,
    as_json: Json = False,
) -> None:
    """Let a tool call that waits for a person be run."""
    target = open_client().run(run_id)
    edited = None if arguments is None else json_object(arguments, "--arguments")
    target.approve(call, arguments=edited, result=result)
    _report_status(target, as_json)


def reject(
    run_id: RunId,
    call: CallId = None,
    reason: Annotated[str, Option(help="What to tell the agent.")] = "",
    as_json: Json = False,
) -> None:
    """Go on without running a tool call that waits for a person."""
    target = open_client().run(run_id)
    target.reject(call, reason=reason)
    _report_status(target, as_json)


def approvals(
    user: ByUser = None, limit: Annotated[int, Option(help="How many.")] = 20, as_json: Json = False
) -> None:
    """List the tool calls that wait for a person, the oldest first."""
    from pydantic_core import to_json

    found = open_client().approvals(user=user, limit=limit)
    if as_json:
        say_json(found)
        return
    rows = (
        (each.run, each.id, each.reason, each.tool, one_line(to_json(each.arguments).decode(), 80))
        for each in found
    )
    say_table(["RUN", "CALL", "WAITS FOR", "TOOL", "ARGUMENTS"], rows)


def _report_status(target: "Run", as_json: bool) -> None:
    if as_json:
        say_json(target.show())
    else:
        say(f"{target.id} {target.status}")


COMMANDS = (cancel, retry, fork, approvals, approve, reject)
