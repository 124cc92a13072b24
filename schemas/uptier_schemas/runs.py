"""What users submit, and what they are told about it."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)
from pydantic_core import from_json

from uptier_schemas.base import Contract, Money, Usd, storable
from uptier_schemas.decisions import Cap, WaitReason
from uptier_schemas.documents import Upload
from uptier_schemas.keys import Actor
from uptier_schemas.memory import Recall
from uptier_schemas.messages import AssistantMessage, Problem, Usage
from uptier_schemas.webhooks import WebhookUrl

T = TypeVar("T")

MAX_TASK_CHARS = 1_000_000
MAX_FILES = 100
MAX_LABEL_CHARS = 200

Status = Literal["queued", "running", "waiting", "succeeded", "failed", "cancelled"]
Label = Annotated[str, Field(min_length=1, max_length=MAX_LABEL_CHARS, pattern=r"^[^\x00]*$")]


def step_name(thread_id: str, seq: int) -> str:
    """What users call a place in a thread."""
    return f"{thread_id[-8:]}.{seq}"


class Task(Contract):
    """A job, apart from its files."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    task: Annotated[str, BeforeValidator(lambda value: storable(value) if isinstance(value, str) else value)]
    session: Label | None = None
    user: Label | None = None
    team: Label | None = None
    key: Label | None = None
    tier: Label | None = None
    local_only: bool = False
    priority: int = Field(0, ge=-1000, le=1000)
    budget_usd: Usd | None = None
    answer_schema: dict[str, Any] | None = None
    """A JSON schema, or any type that pydantic can describe."""
    webhook: WebhookUrl | None = None
    """Where to announce the run's end."""

    @field_validator("answer_schema", mode="before")
    @classmethod
    def _is_plain_json(cls, given: Any) -> Any:
        if given is None or isinstance(given, str | list | int):
            return given
        try:
            schema = given if isinstance(given, dict) else TypeAdapter(given).json_schema()
            text = json.dumps(schema, default=float, allow_nan=False, ensure_ascii=False).encode()
        except (TypeError, ValueError, RecursionError, PydanticUserError):
            raise ValueError("it must be a JSON schema, or a type that pydantic can describe") from None
        try:
            return from_json(text)
        except ValueError:
            raise ValueError("it is nested too deeply") from None

    @field_validator("task")
    @classmethod
    def _has_a_sensible_length(cls, task: str) -> str:
        if not task.strip():
            raise ValueError("it is empty")
        if len(task) > MAX_TASK_CHARS:
            raise ValueError(
                f"it has {len(task):,} characters, and the limit is {MAX_TASK_CHARS:,}. "
                "Attach long text as a file"
            )
        return task


def _path_or_upload(given: object, validate: ValidatorFunctionWrapHandler) -> object:
    """One error, instead of one for each kind."""
    try:
        return validate(given)
    except ValidationError:
        raise ValueError("it must be a path or an upload") from None


class Job(Task):
    """A task to submit: the arguments of `Client.submit`, or one line of a jobs file."""

    files: list[Annotated[Path | Upload, WrapValidator(_path_or_upload)]] = Field([], max_length=MAX_FILES)


class ModelCall(Usage):
    """One line of the ledger."""

    id: str
    thread: str
    agent: str
    tier: str
    model: str
    reason: str
    cost_usd: Money
    estimated: bool
    """The provider has not said what it cost, so it counts at the most that it can have."""
    error: str | None
    started_at: datetime
    settled_at: datetime | None
    seq: int
    """The place in the thread that the reply was for."""
    step: str


Action = Literal["approved", "edited", "answered", "rejected"]
"""Run it as it stands; or with other arguments; or do not, as this is its result; or do not."""


class Ruled(Contract):
    """What a person said to a call that waited."""

    action: Action
    by: Actor
    at: datetime
    arguments: dict[str, Any] | None
    """If they were edited."""


class ToolUse(Contract):
    seq: int
    step: str
    tool: str
    arguments: dict[str, Any]
    result: str | None
    """The start of the result; None until there is one."""
    has_more: bool
    """The result goes on. `Run.output` gives all of it."""
    problem: Problem | None
    thread: str | None
    """For a delegation, the specialist's thread."""
    rulings: list[Ruled]


class Output(Contract):
    text: str


class Draft(AssistantMessage):
    """A reply that was paid for, but kept out of its thread."""

    seq: int
    reason: str | None
    """With `seq`, that of the call which was made in its place."""


class Thread(Contract):
    id: str
    agent: str
    tool_calls: list[ToolUse]
    rejected_drafts: list[Draft]
    compactions: list[int]
    """The places at which it began a new segment."""
    retrying: str | None
    """Why a step of this thread is waiting for another attempt."""


class Question(Contract):
    """Something that a waiting run needs from a person."""

    id: str
    reason: WaitReason
    message: str
    tool: str | None
    arguments: dict[str, Any] | None


class Approval(Question):
    """A tool call that waits for a person, among those of all runs."""

    run: str
    task: str
    """Its start."""
    user: str | None
    agent: str
    created_at: datetime
    """When the run was submitted."""

    @property
    def cursor(self) -> str:
        return f"{self.run}.{self.id}"


class SessionReport(Contract):
    name: str
    user: str | None
    team: str
    local_only: bool
    locks: dict[str, str]
    """The tier that each agent has reached."""


class Failure(Contract):
    code: str
    message: str


class RunSummary(Contract):
    id: str
    status: Status
    task: str
    answer: str | None
    cost_usd: Money
    budget_usd: Money
    cut_short: Cap | None
    error: Failure | None
    session: str
    user: str | None
    key: str | None
    priority: int
    local_only: bool
    wanted_higher: bool
    """A higher tier was called for, and `local_only` barred it."""
    created_at: datetime
    finished_at: datetime | None


class RunReport(RunSummary):
    calls: list[ModelCall]
    threads: list[Thread]
    """The lead's comes first."""
    waiting_for: list[Question]
    recall: Recall
    files: list[str]
    """The names of those that its session holds."""

    def answer_as(self, kind: type[T]) -> T:
        """The answer of a run that had this type, or its schema, as `answer_schema`."""
        if self.answer is None:
            raise ValueError(f"Run {self.id} has no answer: its status is {self.status}.")
        return TypeAdapter(kind).validate_json(self.answer)
