"""Anthropic's Messages API."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from pydantic_core import to_json

from uptier.errors import ContextOverflowError
from uptier.providers import base, failures
from uptier.providers.base import CallReader, Completion, Prompt
from uptier.providers.http import Server, read_stream
from uptier.routing.pricing import FIVE_MINUTES, ONE_HOUR
from uptier.transcript import Transcript
from uptier_schemas.base import well_formed
from uptier_schemas.messages import (
    AssistantMessage,
    Message,
    Part,
    Reasoning,
    Reply,
    Stop,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from uptier_schemas.snapshot import Agent, Tier

API_VERSION = "2026-10-21"
_BREAKPOINTS = {
    0: b"}",
    FIVE_MINUTES: b',"cache_control":{"type":"ephemeral"}}',
    ONE_HOUR: b',"cache_control":{"type":"ephemeral","ttl":"1h"}}',
}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_STOPS: dict[str, Stop] = {"max_tokens": "length", "refusal": "refusal"}


class AnthropicProvider:
    def __init__(self, tier: Tier) -> None:
        self._account = tier.account
        self._tier = tier
        self._openings: dict[tuple[str, str], bytes] = {}

    def encode(self, prompt: Prompt) -> bytes:
        key = (prompt.snapshot_id, prompt.agent.name)
        if key not in self._openings:
            self._openings[key] = self._opening(prompt.agent)
        messages = prompt.transcript.window
        pieces = prompt.transcript.encoded(self._account, self._piece).copy()
        # Mark this request's end, and the last request's too: after many parallel calls, that one is
        # further back than the provider looks by itself.
        last_reply = next(
            (seq for seq in reversed(range(len(messages))) if messages[seq].role == "assistant"), 0
        )
        mark = _BREAKPOINTS[prompt.ttl_seconds]
        for seq in ((prompt.lasting_messages or len(pieces)) - 1, last_reply - 1):
            if seq >= 0:
                pieces[seq] = pieces[seq][:-1] + mark
        closing = self._closing(prompt)
        return b"".join([self._openings[key], mark, b'],"messages":[', *pieces, b"]}]", closing, b"}"])

    def _closing(self, prompt: Prompt) -> bytes:
        output: dict[str, Any] = {"effort": self._tier.effort} if self._tier.effort else {}
        if prompt.reply_schema:
            output["format"] = {"type": "json_schema", "schema": prompt.reply_schema}
        no_tools = b',"tool_choice":{"type":"none"}' if prompt.answer_only and prompt.agent.tools else b""
        return no_tools + (b',"output_config":' + to_json(output) if output else b"")

    def _opening(self, agent: Agent) -> bytes:
        """Everything up to the first breakpoint, which is shared by every thread of this agent."""
        body = {**self._envelope(), "max_tokens": self._tier.max_output_tokens}
        if agent.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in agent.tools.values()
            ]
        body["system"] = [{"type": "text", "text": agent.prompt}]
        return to_json(body).removesuffix(b"}]}")

    def _piece(self, message: Message, previous: Message | None) -> bytes:
        """A message's blocks, after whatever joins them to the last ones. Results share one user message."""
        blocks: list[dict[str, Any]]
        if isinstance(message, AssistantMessage):
            blocks = [block for part in message.parts if (block := self._block(part))]
        elif isinstance(message, ToolResult):
            blocks = [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}]
            if message.problem:
                blocks[0]["is_error"] = True
        else:
            blocks = [{"type": "text", "text": message.text}]
        is_reply = message.role == "assistant"
        if previous and (previous.role == "assistant") == is_reply:
            joint = b","
        else:
            joint = b"]}," * bool(previous) + b'{"role":"%s","content":[' % (
                b"assistant" if is_reply else b"user"
            )
        return joint + to_json(blocks)[1:-1]

    def _block(self, part: Part) -> dict[str, Any] | None:
        if isinstance(part, Text):
            return {"type": "text", "text": part.text}
        if isinstance(part, ToolCall):
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        return part.block if part.account == self._account else None

    def send(self, prompt: Prompt, body: bytes, timeout_seconds: float) -> Completion:
        return self._read(self._events(body, timeout_seconds), prompt.transcript)

    def read_whole(self, message: dict[str, Any]) -> Completion:
        return self._read([message], Transcript())

    def _read(self, events: Iterable[dict[str, Any]], transcript: Transcript) -> Completion:
        tier, stream = self._tier, _Assembly()
        read_stream(tier, events, stream)
        if stream.stop_reason in (None, "pause_turn"):
            raise failures.cut_off(tier, "the stream ended early", stream.usage)
        if stream.stop_reason == "model_context_window_exceeded":
            raise ContextOverflowError(f"The reply of {tier.model} ran out of context.", usage=stream.usage)
        return Completion(stream.reply(self._account, CallReader(transcript)), stream.usage)

    def _envelope(self) -> dict[str, Any]:
        return {"model": self._tier.model, "stream": not self._tier.batched}

    def _events(self, body: bytes, timeout_seconds: float) -> Iterator[dict[str, Any]]:
        headers = {"anthropic-version": API_VERSION, "x-api-key": self.key()}
        return self._server.stream("/v1/messages", headers, body, timeout_seconds)

    @property
    def base_url(self) -> str:
        return self._tier.base_url or os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"

    @cached_property
    def _server(self) -> Server:
        return Server(self._tier, self.base_url)

    def key(self) -> str:
        tier = self._tier
        if not tier.api_key_env and (
            tier.local or (tier.base_url and not os.environ.get("ANTHROPIC_API_KEY"))
        ):
            return "none"
        return base.key_from(tier, tier.api_key_env or "ANTHROPIC_API_KEY")


class _Assembly:
    """A message, put together from its stream of events."""

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self._counts: dict[str, Any] = {}
        self._blocks: dict[int, dict[str, Any]] = {}
        self._deltas: dict[int, dict[str, list[str]]] = {}

    def add(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "content_block_delta":
                if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                    self._deltas.setdefault(event["index"], {}).setdefault(field, []).append(
                        event["delta"][field]
                    )
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "message_start" | "message":
                message = event.get("message", event)
                self._blocks = dict(enumerate(message.get("content") or ()))
                self._update(message, message.get("usage"))
            case "message_delta":
                self._update(event["delta"], event.get("usage"))

    def _update(self, message: dict[str, Any], counts: dict[str, Any] | None) -> None:
        self.stop_reason = message.get("stop_reason") or self.stop_reason
        # Counts are cumulative: a later one replaces an earlier one, unless it is null.
        self._counts |= {name: count for name, count in (counts or {}).items() if count is not None}

    @property
    def usage(self) -> Usage | None:
        counts = self._counts
        if not counts:
            return None
        for_an_hour = counts.get("cache_creation", {}).get("ephemeral_1h_input_tokens") or 0
        return Usage(
            input_tokens=counts.get("input_tokens", 0),
            cache_read_tokens=counts.get("cache_read_input_tokens", 0),
            cache_write_5m_tokens=counts.get("cache_creation_input_tokens", 0) - for_an_hour,
            cache_write_1h_tokens=for_an_hour,
            output_tokens=counts.get("output_tokens", 0),
        )

    def reply(self, account: str, reader: CallReader) -> Reply:
        parts: list[Part] = []
        stop = _STOPS.get(self.stop_reason or "", "complete")
        blocks = {} if self.stop_reason == "schema_enforcement_failed" else self._blocks
        for index, block in blocks.items():
            for field, pieces in self._deltas.get(index, {}).items():
                block[field] = well_formed((block.get(field) or "") + "".join(pieces))
            if block["type"] == "text" and block["text"].strip():
                parts.append(Text(text=well_formed(block["text"])))
            elif block["type"] == "tool_use":
                was_cut = stop == "length" and index == max(blocks)
                raw = block.get("partial_json") or (
                    "{" if was_cut else to_json(block.get("input") or {}).decode()
                )
                parts.append(reader.read(block["id"], block["name"], raw))
            elif block.get("signature") or block["type"] == "redacted_thinking":
                parts.append(Reasoning(account=account, block=block))
        return Reply(message=AssistantMessage(parts=tuple(parts)), stop=stop)
