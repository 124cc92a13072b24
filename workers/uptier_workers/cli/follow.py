"""Follow a run to its end, and say how it ended."""

import json
import time
from contextlib import suppress

import typer
from rich.console import Console
from rich.live import Live

from uptier.client import Client
from uptier.run import Run
from uptier_schemas.runs import RunReport
from uptier_workers.cli.output import say, say_json, tell
from uptier_workers.cli.tree import Drawing

EXIT_CODES = {"succeeded": 0, "failed": 1, "cancelled": 1, "waiting": 3, "queued": 4, "running": 4}
_FRAME_SECONDS = 0.25
_LIVE_ENTRIES = 8
_FINAL_ENTRIES = 30


def follow(client: Client, run: Run, as_json: bool, timeout_seconds: float | None = None) -> None:
    console = Console(stderr=True)
    try:
        report = _watch(client, run, console, timeout_seconds)
    except KeyboardInterrupt:
        tell(
            f"\nThe run goes on. `uptier wait {run.id}` returns to it, and `uptier cancel {run.id}` stops it."
        )
        raise typer.Exit(130) from None
    draw(console, report, _FINAL_ENTRIES)
    if as_json:
        say_json(report)
    elif report.answer:
        say(report.answer)
    for line in remarks(report):
        tell(line)
    raise typer.Exit(EXIT_CODES[report.status])


def draw(console: Console, report: RunReport, latest: int | None = None, with_steps: bool = False) -> None:
    if not console.is_terminal:
        console.width = 120
    console.print(Drawing(report, latest, with_steps).tree())


def _watch(client: Client, run: Run, console: Console, timeout_seconds: float | None) -> RunReport:
    began = checked = time.monotonic()
    frame_seconds, warned = _FRAME_SECONDS, False
    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        while True:
            with suppress(TimeoutError):
                return run.wait(frame_seconds)
            now = time.monotonic()
            if timeout_seconds is not None and now - began > timeout_seconds:
                return run.show()
            if console.is_terminal:
                live.update(Drawing(run.show(), _LIVE_ENTRIES).tree(), refresh=True)
                # A long run is dear to read, so it is drawn less often.
                frame_seconds = max(_FRAME_SECONDS, 10 * (time.monotonic() - now))
            if not warned and now - checked > client.config.workers.lease_seconds:
                checked, warned = now, warn_of_idle_queues(client)


def warn_of_idle_queues(client: Client) -> bool:
    idle = [queue.name for queue in client.health().queues if not queue.consuming and not queue.running]
    if idle:
        tell(f"Nothing consumes {', '.join(idle)}. Are `uptier worker` and `uptier beat` running?")
    return bool(idle)


def remarks(report: RunReport) -> list[str]:
    """What a person should know about a run beyond its answer, and what they can do next."""
    lines = []
    if report.error:
        lines += [
            f"The run failed: {report.error.message}",
            f"`uptier retry {report.id}` goes on from there.",
        ]
    if report.status == "cancelled":
        lines.append("The run was cancelled.")
    if report.status in ("queued", "running"):
        lines.append(f"The run is still {report.status}.")
    if report.cut_short:
        lines.append(f"The answer was cut short by the cap on {report.cut_short.replace('_', ' ')}.")
    if report.recall.unavailable:
        lines.append(f"The run went on without searching memory. {report.recall.unavailable}")
    if report.wanted_higher:
        lines.append("A higher tier was called for, but this session is local_only.")
    for question in report.waiting_for:
        lines.append(f"The run waits. {question.message}")
        target = f"{report.id} {question.id}"
        arguments = f"  arguments: {json.dumps(question.arguments, ensure_ascii=False)}"
        if question.reason == "budget":
            lines.append(f"  uptier retry {report.id} --budget USD")
        elif question.reason == "daily_budget":
            lines.append("  It goes on at midnight, or after: uptier budget USD")
        elif question.reason == "approval":
            lines += [
                arguments,
                f"  uptier approve {target}                    run it",
                f"  uptier approve {target} --arguments JSON   run it with these",
                f"  uptier reject {target} --reason TEXT       go on without it",
            ]
        elif question.reason == "outcome_unknown":
            lines += [
                arguments,
                f"  uptier approve {target}                 run it again",
                f"  uptier approve {target} --result TEXT   it did take effect",
                f"  uptier reject {target}                  go on without it",
            ]
    return lines
