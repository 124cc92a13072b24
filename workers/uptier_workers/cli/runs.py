"""Commands that submit runs, report on them and steer them."""

import getpass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from uptier_workers.cli.output import Json, one_line, say, say_json, say_table, tell, usd

if TYPE_CHECKING:
    from uptier.client import Client
    from uptier.run import Run

RunId = Annotated[str, Argument(metavar="RUN")]
CallId = Annotated[str | None, Argument(help="Which call, if several wait. `uptier show` lists them.")]
Files = Annotated[list[Path] | None, Option("--file", "-f", help="Attach a document. May be repeated.")]
Session = Annotated[str | None, Option(help="Carry on the session of this name, or begin it.")]
User = Annotated[str | None, Option(help="Whose run it is.", show_default="your login name")]
ByUser = Annotated[str | None, Option(help="Only this user's.")]
Since = Annotated[datetime | None, Option(metavar="DATE", help="Only from this local date or time on.")]
Team = Annotated[str | None, Option(help="A team from the config.")]
Key = Annotated[str | None, Option(help="Submitting the same key again returns the same run.")]
Tier = Annotated[str | None, Option(help="Pin every call to this tier.")]
LocalOnly = Annotated[bool, Option("--local-only", help="Use only local tiers, for the rest of the session.")]
Priority = Annotated[int, Option(help="Higher is admitted sooner.")]
Budget = Annotated[str | None, Option(metavar="USD", help="The most that the run may spend.")]
Schema = Annotated[Path | None, Option(metavar="FILE", help="A JSON schema that the answer must match.")]
Step = Annotated[
    str | None, Option("--from", metavar="STEP", help="Take this step again. `uptier show` names them.")
]


def open_client() -> "Client":
    from uptier.client import Client
    from uptier_workers.stack import ensure

    return Client(start_stack=ensure)


def run(
    task: str,
    files: Files = None,
    session: Session = None,
    user: User = None,
    team: Team = None,
    key: Key = None,
    tier: Tier = None,
    local_only: LocalOnly = False,
    priority: Priority = 10,
    budget: Budget = None,
    schema: Schema = None,
    as_json: Json = False,
) -> None:
    """Submit a task and follow it to its answer."""
    from uptier_workers.cli.follow import follow

    client = open_client()
    options = _job_options(files, session, user, team, tier, local_only, priority, budget) | _shape(schema)
    follow(client, client.submit(_task_text(task), key=key, **options), as_json)


def submit(
    task: Annotated[str | None, Argument()] = None,
    jobs_file: Annotated[
        Path | None, Option("--from", help="A JSONL file of jobs. The other options are their defaults.")
    ] = None,
    files: Files = None,
    session: Session = None,
    user: User = None,
    team: Team = None,
    key: Key = None,
    tier: Tier = None,
    local_only: LocalOnly = False,
    priority: Priority = 0,
    budget: Budget = None,
    schema: Schema = None,
    as_json: Json = False,
) -> None:
    """Submit a task, or a file of them, and return at once."""
    from uptier.intake import jobs_from_file

    options = _job_options(files, session, user, team, tier, local_only, priority, budget) | _shape(schema)
    if task is not None and jobs_file is None:
        say_json(open_client().submit(_task_text(task), key=key, **options).show())
    elif task is None and jobs_file is not None:
        jobs = jobs_from_file(Path("/dev/stdin") if str(jobs_file) == "-" else jobs_file, options, key)
        submitted = open_client().submit_many(jobs)
        if as_json:
            say_json([{"id": each.id, "key": job.key} for each, job in zip(submitted, jobs, strict=True)])
        else:
            say("\n".join(each.id for each in submitted))
    else:
        raise BadParameter("Give either a task or --from FILE.")


def show(run_id: RunId, as_json: Json = False) -> None:
    """Show a run: its agents, tools, tiers, cost and answer."""
    report = open_client().run(run_id).show()
    if as_json:
        say_json(report)
        return
    from rich.console import Console

    from uptier_workers.cli.follow import draw, remarks

    say(f"Task: {one_line(report.task, 500)}\nSession: {report.session}")
    draw(Console(), report, with_steps=True)
    say("\n".join(filter(None, [report.answer, *remarks(report)])))


def runs(
    status: Annotated[
        Literal["queued", "running", "waiting", "succeeded", "failed", "cancelled"] | None,
        Option(help="Only these."),
    ] = None,
    user: ByUser = None,
    limit: Annotated[int, Option(help="How many.")] = 20,
    as_json: Json = False,
) -> None:
    """List the latest runs."""
    found = open_client().runs(status=status, user=user, limit=limit)
    if as_json:
        say_json(found)
        return
    rows = (
        (
            each.id,
            each.status,
            f"{each.created_at.astimezone():%Y-%m-%d %H:%M}",
            usd(each.cost_usd),
            one_line(each.task, 60),
        )
        for each in found
    )
    say_table(["RUN", "STATUS", "SUBMITTED", "COST", "TASK"], rows)


def wait(
    run_id: RunId,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="Give up waiting after this long.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Follow a run to its answer."""
    from uptier_workers.cli.follow import follow

    client = open_client()
    follow(client, client.run(run_id), as_json, timeout)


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
    edited = None if arguments is None else _json_object(arguments, "--arguments")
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


def budget(
    amount: Annotated[str | None, Argument(metavar="USD", help="The limit from now until midnight.")] = None,
    as_json: Json = False,
) -> None:
    """Show the tenant's budget for today, or change it."""
    today = open_client().budget(amount)
    if as_json:
        say_json(today)
    else:
        say(f"{usd(today.cost_usd)} of {usd(today.budget_usd)} since midnight, {today.time_zone}.")


def costs(user: ByUser = None, since: Since = None, as_json: Json = False) -> None:
    """Sum up the ledger by tier and cache class, and estimate the saving."""
    found = open_client().costs(user=user, since=since)
    if as_json:
        say_json(found)
        return
    rows = []
    for line in found.by_model:
        written = line.cache_write_5m_tokens + line.cache_write_1h_tokens
        tokens = (line.input_tokens, line.cache_read_tokens, written, line.output_tokens)
        amounts = (line.input_usd, line.cache_read_usd, line.cache_write_usd, line.output_usd)
        parts = (f"{usd(amount)} ({count:,})" for amount, count in zip(amounts, tokens, strict=True))
        rows.append([line.tier, line.model, f"{line.calls:,}", *parts, usd(line.cost_usd)])
    headings = ["TIER", "MODEL", "CALLS", "UNCACHED (TOKENS)", "CACHE READ", "CACHE WRITE", "OUTPUT", "COST"]
    say_table(headings, [*rows, ["Total", *[""] * 6, usd(found.cost_usd)]])
    if found.baseline_usd:
        share = abs(found.saving_usd) / found.baseline_usd
        difference = (
            f"{usd(abs(found.saving_usd))} ({share:.1%}) {'saved' if found.saving_usd >= 0 else 'more spent'}"
        )
        say(f"On the top tier throughout, with caching: about {usd(found.baseline_usd)}, so {difference}.")
    if estimated := sum(line.estimated_usd for line in found.by_model):
        tell(f"{usd(estimated)} of the total is an upper bound, for calls under way or interrupted.")


def _task_text(task: str) -> str:
    from uptier.files import read_text

    return read_text(Path("/dev/stdin")) if task == "-" else task


def _job_options(
    files: list[Path] | None,
    session: str | None,
    user: str | None,
    team: str | None,
    tier: str | None,
    local_only: bool,
    priority: int,
    budget: str | None,
) -> dict[str, Any]:
    who = {"files": files or [], "session": session, "user": user or login_name(), "team": team}
    return {**who, "tier": tier, "local_only": local_only, "priority": priority, "budget_usd": budget}


def _shape(schema: Path | None) -> dict[str, Any]:
    from uptier.files import read_text

    return {"answer_schema": _json_object(read_text(schema), str(schema))} if schema else {}


def _json_object(text: str, source: str) -> dict[str, Any]:
    from pydantic_core import from_json

    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise BadParameter(f"{source} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise BadParameter(f"{source} must be a JSON object.")
    return value


def login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None


def _report_status(target: "Run", as_json: bool) -> None:
    if as_json:
        say_json(target.show())
    else:
        say(f"{target.id} {target.status}")


COMMANDS = (run, submit, show, runs, wait, cancel, retry, fork, approve, reject, costs, budget)
