"""Follow a review with a bar, and say how it ended."""

import time
from datetime import timedelta
from typing import Self

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from uptier.client import Client
from uptier.review.controls import Review
from uptier.review.export.wording import quoted, signature
from uptier_schemas.reviews import Cell, ReviewProgress, ReviewReport
from uptier_workers.cli.follow import EXIT_CODES, warn_of_idle_queues
from uptier_workers.cli.output import one_line, say, say_json, tell, usd

_LINE_EVERY_SECONDS = 30  # where there is no terminal to draw on
_WIDTH = 200
_ADVICE = {
    "budget": "Run the same `uptier review` command with a larger --budget: nothing is paid for twice.",
    "daily_budget": "It goes on by itself at midnight, or once `uptier budget USD` raises the day's limit.",
    "files": "If the `uptier review` command that reads them has ended, run it again.",
}


class Bar:
    def __init__(self, client: Client, out: str | None) -> None:
        self._client, self._out = client, out
        self._console = Console(stderr=True)
        columns = (BarColumn(), TextColumn("{task.description}", markup=False))
        self._bar = Progress(
            *columns, console=self._console, transient=True, disable=not self._console.is_terminal
        )
        self._task = self._bar.add_task("")
        self._review: Review | None = None
        self._first: tuple[float, ReviewProgress] | None = None
        self._is_reading = True
        self._next_look = 0.0
        self._next_line = time.monotonic() + _LINE_EVERY_SECONDS
        self._next_check = time.monotonic() + client.config.workers.lease_seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._bar.stop()
        if kind is KeyboardInterrupt and self._review:
            if self._out:
                present(self._review, self._out, as_json=False)
            what = "The files that were read go on" if self._is_reading else "The review goes on"
            tell(
                f"{what}. Run the same command again to return to it: nothing is paid for twice. "
                f"`uptier reviews cancel {self._review.id}` stops it."
            )
            raise typer.Exit(130)

    def reading(self, review: Review) -> None:
        self._review, began = review, time.monotonic()
        if began > self._next_look:
            self._draw(review.progress())
            self._next_look = began + 20 * (time.monotonic() - began)

    def follow(self, review: Review) -> None:
        self._review, self._is_reading = review, False
        review.wait(on_progress=self._draw)

    def _draw(self, progress: ReviewProgress) -> None:
        now = time.monotonic()
        words = [f"{progress.documents_done:,} of {progress.documents:,} documents", usd(progress.cost_usd)]
        if self._is_reading:
            words.append(f"{progress.documents_read:,} read")
        elif progress.message:
            words.append(progress.message)
        self._first = began, first = self._first or (now, progress)
        if (done := progress.documents_done - first.documents_done) > 0 and not progress.message:
            left = (progress.documents - progress.documents_done) / done
            words.append(f"about {timedelta(seconds=round(left * (now - began)))} left")
        line = " · ".join(words)
        self._bar.update(
            self._task, description=line, total=progress.documents, completed=progress.documents_done
        )
        self._bar.start()
        if now > self._next_line and not self._console.is_terminal:
            self._next_line = now + _LINE_EVERY_SECONDS
            tell(line)
        if now > self._next_check:
            has_warned = warn_of_idle_queues(self._client)
            self._next_check = float("inf") if has_warned else now + self._client.config.workers.lease_seconds


def conclude(review: Review, out: str | None, as_json: bool) -> None:
    raise typer.Exit(EXIT_CODES[present(review, out, as_json).status])


def present(review: Review, out: str | None, as_json: bool) -> ReviewReport:
    """The table goes to `out`, or else to stdout."""
    report = review.export(out) if out else review.show()
    if as_json:
        say_json(report if out else {**report.model_dump(mode="json"), "rows": list(review.rows())})
    elif not out:
        for row in review.rows():
            heading = one_line(row.file + (f": {row.problem}" if row.problem else ""), _WIDTH)
            cells = (line for name, cell in row.cells.items() for line in lines_of(name, cell))
            say("\n".join([heading, *cells]))
    for line in _remarks(report, out):
        tell(line)
    return report


def lines_of(name: str, cell: Cell | None) -> list[str]:
    if cell is None:
        return [f"  {one_line(name, _WIDTH)}: (not answered yet)"]
    value = " ".join(filter(None, (cell.value, cell.unit))) if cell.status == "found" else f"({cell.status})"
    details = [
        *("".join(quoted(quote)) for quote in cell.quotes),
        *filter(None, [cell.note, signature(cell)]),
    ]
    return [f"  {one_line(name, _WIDTH)}: {one_line(value, _WIDTH)}", *(f"      {each}" for each in details)]


def _remarks(report: ReviewReport, out: str | None) -> list[str]:
    counts = ", ".join(f"{count:,} {status}" for status, count in report.cells.items() if count)
    lines = [
        f"{report.id} {report.status} {usd(report.cost_usd)}: "
        f"{report.documents_done:,} of {report.documents:,} documents; cells: {counts or 'none yet'}."
    ]
    if out:
        lines.append(f"The table is in {out}.")
    if report.sample_of:
        lines.append(
            f"It is a sample of {report.sample_of:,} documents. The full review will reuse its cells."
        )
    if report.unreadable:
        lines.append(f"Files that could not be read: {report.unreadable:,}. Their rows say why.")
    if report.message:
        lines.append(report.message)
    if report.status == "failed":
        lines.append("Once that is mended, the same `uptier review` command goes on.")
    if report.status == "cancelled":
        lines.append("The same `uptier review` command answers the rest.")
    if report.waits_for:
        lines.append(_ADVICE[report.waits_for])
    return lines
