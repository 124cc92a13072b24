"""How a review stands, and its rows."""

from collections.abc import Iterator
from itertools import count
from typing import get_args

from uptier.review.intake import in_order
from uptier.store import reviews
from uptier.store.database import Database
from uptier.store.query import Connection
from uptier.store.readings import parse_questions
from uptier.store.reviews import Review, Tally
from uptier_schemas.reviews import Cell, CellStatus, ReviewProgress, ReviewReport, ReviewStatus, Row

_CELLS_AT_ONCE = 5000
_UNREAD = Cell(status="needs review")


def progress(connection: Connection, review: Review) -> ReviewProgress:
    tally = reviews.tally(connection, review.id)
    status, message = _status(tally)

    def files(*standings: str) -> int:
        return sum(tally[each].files for each in standings if each in tally)

    assert review.created_at
    return ReviewProgress(
        id=review.id,
        status=status,
        message=message,
        documents=files(*tally),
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
    for status in ("failed", "waiting", "cancelled"):
        if status in tally:
            return status, tally[status].message
    if "unread" in tally:
        return (
            "waiting",
            "Some files are not read yet. If the command that reads them has ended, run it again.",
        )
    return "succeeded", None


def report(connection: Connection, review: Review) -> ReviewReport:
    so_far = progress(connection, review)
    counts = dict.fromkeys(get_args(CellStatus), 0) | reviews.statuses(connection, review, in_order(review))
    counts[_UNREAD.status] += so_far.unreadable * len(in_order(review))
    questions = tuple(question for _, question in parse_questions(review.questions))
    return ReviewReport(**dict(so_far), questions=questions, cells=counts)


def rows(database: Database, review: Review) -> Iterator[Row]:
    questions, keys = parse_questions(review.questions), in_order(review)
    page = _CELLS_AT_ONCE // len(keys)
    for first in count(0, page):
        if not (files := database.run(reviews.files, review.id, first, page)):
            return
        found = database.run(
            reviews.cells_of, review, keys, {each.document_id for each in files if each.document_id}
        )
        for file in files:
            bodies = found.get(file.document_id or "", {})
            missing = _UNREAD if file.problem and not file.document_id else None
            cells = {
                question.name: Cell.model_validate_json(bodies[key]) if key in bodies else missing
                for key, question in questions
            }
            yield Row(file=file.name, problem=file.problem, cells=cells)
