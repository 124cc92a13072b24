"""A review: documents down the side, questions along the top, and a checked answer in each cell."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from uptier_schemas.base import Contract, Money, Usd
from uptier_schemas.keys import Actor
from uptier_schemas.runs import Label

MAX_DOCUMENTS = 10_000
MAX_QUESTIONS = 500
MAX_TYPED_CHARS = 20_000

QuestionType = Literal["text", "yes/no", "date", "number", "choice"]
Said = Literal["found", "not present", "unclear"]
"""What a model may say. Only a check can say that a cell needs review."""
CellStatus = Literal[Said, "needs review"]
ReviewStatus = Literal["running", "waiting", "succeeded", "failed", "cancelled"]
CheckAction = Literal["verified", "corrected"]
Format = Literal["xlsx", "csv", "jsonl"]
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


class ReviewTerms(Contract):
    """The options of a review that a remote caller may give too."""

    user: Label | None = None
    sample: int | None = Field(None, ge=1)
    sample_of: int | None = Field(None, ge=1, le=MAX_DOCUMENTS)
    """If the files are a sample already, how many they were drawn from."""
    tier: Label | None = None
    local_only: bool = False
    economy: bool = False
    priority: int = Field(-10, ge=-1000, le=1000)
    budget_usd: Usd | None = None


class ReviewJob(ReviewTerms):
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


class Check(Contract):
    """What a person has said of a cell."""

    action: CheckAction
    by: Actor
    at: datetime
    earlier_status: CellStatus | None = None
    """With `earlier_value` and `earlier_unit`, the model's answer at that time. None if it had given none."""
    earlier_value: str | None = None
    earlier_unit: str | None = None


class Seen(Contract):
    """A cell as it was shown to the person who verifies it."""

    status: CellStatus
    value: str | None = None
    unit: str | None = None


class Correction(Contract):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    value: str | None = Field(None, max_length=MAX_TYPED_CHARS)
    """As people type it. Only a cell that is found has one."""
    status: Said = "found"
    unit: str | None = Field(None, max_length=50)
    note: str | None = Field(None, max_length=MAX_TYPED_CHARS)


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
    checked: Check | None = None


class Row(Contract):
    position: int = 0
    """Its place in the review, from 0."""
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
    """How many are answered, by status. A person's status counts instead of the model's."""
    checked: dict[CheckAction, int] = {}
    """How many of them people have verified, and corrected."""


class Estimate(Contract):
    documents: int
    unreadable: int
    cells: int
    """Those that would have to be paid for."""
    first_look_usd: Money
    second_look_usd: Money
    """On top of that, should a quarter of each document's questions go one tier up."""
