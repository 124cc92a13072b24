"""What happens in a run, in the order in which it was committed."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from uptier_schemas.base import Contract
from uptier_schemas.messages import Problem
from uptier_schemas.runs import Status

MAX_EVENT_ID = 2**63 - 1


class _Event(Contract):
    id: int = Field(description="It grows within a run, with gaps.")


class StatusEvent(_Event):
    """The run's status has changed."""

    type: Literal["status"] = "status"
    status: Status
    at: datetime


class _InThread(_Event):
    thread: str
    agent: str
    step: str


class CallEvent(_InThread):
    """A model is about to be called."""

    type: Literal["call"] = "call"
    tier: str
    model: str
    reason: str
    at: datetime


class AskedTool(Contract):
    step: str = Field(description="That of its result.")
    tool: str
    arguments: dict[str, Any]


class ReplyEvent(_InThread):
    """A reply has entered its thread. A rejected draft never does."""

    type: Literal["reply"] = "reply"
    text: str
    tool_calls: list[AskedTool]


class ResultEvent(_InThread):
    """A tool or a specialist has returned."""

    type: Literal["result"] = "result"
    text: str = Field(description="Its start.")
    problem: Problem | None


Event = Annotated[StatusEvent | CallEvent | ReplyEvent | ResultEvent, Field(discriminator="type")]
