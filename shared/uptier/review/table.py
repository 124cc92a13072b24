"""How a review stands, and its rows."""

from collections.abc import Iterator
from typing import get_args

from uptier.review.intake import documents_of, in_order
from uptier.store import checks, reviews
from uptier.store.database import Database
from uptier.store.query import Connection
from uptier.store.readings import parse_questions
from uptier.store.reviews import Review, Tally
from uptier.store.windows import check_window
from uptier_schemas.reviews import (
    MAX_DOCUMENTS,
    Cell,
    CellStatus,
    CheckAction,
    ReviewProgress,
    ReviewReport,
    ReviewStatus,
    Row,
    WaitsFor,
)

_CELLS_AT_ONCE = 5000
_UNREAD = Cell(status="needs review")
_WAITS: dict[str, WaitsFor] = {"budget": "budget", "daily_budget": "daily_budget", "unread": "files"}


def progress(connection: Connection, review: Review) -> ReviewProgress:
    tally = reviews.tally(connection, review.id)
    status, message = _status(tally)
    waits_for = next((wait for standing, wait in _WAITS.items() if standing in tally), None)

    def files(*standings: str) -> int:
        return sum(tally[each].files for each in standings if each in tally)

    assert review.created_at
    return ReviewProgress(
        id=review.id,
        status=status,
        message=message,
        waits_for=waits_for if status == "waiting" else None,
        documents=files(*tally),
        sample_of=review.sample_of,
        documents_read=files(*tally) - files("unread"),
        documents_done=files("done", "unreadable"),
        unreadable=files("unreadable"),
        cost_usd=reviews.cost_usd(connection, review.id),
        budget_usd=review.budget_usd,
        created_at=review.created_at,
    )


def _status(tally: dict[str, Tally]) -> tuple[ReviewStatus, str | None]:
    if "running" in tally:
        return "running", None
    if "batched" in tally:
        return "running", "Its calls are in Message Batches, which usually take under an hour."
    if "failed" in tally:
        return "failed", tally["failed"].message
    for standing in reviews.MONEY:
        if standing in tally:
            return "waiting", tally[standing].message
    if "cancelled" in tally:
        return "cancelled", None
    if "unread" in tally:
        return "waiting", "Some files are not read yet."
    if tally.keys() == {"unreadable"}:
        return "failed", "None of its files could be read."
    return "succeeded", None


def report(connection: Connection, review: Review) -> ReviewReport:
    so_far = progress(connection, review)
    counts = dict.fromkeys(get_args(CellStatus), 0) | reviews.statuses(connection, review, in_order(review))
    counts[_UNREAD.status] += so_far.unreadable * len(in_order(review))
    checked = dict.fromkeys(get_args(CheckAction), 0)
    for action, status, cells in checks.tally(connection, review.owner, review.id, in_order(review)):
        checked[action] += cells
        counts[status] += cells
    questions = tuple(question for _, question in parse_questions(review.questions))
    return ReviewReport(**dict(so_far), questions=questions, cells=counts, checked=checked)


def span(first: int, count: int | None) -> range:
    """The positions of some rows."""
    check_window(first, count)
    return range(MAX_DOCUMENTS)[first:][:count]


def rows(database: Database, review: Review, positions: range) -> Iterator[Row]:
    questions, keys = parse_questions(review.questions), in_order(review)
    page = _CELLS_AT_ONCE // len(keys)
    for first in positions[::page]:
        if not (files := database.run(reviews.files, review.id, first, min(page, positions.stop - first))):
            return
        found = database.run(reviews.cells_of, review, keys, documents_of(files))
        checked = database.run(checks.cells_of, review.owner, keys, documents_of(files))
        for (document_id, key), body in checked.items():
            found.setdefault(document_id, {})[key] = body
        errors = database.run(reviews.errors_of, {run_id for each in files for run_id in each.awaits})
        for file in files:
            bodies = found.get(file.document_id or "", {})
            missing = _UNREAD if file.problem and not file.document_id else None
            cells = {
                question.name: Cell.model_validate_json(bodies[key]) if key in bodies else missing
                for key, question in questions
            }
            problems = [file.problem]
            if None in cells.values():
                problems += [f"Its review failed. {errors[each]}" for each in file.awaits if each in errors][
                    :1
                ]
            problem = " ".join(filter(None, problems)) or None
            yield Row(position=file.position, file=file.name, problem=problem, cells=cells)
