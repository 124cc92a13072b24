"""One review: its grid, a cell beside its source, and what a person says of that cell."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import ValidationError

from uptier.errors import ConflictError, NotFoundError, RefusedError
from uptier.review.controls import Review
from uptier_schemas.reviews import MAX_DOCUMENTS, Question, Said, Seen
from uptier_workers.web.api.reviews import export_review
from uptier_workers.web.api.turns import REVIEWING
from uptier_workers.web.callers import Member
from uptier_workers.web.pages.excerpts import Piece, pieces
from uptier_workers.web.pages.fields import Budget, PageNumber, Text
from uptier_workers.web.pages.rendering import go_to, render

router = APIRouter(prefix="/reviews/{review_id}")
router.get("/export", dependencies=REVIEWING)(export_review)

_MAX_ROWS = 50
_MAX_CELLS = 2500


@router.get("")
def show(
    request: Request,
    caller: Member,
    review_id: str,
    page: PageNumber = 1,
    row: Annotated[int | None, Query(ge=0, lt=MAX_DOCUMENTS)] = None,
    column: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """With a `row`, its page, and the cell in that `column` beside its source."""
    review = caller.review(review_id)
    report = review.show()
    per_page = min(_MAX_ROWS, _MAX_CELLS // len(report.questions))
    page = page if row is None else row // per_page + 1
    rows = list(review.rows(min((page - 1) * per_page, report.documents), per_page))
    chosen = None
    if row is not None:
        if row >= report.documents or column >= len(report.questions):
            raise NotFoundError("That review has no such cell.")
        its_row, question = rows[row % per_page], report.questions[column]
        cell = its_row.cells[question.name]
        source = _source(review, row, [(quote.start, quote.end) for quote in (cell.quotes if cell else ())])
        chosen = {"row": its_row, "column": column, "question": question, "cell": cell, "source": source}
    paged = {"rows": rows, "page": page, "per_page": per_page}
    return render(request, caller, "grid.html", review=report, chosen=chosen, **paged)


def _source(review: Review, row: int, spans: list[tuple[int, int]]) -> list[Piece]:
    try:
        return pieces(review.source(row).text, spans)
    except ConflictError:  # the file is unreadable, or not read yet, and its row says so
        return []


@router.get("/sources/{row}")
def show_source(caller: Member, review_id: str, row: int) -> Response:
    return PlainTextResponse(caller.review(review_id).source(row).text)


@router.post("/cells/{row}/{column}/verify")
def verify(caller: Member, review_id: str, row: int, column: int, seen: Text = "") -> Response:
    review = caller.review(review_id)
    try:
        as_shown = Seen.model_validate_json(seen)
    except ValidationError:
        raise RefusedError("The form does not say which answer was seen.") from None
    review.verify(row, _question(review, column).name, by=caller.actor(), seen=as_shown)
    return go_to(f"/reviews/{review.id}", row=row, column=column)


@router.post("/cells/{row}/{column}/correct")
def correct(
    caller: Member,
    review_id: str,
    row: int,
    column: int,
    status: Annotated[Said, Form()] = "found",
    value: Text = "",
    unit: Text = "",
    note: Text = "",
) -> Response:
    review, is_found = caller.review(review_id), status == "found"
    review.correct(
        row,
        _question(review, column).name,
        status=status,
        value=value if is_found else None,
        unit=unit if is_found and unit else None,
        note=note or None,
        by=caller.actor(),
    )
    return go_to(f"/reviews/{review.id}", row=row, column=column)


@router.post("/cells/{row}/{column}/restore")
def restore(caller: Member, review_id: str, row: int, column: int) -> Response:
    review = caller.review(review_id)
    review.restore(row, _question(review, column).name)
    return go_to(f"/reviews/{review.id}", row=row, column=column)


def _question(review: Review, column: int) -> Question:
    if not 0 <= column < len(review.questions):
        raise NotFoundError("That review has no such cell.")
    return review.questions[column]


@router.post("/retry")
def retry(caller: Member, review_id: str, budget_usd: Budget = None) -> Response:
    review = caller.review(review_id)
    caller.check_terms(budget_usd, caller.client.config.review.budget_usd)
    review.retry(budget_usd=budget_usd)
    return go_to(f"/reviews/{review.id}")


@router.post("/cancel")
def cancel(caller: Member, review_id: str) -> Response:
    (review := caller.review(review_id)).cancel()
    return go_to(f"/reviews/{review.id}")
