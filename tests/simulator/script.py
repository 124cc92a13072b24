"""What a script is shown, and what it may answer."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]


class Result(NamedTuple):
    """A tool result in the history. The OpenAI wire has no error flag, so `is_error` is false there."""

    name: str
    text: str
    is_error: bool


@dataclass(slots=True)
class Usage:
    """Token counts that do not overlap, whichever wire carried them."""

    input: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    output: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write_5m + self.cache_write_1h


@dataclass(slots=True, eq=False)
class Request:
    """A valid request. It describes all that the client sent, even when the model saw it `truncated`."""

    wire: Literal["anthropic", "bedrock", "openai"]
    model: str
    stream: bool
    body: Json = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    system: str = ""
    tools: list[str] = field(default_factory=list)
    tools_allowed: bool = True
    user_texts: list[str] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    last_results: list[Result] = field(default_factory=list)  # since the last assistant message
    rounds: int = 0  # assistant messages with tool calls since the last user text
    truncated: bool = False
    arrived_at: float = 0.0
    finished_at: float | None = None
    usage: Usage = field(default_factory=Usage)
    cost: Decimal = Decimal(0)


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call. String arguments go out untouched, so they can be malformed."""

    name: str
    arguments: Json | str = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    """A billed answer, sent as scripted even if it is longer than `max_tokens`.

    The response starts once `delay_seconds` have passed and `until` is set. `cut` ends it early: "clean" as
    if it were complete, "abort" by dropping the connection, "overloaded" with an error. Anthropic's names for
    `stop_reason` are translated on the OpenAI wire; any other name goes out as it is.
    """

    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str | None = None
    stop_reason: str | None = None
    delay_seconds: float = 0
    until: threading.Event | None = None
    cut: Literal["clean", "abort", "overloaded"] | None = None

    def __post_init__(self) -> None:
        if self.cut not in (None, "clean", "abort", "overloaded"):
            raise ValueError(f"cut must be 'clean', 'abort' or 'overloaded', not {self.cut!r}")


@dataclass(frozen=True, slots=True)
class Fault:
    """An error response, never billed. `type` defaults to the wire's usual name for `status`."""

    status: int
    type: str | None = None
    message: str = ""
    retry_after: float | str | None = None
    error_code: str | None = None


Script = Callable[[Request], Reply | Fault | str]
