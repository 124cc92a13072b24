"""A review: documents down the side, questions along the top, and a checked answer in each cell."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from uptier_schemas.base import Contract, Money, Usd
from uptier_schemas.runs import Label

MAX_DOCUMENTS = 10_000
MAX_QUESTIONS = 500

QuestionType = Literal["text", "yes/no", "date", "number", "choice"]
Said = Literal["found", "not present", "unclear"]
"""What a model may say. Only a check can say that a cell needs review."""
CellStatus = Literal[Said, "needs review"]
ReviewStatus = Literal["running", "waiting", "succeeded", "failed", "cancelled"]
WaitsFor = Literal["budget", "daily_budget", "files"]


class Question(Contract):
    name: str
    """The heading of its column. No two of a review are the same."""
    text: str
    type: QuestionType = "text"
    choices: tuple[str, ...] = ()

    @property
    def wording(self) -> str:
        """A name often says what the text leaves out: "Non-Compete: Is there a restriction on…"."""
        return self.text if self.name == self.text else f"{self.name}: {self.text}"


class ReviewJob(Contract):
    """The options of a review."""

    user: Label | None = None
    sample: int | None = Field(None, ge=1)
    tier: Label | None = None
    local_only: bool = False
    economy: bool = False
    priority: int = Field(-10, ge=-1000, le=1000)
    budget_usd: Usd | None = None
    exclude: list[str | Path] = []
    """Files that are no documents, though they lie among them."""


class Quote(Contract):
    text: str
    """The document's own whole sentences, with runs of white space made one space."""
    start: int
    end: int
    """With `start`, its place in the document's text."""
    page: int | None = None
    sheet: str | None = None
    clause: str | None = None
    """As the document numbers it, such as "12.3(a)" or "제3조 ②"."""
    scanned: bool = False
    """Its text comes from OCR, which may have misread the page."""


class Cell(Contract):
    status: CellStatus
    value: str | None = None
    """By the question's type: any text, "Yes" or "No", an ISO date, a plain decimal, or a choice."""
    unit: str | None = None
    """Of a number, such as "USD", "KRW", "%" or "days"."""
    quotes: tuple[Quote, ...] = ()
    tier: str | None = None
    """The tier that answered."""
    note: str | None = None
    """Why a person should look, or what to know when they do."""


class Row(Contract):
    file: str
    problem: str | None = None
    """Why the file, or a part of it, could not be read or has not been reviewed."""
    cells: dict[str, Cell | None]
    """By the name of each question, in their order. None: not answered yet."""


class ReviewProgress(Contract):
    id: str
    status: ReviewStatus
    message: str | None
    """Why it waits or has failed."""
    waits_for: WaitsFor | None = None
    documents: int
    sample_of: int | None = None
    """If its documents are a sample, how many they were drawn from."""
    documents_read: int
    documents_done: int
    """Those with nothing left to do, the unreadable included."""
    unreadable: int
    cost_usd: Money
    """Of the cells that no other review had paid for. A call counts once it is over."""
    budget_usd: Money
    created_at: datetime


class ReviewReport(ReviewProgress):
    questions: tuple[Question, ...]
    cells: dict[CellStatus, int]
    """How many are answered, by status."""


class Estimate(Contract):
    documents: int
    unreadable: int
    cells: int
    """Those that would have to be paid for."""
    first_look_usd: Money
    second_look_usd: Money
    """On top of that, should a quarter of each document's questions go one tier up."""
