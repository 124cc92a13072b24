"""Commands that submit runs and report on them."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from uptier_workers.cli.options import (
    Budget,
    ByUser,
    Files,
    Key,
    LocalOnly,
    Priority,
    RunId,
    Schema,
    Session,
    Since,
    Team,
    Tier,
    User,
    Webhook,
    job_options,
    open_client,
    shape,
    task_text,
)
from uptier_workers.cli.output import Json, one_line, say, say_json, say_table, tell, usd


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
    options = job_options(files, session, user, team, tier, local_only, priority, budget) | shape(schema)
    follow(client, client.submit(task_text(task), key=key, **options), as_json)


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
    webhook: Webhook = None,
    as_json: Json = False,
) -> None:
    """Submit a task, or a file of them, and return at once."""
    from uptier.intake import jobs_from_file

    options = job_options(files, session, user, team, tier, local_only, priority, budget) | shape(schema)
    options["webhook"] = webhook
    if task is not None and jobs_file is None:
        say_json(open_client().submit(task_text(task), key=key, **options).show())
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
    review: Annotated[
        str | None, Option(metavar="ID", help="This review's runs, one for each document.")
    ] = None,
    limit: Annotated[int, Option(help="How many.")] = 20,
    as_json: Json = False,
) -> None:
    """List the latest runs."""
    found = open_client().runs(status=status, user=user, review=review, limit=limit)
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


COMMANDS = (run, submit, show, runs, wait, costs, budget)
