"""What every provider offers, and the parts of reading a reply that they share."""

import os
import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from pydantic_core import from_json

from uptier.providers.failures import AccessError
from uptier.routing.pricing import FIVE_MINUTES
from uptier.transcript import Transcript
from uptier_schemas.base import well_formed
from uptier_schemas.messages import Reply, ToolCall, Usage
from uptier_schemas.snapshot import Agent, Tier

MAX_ARGUMENT_DEPTH = 50
_PORTABLE = re.compile(r"[a-zA-Z0-9_-]{1,64}")


@dataclass(frozen=True, slots=True)
class Prompt:
    agent: Agent
    transcript: Transcript
    snapshot_id: str
    answer_only: bool = False
    tokens: int = 0
    """An estimate of its size."""
    counted_tokens: int = 0
    counted_messages: int = 0
    """What this same model counted at the thread's last call, and how many messages that was for."""
    ttl_seconds: int = FIVE_MINUTES
    """How long to cache it, where that is asked for. 0: nothing will follow it."""
    lasting_messages: int | None = None
    """Only so many will begin another prompt. Usually all of them will."""
    reply_schema: dict[str, Any] | None = None
    """The reply is to be JSON of this shape."""


class Completion(NamedTuple):
    reply: Reply
    usage: Usage | None
    """None if the server did not say."""


class Provider(Protocol):
    def encode(self, prompt: Prompt) -> bytes: ...

    def send(self, prompt: Prompt, body: bytes, timeout_seconds: float) -> Completion:
        """Make one attempt. Anything but a whole reply raises a `ModelError`."""


def strict_object(**properties: object) -> dict[str, Any]:
    """The JSON schema of an object with just these properties, as structured output demands."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def key_from(tier: Tier, variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key or not key.isascii() or not key.isprintable():
        raise AccessError(f"Tier {tier.name} needs an API key. Set {variable} where the workers run.")
    return key


class CallReader:
    """Makes a reply's tool calls safe to store, and to replay to any provider."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._ids: set[str] = set()

    def read(self, given_id: str, name: str, raw_arguments: str) -> ToolCall:
        # A usable id is kept, since signed thinking binds it. Others hold odd characters or come twice.
        call_id, suffix = given_id, len(self._ids)
        while (
            not _PORTABLE.fullmatch(call_id) or call_id in self._ids or call_id in self._transcript.call_ids
        ):
            call_id, suffix = f"call_{len(self._transcript.messages)}_{suffix}", suffix + 1
        self._ids.add(call_id)
        name = name if _PORTABLE.fullmatch(name) else re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "unnamed"
        try:
            return ToolCall(id=call_id, name=name, arguments=_arguments(raw_arguments))
        except ValueError as error:
            return ToolCall(id=call_id, name=name, arguments={}, malformed=str(error))


def _arguments(raw: str) -> dict[str, Any]:
    value = from_json(well_formed(raw).strip() or "{}", allow_inf_nan=False)
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    level: list[Any] = [value]
    for _ in range(MAX_ARGUMENT_DEPTH):
        nested = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        level = [item for each in nested for item in each]
        if not level:
            return value
        if any(item in (float("inf"), float("-inf")) for item in level):
            raise ValueError("a number is too large")
    raise ValueError(f"nested more than {MAX_ARGUMENT_DEPTH} deep")
