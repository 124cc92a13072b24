"""A thread's messages, in a form that belongs to no provider."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from uptier_schemas.base import Contract
from uptier_schemas.memory import Recall


class Text(Contract):
    kind: Literal["text"] = "text"
    text: str


class Reasoning(Contract):
    """A signed thinking block. It is replayed, unchanged, only to the account that wrote it."""

    kind: Literal["reasoning"] = "reasoning"
    account: str
    block: dict[str, Any]


class ToolCall(Contract):
    kind: Literal["call"] = "call"
    id: str
    name: str
    arguments: dict[str, Any]
    malformed: str | None = None
    """Why the arguments could not be read. They are then empty, so that the call can be replayed."""


Part = Annotated[Text | Reasoning | ToolCall, Field(discriminator="kind")]


class Segment(Contract):
    """From here on, models are shown this message in place of those before `keep_from`."""

    keep_from: int


class UserMessage(Contract):
    role: Literal["user"] = "user"
    text: str
    note: bool = False
    """Uptier wrote it, within a turn. Any other user message starts a turn."""
    recall: Recall | None = None
    """The note gives these memories."""
    segment: Segment | None = None


class AssistantMessage(Contract):
    role: Literal["assistant"] = "assistant"
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, Text)).strip()

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    def without_reasoning(self) -> "AssistantMessage":
        """For showing it after other messages than those to which its signed blocks are bound."""
        return AssistantMessage(parts=tuple(part for part in self.parts if not isinstance(part, Reasoning)))


Problem = Literal["invalid", "failed", "stopped"]
"""The model asked wrongly; the tool went wrong; or a cap, a cancellation or a person stopped the call."""


class ToolResult(Contract):
    role: Literal["tool"] = "tool"
    call_id: str
    text: str
    problem: Problem | None = None


Message = Annotated[UserMessage | AssistantMessage | ToolResult, Field(discriminator="role")]
parse_message = TypeAdapter[Message](Message, config=ConfigDict(defer_build=True)).validate_json


class Usage(Contract):
    """The tokens of one model call. The counts are disjoint, as their prices differ."""

    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_5m_tokens: int = 0
    cache_write_1h_tokens: int = 0
    output_tokens: int = 0

    @property
    def prompt_tokens(self) -> int:
        written = self.cache_write_5m_tokens + self.cache_write_1h_tokens
        return self.input_tokens + self.cache_read_tokens + written


Stop = Literal["complete", "length", "refusal"]


class Reply(Contract):
    """What a model answered."""

    message: AssistantMessage
    stop: Stop = "complete"
