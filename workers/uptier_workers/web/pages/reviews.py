"""The list of reviews, and the form for a new one."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response, UploadFile
from fastapi.responses import PlainTextResponse

from uptier.errors import RefusedError
from uptier.review.controls import Options
from uptier.review.questions import load_questions
from uptier_schemas.documents import Upload
from uptier_schemas.reviews import Question
from uptier_workers.web.api.reviews import list_reviews
from uptier_workers.web.api.turns import REVIEWING
from uptier_workers.web.callers import Member
from uptier_workers.web.pages.fields import Budget, Filter, Flag, Name, Text
from uptier_workers.web.pages.formats import counted, money
from uptier_workers.web.pages.rendering import go_to, render

router = APIRouter(prefix="/reviews")

_REVIEWS_PER_PAGE = 25


@dataclass(frozen=True, slots=True)
class Order:
    documents: list[Upload]
    questions: tuple[Question, ...]
    options: Options


def _order(
    caller: Member,
    files: Text = "",
    questions: Text = "",
    questions_file: UploadFile | None = None,
    user: Name = None,
    tier: Name = None,
    budget_usd: Budget = None,
    local_only: Flag = False,
    economy: Flag = False,
) -> Order:
    caller.check_terms(budget_usd, caller.client.config.review.budget_usd)
    if not (documents := [Upload.of(each) for each in files.split()]):
        raise RefusedError("Choose at least one document.")
    options = Options(
        user=caller.user(user), tier=tier, budget_usd=budget_usd, local_only=local_only, economy=economy
    )
    return Order(documents, _questions(questions, questions_file), options)


def _questions(typed: str, file: UploadFile | None) -> tuple[Question, ...]:
    if bool(typed.strip()) == bool(file and file.filename):
        raise RefusedError("Either type the questions, or choose a file of them.")
    if file and file.filename:
        return load_questions(file.file.read(), file.filename)
    return load_questions(typed.encode("utf-8-sig"))


@router.get("")
def show(request: Request, caller: Member, user: Filter = None, before: Filter = None) -> Response:
    page = list_reviews(caller, user, _REVIEWS_PER_PAGE, before)
    # A review has no name, so it goes by that of its first file.
    first_files = {each.id: next(caller.review(each.id).rows(0, 1)).file for each in page.items}
    return render(
        request, caller, "reviews.html", page=page, first_files=first_files, user=user, before=before
    )


@router.get("/new")
def show_form(request: Request, caller: Member) -> Response:
    return render(request, caller, "new_review.html")


@router.post("/estimate", dependencies=REVIEWING)
def estimate(caller: Member, order: Annotated[Order, Depends(_order)]) -> Response:
    found = caller.client.reviews.estimate(order.documents, order.questions, **order.options)
    unreadable = f" {counted(found.unreadable, 'file')} cannot be read." if found.unreadable else ""
    return PlainTextResponse(
        f"About {money(found.first_look_usd)} for {counted(found.cells, 'unanswered cell')} in "
        f"{counted(found.documents, 'document')}, and {money(found.second_look_usd)} more "
        f"if a quarter of them go one tier up.{unreadable}"
    )


@router.post("", dependencies=REVIEWING)
def start(caller: Member, order: Annotated[Order, Depends(_order)]) -> Response:
    review = caller.client.reviews.start(order.documents, order.questions, **order.options)
    return go_to(f"/reviews/{review.id}")
