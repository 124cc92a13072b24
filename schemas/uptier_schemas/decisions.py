"""What a step knows when it starts, and the outcomes that it can decide on."""

import secrets
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from uptier_schemas.base import Contract
from uptier_schemas.messages import AssistantMessage, Reply, ToolCall, ToolResult, Usage, UserMessage
from uptier_schemas.snapshot import Bill

StepKind = Literal["recall", "route", "decide", "execute", "review"]
QUEUE_OF = {"recall": "memory", "review": "execute"}
"""Any other kind of step has a queue of its own name."""
WaitReason = Literal["budget", "daily_budget", "approval", "outcome_unknown", "batch"]
Purpose = Literal["work", "eval", "review", "label", "judge", "promote"]
"""A user's job; a case of a suite; a review's document; or one reply, to label, judge or promote facts."""
Cap = Literal["model_calls", "tool_calls", "working_seconds", "output_tokens"]


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


class StepId(NamedTuple):
    """A step is named after the place in a thread that it is to fill, so no place gets two follow-ups."""

    run_id: str
    thread_id: str
    seq: int
    hop: int
    """Counts the steps that have worked on this place: a route, a decide, a route for its draft, ..."""

    def __str__(self) -> str:
        return f"{self.thread_id}.{self.seq}.{self.hop}"


class Ready(NamedTuple):
    """A committed step that the broker should hear of."""

    kind: StepKind
    step: StepId
    priority: int = 0


class Lookup(Contract):
    """One call of a review: some questions, put to one tier, about a span of the document."""

    tier: int
    reason: str
    start: int
    end: int
    questions: tuple[str, ...]
    """Their keys."""
    cache_seconds: int


class StepInput(Contract):
    """What one step leaves for the next."""

    call: ToolCall | None = None
    """execute: what to run."""
    verdict: ToolResult | None = None
    """execute: a person's answer in place of a result."""
    approved: bool = False
    """execute: a person has let it run."""
    edited: bool = False
    """execute: with other arguments than the model gave."""
    draft: Reply | None = None
    """route: a reply that is not in the thread yet."""
    overflow: str | None = None
    """How the provider said that the thread does not fit. decide: no larger tier is left, so compact it."""
    tier: int = 0
    """route: the tier that wrote the draft or overflowed. decide: the route's choice."""
    reason: str | None = None
    """decide: why that tier."""
    rejected: AssistantMessage | None = None
    """decide: the draft that this call replaces. The step keeps it on record."""
    answer_only: bool = False
    """decide: offer no tools."""
    cap: Cap | None = None
    """decide: this is the closing call of a run that has reached this cap."""
    summarise_here: bool = False
    """decide: a cheaper tier has failed to write the summary."""
    lookup: Lookup | None = None
    """decide: make this call, in place of the thread's next."""
    reply_schema: dict[str, Any] | None = None
    """decide: the lookup's own, for a small model."""


class Affinity(NamedTuple):
    """The model whose prompt cache a thread has warmed."""

    tier: int
    model: str
    tokens: int
    messages: int
    """How many of the thread's messages those tokens cover."""
    output_tokens: int
    ttl_seconds: int
    long_waits: int
    """How often the thread has been idle for longer than the short cache lasts."""
    gate: str | None = None
    """Of the deployment that has the cache."""


class Trouble(NamedTuple):
    """Why a deployment cannot simply be called."""

    paused_seconds: float = 0
    down_seconds: float = 0
    refuses: bool = False
    """It is down for not taking our credentials."""
    has_line: bool = False


class Parent(NamedTuple):
    """The place where a specialist's answer belongs."""

    thread_id: str
    seq: int
    call_id: str


@dataclass(frozen=True, slots=True)
class Claim:
    """A leased step, with the recorded state of its thread, run and session."""

    id: StepId
    kind: StepKind
    lease: int
    attempt: int
    excused: int
    """How many of its attempts do not count against the limit."""
    input: StepInput
    started: bool
    """An earlier attempt began a tool that has side effects."""
    ordinal: int | None
    """execute: which of the run's tool calls this is."""

    agent: str
    parent: Parent | None
    affinity: Affinity | None
    idle_seconds: float | None
    """Since the thread's last call began."""

    tenant: str
    user: str | None
    purpose: Purpose
    review_id: str | None
    answer_schema: str | None
    pin: int | None
    model_calls: int
    tool_calls: int
    working_seconds: float
    cost_usd: Decimal
    max_model_calls: int
    max_tool_calls: int
    max_working_seconds: float
    budget_usd: Decimal

    session_id: str
    snapshot_id: str
    local_only: bool
    locks: dict[str, int]
    bundles: tuple[str, str | None]
    """route: the tenant's live bundle, and its shadow."""
    troubles: dict[str, Trouble]
    """By gate, for those that have any."""
    waited_at: str | None
    """The gate in whose line the step has a place."""
    granted_tokens: int | None
    """If its turn there has come: what it has been charged for."""


@dataclass(frozen=True, slots=True)
class Settlement:
    """What an attempt at a model call came to."""

    call_id: str
    usage: Usage
    cost_usd: Decimal
    estimated: bool = False
    error: str | None = None
    affinity: Affinity | None = None
    cached_seconds: float = 0
    """How much longer the provider will keep this prompt."""
    bill: Bill | None = None
    baseline_usd: Decimal | None = None
    """Its cost had the thread been on the top tier throughout, if that is any different."""


@dataclass(frozen=True, slots=True)
class Continue:
    """Another step on the same thread."""

    kind: StepKind
    input: StepInput
    note: UserMessage | None = None
    wanted_higher: bool = False


@dataclass(frozen=True, slots=True)
class Delegation:
    call_id: str
    agent: str
    brief: UserMessage
    first: StepKind
    memories: UserMessage | None
    input: StepInput | None = None


@dataclass(frozen=True, slots=True)
class FanOut:
    """A reply enters the thread. Each of its calls is run, delegated, or answered at once with an error."""

    message: AssistantMessage
    work: tuple[ToolCall | Delegation | ToolResult, ...]
    then: StepKind
    wanted_higher: bool = False


@dataclass(frozen=True, slots=True)
class Deliver:
    """A tool's result enters the thread. The last one in queues the step `then`."""

    result: ToolResult
    then: StepKind
    stored: tuple[str, str] | None = None
    """The name and whole text of a result that the model sees only the start of."""


@dataclass(frozen=True, slots=True)
class Report:
    """A specialist ends, and its answer is its delegation's result."""

    message: AssistantMessage
    delivery: Deliver
    wanted_higher: bool = False


@dataclass(frozen=True, slots=True)
class Finish:
    """The lead answers, and the run succeeds."""

    message: AssistantMessage
    cut_short: Cap | None = None
    wanted_higher: bool = False


@dataclass(frozen=True, slots=True)
class Retry:
    """The same step again, later. Meanwhile it is a row and holds no worker."""

    after_seconds: float
    note: str
    excused: bool = False
    """Nothing went wrong, so this attempt does not count against the limit."""
    at_once: bool = False
    """It does not wait for the sweeper."""


@dataclass(frozen=True, slots=True)
class Wait:
    """The step needs a person, or the result of a batch."""

    reason: WaitReason
    note: str


@dataclass(frozen=True, slots=True)
class Fail:
    """The run stops here. Retrying it goes on from this step."""

    code: str
    note: str
    wanted_higher: bool = False


Outcome = Continue | FanOut | Deliver | Report | Finish | Retry | Wait | Fail
