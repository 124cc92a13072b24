"""Reviews, their cells and their exports."""

from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import Annotated, Any, Literal, cast

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.background import BackgroundTask

from uptier.errors import RefusedError
from uptier.review.controls import Options
from uptier.review.export import MEDIA_TYPES
from uptier.review.questions import load_questions
from uptier_schemas.api import Acting, Body, Page, Text
from uptier_schemas.base import Usd, well_formed
from uptier_schemas.documents import Document, Upload
from uptier_schemas.reviews import (
    MAX_DOCUMENTS,
    MAX_QUESTIONS,
    Cell,
    Correction,
    Estimate,
    Format,
    Question,
    ReviewProgress,
    ReviewReport,
    ReviewTerms,
    Row,
    Seen,
)
from uptier_schemas.runs import Label
from uptier_workers.web.api.paging import Cursor, Limit, Place, User, page
from uptier_workers.web.api.turns import REVIEWING
from uptier_workers.web.callers import Caller, Member

router = APIRouter(prefix="/reviews", tags=["Reviews"])

_CELLS_ON_A_PAGE = 5000
_CHUNK_BYTES = 1 << 18


class QuestionFile(Body):
    text: Text
    format: Literal["yaml", "json", "jsonl", "csv", "tsv", "md", "txt"]


class NewReview(ReviewTerms, Body):
    """It has no field that could name a path on the server."""

    files: list[Label] = Field(min_length=1, max_length=MAX_DOCUMENTS, description="The ids of uploads.")
    questions: Annotated[list[Text | dict[str, Any]], Field(max_length=MAX_QUESTIONS)] | None = Field(
        None, examples=[["Which law governs?", {"name": "Fee", "question": "The fee?", "type": "number"}]]
    )
    question_file: QuestionFile | None = Field(None, description="Instead of `questions`.")


class Column(Body):
    question: Text = Field(description="Its name.")


class Verifying(Column, Acting):
    seen: Seen | None = Field(None, description="Refuse if the cell is no longer this.")


class Correcting(Correction, Column, Acting):
    pass


class Retrying(Body):
    budget_usd: Usd | None = None


_AS_IT_WAS = Retrying()


def _parts(caller: Caller, asked: NewReview) -> tuple[list[Upload], tuple[Question, ...], Options]:
    caller.check_terms(asked.budget_usd, caller.client.config.review.budget_usd, asked.priority)
    options = asked.model_dump(include=set(ReviewTerms.model_fields)) | {"user": caller.user(asked.user)}
    return [Upload.of(each) for each in asked.files], _questions(asked), cast("Options", options)


def _questions(asked: NewReview) -> tuple[Question, ...]:
    if (asked.questions is None) == (asked.question_file is None):
        raise RefusedError("Give one of `questions` and `question_file`.")
    if file := asked.question_file:
        return load_questions(well_formed(file.text).encode("utf-8-sig"), f"questions.{file.format}")
    return load_questions(list(asked.questions or ()))


@router.post("", status_code=201, dependencies=REVIEWING)
def start_review(caller: Member, asked: NewReview, response: Response) -> ReviewReport:
    """Set the workers going, and return. The same request again is the same review."""
    files, questions, options = _parts(caller, asked)
    review = caller.client.review(files, questions, **options)
    response.headers["Location"] = f"/v1/reviews/{review.id}"
    return review.show()


@router.post("/estimate", dependencies=REVIEWING)
def estimate_review(caller: Member, asked: NewReview) -> Estimate:
    """What it would cost, for the cells that are not answered yet. No model is called."""
    files, questions, options = _parts(caller, asked)
    return caller.client.reviews.estimate(files, questions, **options)


@router.get("")
def list_reviews(
    caller: Member, user: User = None, limit: Limit = 20, cursor: Cursor = None
) -> Page[ReviewProgress]:
    """The newest first."""
    before = cursor and caller.review(cursor).id
    found = caller.client.reviews.latest(user=caller.user(user), before=before, limit=limit + 1)
    return page(found, limit, lambda review: review.id)


@router.get("/{review_id}")
def show_review(caller: Member, review_id: str) -> ReviewReport:
    """Its progress, with its questions and the count of its cells."""
    return caller.review(review_id).show()


@router.get("/{review_id}/progress")
def show_progress(caller: Member, review_id: str, user: User = None) -> ReviewProgress:
    """The one to poll: it does not count the cells."""
    return caller.client.reviews.get(review_id, user=caller.user(user)).progress()


@router.get("/{review_id}/rows", description=f"A page ends early at {_CELLS_ON_A_PAGE:,} cells.")
def list_rows(caller: Member, review_id: str, limit: Limit = 100, cursor: Place = 0) -> Page[Row]:
    review = caller.review(review_id)
    limit = min(limit, _CELLS_ON_A_PAGE // len(review.questions))
    return page(list(review.rows(cursor, limit + 1)), limit, lambda row: str(row.position + 1))


@router.get("/{review_id}/rows/{position}/source")
def show_source(caller: Member, review_id: str, position: int) -> Document:
    """The text of a row's file. A quote's `start` and `end` count its Unicode code points."""
    return caller.review(review_id).source(position)


@router.post("/{review_id}/rows/{position}/verify")
def verify_cell(caller: Member, review_id: str, position: int, asked: Verifying) -> Cell:
    """Vouch for a cell as it stands."""
    return caller.review(review_id).verify(
        position, asked.question, by=caller.actor(asked.by), seen=asked.seen
    )


@router.post("/{review_id}/rows/{position}/correct")
def correct_cell(caller: Member, review_id: str, position: int, asked: Correcting) -> Cell:
    """Put a person's answer in a cell. It stays when the review is run again."""
    said = asked.model_dump(include=set(Correction.model_fields))
    return caller.review(review_id).correct(position, asked.question, by=caller.actor(asked.by), **said)


@router.post("/{review_id}/rows/{position}/restore")
def restore_cell(caller: Member, review_id: str, position: int, asked: Column) -> Cell | None:
    """Take back a verification or a correction. Null if the model has not answered."""
    return caller.review(review_id).restore(position, asked.question)


@router.post("/{review_id}/retry")
def retry_review(caller: Member, review_id: str, asked: Retrying = _AS_IT_WAS) -> ReviewProgress:
    """Go on with the documents whose runs have failed or are out of money."""
    review = caller.review(review_id)
    caller.check_terms(asked.budget_usd, caller.client.config.review.budget_usd)
    review.retry(budget_usd=asked.budget_usd)
    return review.progress()


@router.post("/{review_id}/cancel")
def cancel_review(caller: Member, review_id: str) -> ReviewProgress:
    """The cells that are answered stay."""
    review = caller.review(review_id)
    review.cancel()
    return review.progress()


@router.get(
    "/{review_id}/export",
    dependencies=REVIEWING,
    response_class=Response,
    responses={200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}},
)
def export_review(caller: Member, review_id: str, format: Format = "xlsx") -> Response:
    """The table as it stands, as a file to save."""
    review = caller.review(review_id)
    with ExitStack() as stack:  # whole before a byte is sent, so that a failure is no short file
        review.export_to(file := stack.enter_context(TemporaryFile()), format)
        headers = {
            "Content-Disposition": f'attachment; filename="{review.id}.{format}"',
            "Content-Length": str(file.tell()),
            "X-Content-Type-Options": "nosniff",
        }
        file.seek(0)
        chunks: Iterator[bytes] = iter(lambda: file.read(_CHUNK_BYTES), b"")
        return StreamingResponse(
            chunks, 200, headers, MEDIA_TYPES[format], BackgroundTask(stack.pop_all().close)
        )
