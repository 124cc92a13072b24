"""Commands for runs that start later."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Argument, Option

from uptier_workers.cli import options
from uptier_workers.cli.options import open_client
from uptier_workers.cli.output import Json, one_line, say, say_json, say_table, tell

if TYPE_CHECKING:
    from uptier_schemas.schedules import Schedule

Which = Annotated[str, Argument(metavar="SCHEDULE", help="Its name or id.")]


def add(
    task: str,
    at: Annotated[str | None, Option(metavar="TIME", help='Once, as in "2030-03-04 09:00".')] = None,
    delay: Annotated[str | None, Option("--in", metavar="DELAY", help="Once, as in 2h or 1d12h.")] = None,
    cron: Annotated[str | None, Option(help='Again and again, as in "0 9 * * MON-FRI".')] = None,
    time_zone: Annotated[str | None, Option(help="As in Asia/Seoul.", show_default="your own")] = None,
    name: Annotated[str | None, Option(help="What to call it.", show_default="its id")] = None,
    files: options.Files = None,
    session: options.Session = None,
    user: options.User = None,
    team: options.Team = None,
    tier: options.Tier = None,
    local_only: options.LocalOnly = False,
    priority: options.Priority = 0,
    budget: options.Budget = None,
    schema: options.Schema = None,
    webhook: options.Webhook = None,
    as_json: Json = False,
) -> None:
    """Submit a task later. Its files and the config are taken as they are now."""
    job = options.job_options(files, session, user, team, tier, local_only, priority, budget)
    added = open_client().schedules.add(
        options.task_text(task),
        at=at,
        delay=delay,
        cron=cron,
        time_zone=time_zone,
        name=name,
        webhook=webhook,
        **job | options.shape(schema),
    )
    _report(added, as_json)


def list_(user: options.ByUser = None, as_json: Json = False) -> None:
    """List the schedules, the next to fire first."""
    found = open_client().schedules.list(user=user)
    if as_json:
        say_json(found)
    elif found:
        say_table(["SCHEDULE", "STATUS", "CRON", "NEXT", "TIME ZONE", "LAST RUN", "TASK"], map(_row, found))
        for each in found:
            if each.problem:
                say(
                    f"{one_line(each.name, 200)}, {_local(each, each.last_at)}: {one_line(each.problem, 500)}"
                )
    else:
        tell("No schedules.")
    if any(each.overdue for each in found):
        tell("Some are overdue: beat or the workers are down. `uptier up` starts the local stack.")


def pause(schedule: Which, as_json: Json = False) -> None:
    """Keep a schedule from firing."""
    _report(open_client().schedules.pause(schedule), as_json)


def resume(schedule: Which, as_json: Json = False) -> None:
    """Let a schedule fire again. A cron does not make up for its pause."""
    _report(open_client().schedules.resume(schedule), as_json)


def remove(schedule: Which, as_json: Json = False) -> None:
    """Delete a schedule. The runs that it has started go on."""
    removed = open_client().schedules.remove(schedule)
    if as_json:
        say_json(removed)
    else:
        say(f"{removed.name} removed")


def _local(schedule: "Schedule", moment: datetime | None) -> str:
    return f"{moment.astimezone(ZoneInfo(schedule.time_zone)):%a %Y-%m-%d %H:%M:%S}" if moment else "-"


def _row(schedule: "Schedule") -> list[str]:
    return [
        one_line(schedule.name, 200),
        "overdue" if schedule.overdue else schedule.status,
        schedule.cron or "once",
        _local(schedule, schedule.next_at),
        schedule.time_zone,
        f"{schedule.last_run} {schedule.last_run_status or 'deleted'}" if schedule.last_run else "-",
        one_line(schedule.task, 60),
    ]


def _report(schedule: "Schedule", as_json: bool) -> None:
    if as_json:
        say_json(schedule)
    elif schedule.next_at:
        say(f"{schedule.name} fires next on {_local(schedule, schedule.next_at)}, {schedule.time_zone}")
    else:
        say(f"{schedule.name} {schedule.status}")


COMMANDS = (add, list_, pause, resume, remove)
