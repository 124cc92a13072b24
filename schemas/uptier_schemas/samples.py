"""What the router sees, and the records that it learns from."""

from datetime import datetime
from typing import Literal

from uptier_schemas.base import Contract
from uptier_schemas.messages import AssistantMessage, Message
from uptier_schemas.snapshot import Agent


class Draft(Contract):
    """A would-be final answer."""

    text: str
    counts: dict[str, float]


class View(Contract):
    """All that a prediction may use. Its size is bounded, however long the thread."""

    trigger: Literal["USER", "TOOL_RESULT"]
    query: str
    context: str
    counts: dict[str, float]
    draft: Draft | None = None


class Label(Contract):
    failed: bool
    """The cheap tier was not good enough here, or would not have been."""
    higher_failed: bool = False
    """Nor was the top tier. Unless this is known, the top tier counts as always right."""
    source: Literal["judge", "reask", "supplied", "outcome"]
    """An outcome is about the whole run, and all its calls carry it. The rest are about one call."""
    note: str = ""


class CallFacts(Contract):
    """What is known of one model call. Logs may not say it all."""

    run: str
    """One user request, up to its answer."""
    seq: int
    """The place in the thread that the reply was for."""
    model: str | None = None
    cheap: bool | None = None
    """Whether a tier below the top made it."""
    at: datetime | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    logged_seq: float | None = None
    """The `seq` of the reply's own record, in a log that has one."""


class RecordedCall(CallFacts):
    rejected: AssistantMessage | None = None
    """The reply, if it never entered the thread."""


class Recording(Contract):
    """One thread, from the database or from a log."""

    id: str
    session: str
    agent: Agent
    messages: list[Message]
    calls: list[RecordedCall]
    """In the order made. A place has several if drafts were rejected."""
    local_only: bool = False
    supervisor_tier: int | None = None


class Sample(CallFacts, View):
    """One model call: what was known before it, what it replied, and whether the cheap tier would do."""

    id: str
    session: str
    thread: str
    agent: str
    local_only: bool
    serialisation: int
    """The version of the code that made the view."""
    prefix_tokens: int
    """The system prompt and tools, which all threads of the agent share."""
    prompt_tokens: int
    output_tokens: int
    reply: AssistantMessage
    rejected: bool = False
    label: Label | None = None
