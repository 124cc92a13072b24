"""Anthropic's Messages API, direct and on Bedrock. The SDK signs and sends bytes that are encoded here."""

import os
from typing import Any
from urllib.parse import quote

import anthropic
import httpx2
from pydantic_core import to_json

from uptier.errors import ContextOverflowError, ModelError
from uptier.pool import Pool
from uptier.providers import base, failures
from uptier.providers.base import CallReader, Completion, Prompt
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

_BREAKPOINT = b',"cache_control":{"type":"ephemeral"}}'
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_STOPS: dict[str, Stop] = {"max_tokens": "length", "refusal": "refusal"}

Client = anthropic.Anthropic | anthropic.AnthropicBedrock


class AnthropicProvider:
    cache_seconds = 300.0

    def __init__(self, tier: Tier) -> None:
        self.account = base.account_of(tier)
        self._tier = tier
        self._clients = Pool(self._connect, base.MAX_CLIENTS)
        self._openings: dict[tuple[str, str], bytes] = {}
        on_bedrock = tier.provider == "bedrock"
        self._path = (
            f"/model/{quote(tier.model, safe=':')}/invoke-with-response-stream"
            if on_bedrock
            else "/v1/messages"
        )

    def encode(self, prompt: Prompt) -> bytes:
        key = (prompt.snapshot_id, prompt.agent.name)
        if key not in self._openings:
            self._openings[key] = self._opening(prompt.agent)
        messages = prompt.transcript.messages
        pieces = prompt.transcript.encoded(self.account, self._piece).copy()
        # Mark this request's end, and the last request's too: after many parallel calls, that one is
        # further back than the provider looks by itself.
        last_reply = next(
            (seq for seq in reversed(range(len(messages))) if messages[seq].role == "assistant"), 0
        )
        for seq in (len(pieces) - 1, last_reply - 1):
            if seq >= 0:
                pieces[seq] = pieces[seq][:-1] + _BREAKPOINT
        no_tools = b',"tool_choice":{"type":"none"}' if prompt.answer_only and prompt.agent.tools else b""
        return b"".join([self._openings[key], *pieces, b"]}]", no_tools, b"}"])

    def _opening(self, agent: Agent) -> bytes:
        """Everything before the messages. Its breakpoint is shared by every thread of this agent."""
        tier = self._tier
        on_bedrock = tier.provider == "bedrock"
        body: dict[str, Any] = (
            {"anthropic_version": "bedrock-2023-05-31"}
            if on_bedrock
            else {"model": tier.model, "stream": True}
        )
        body["max_tokens"] = tier.max_output_tokens
        if tier.effort:
            body["output_config"] = {"effort": tier.effort}
        if agent.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in agent.tools.values()
            ]
        body["system"] = [{"type": "text", "text": agent.prompt, "cache_control": {"type": "ephemeral"}}]
        return to_json(body)[:-1] + b',"messages":['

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
        return part.block if part.account == self.account else None

    def send(self, prompt: Prompt, body: bytes, timeout_seconds: float) -> Completion:
        tier, stream = self._tier, _Assembly()
        with self._clients.borrow() as client:
            try:
                with client.post(
                    self._path,
                    cast_to=object,
                    content=body,
                    options={"timeout": base.timeouts(timeout_seconds)},
                    stream=True,
                    stream_cls=anthropic.Stream[Any],
                ) as events:
                    if "json" in events.response.headers.get(
                        "content-type", ""
                    ):  # some gateways never stream
                        events.response.read()
                        stream.add({"type": "message_start", "message": events.response.json()})
                    else:
                        for event in base.within(timeout_seconds, events):
                            stream.add(event)
            except anthropic.APIStatusError as error:
                raise failures.from_response(
                    tier, error.status_code, error.body, error.response.headers, stream.usage
                ) from None
            except anthropic.APIConnectionError as error:
                raise failures.from_transport(
                    tier, client.base_url, error.__cause__ or error, stream.usage
                ) from None
            except (httpx2.HTTPError, ValueError, LookupError) as error:
                raise failures.from_transport(tier, client.base_url, error, stream.usage) from None
            except anthropic.AnthropicError as error:  # raised before anything is sent
                raise ModelError(f"Tier {tier.name}: {error}") from None
        if stream.stop_reason in (None, "pause_turn"):
            raise base.cut_off(tier, "the stream ended early", stream.usage)
        if stream.stop_reason == "model_context_window_exceeded":
            raise ContextOverflowError(f"The reply of {tier.model} ran out of context.", usage=stream.usage)
        return Completion(stream.reply(self.account, CallReader(prompt.transcript)), stream.usage)

    def _connect(self) -> Client:
        tier = self._tier
        options: dict[str, Any] = {
            "base_url": tier.base_url,
            "http_client": base.http_client(tier),
            "max_retries": 0,  # the SDK would sleep through retry-after while it holds a worker
        }
        if tier.api_key_env:
            options["api_key"] = base.key_from(tier, tier.api_key_env)
        if tier.provider == "bedrock":
            try:
                return anthropic.AnthropicBedrock(aws_region=tier.region, **options)
            except ValueError:
                raise ModelError(
                    f"Tier {tier.name} needs an AWS region. Set its `region`, or AWS_REGION."
                ) from None
        if "api_key" not in options:
            needs_none = tier.local or (tier.base_url and not os.environ.get("ANTHROPIC_API_KEY"))
            options["api_key"] = "none" if needs_none else base.key_from(tier, "ANTHROPIC_API_KEY")
        return anthropic.Anthropic(**options)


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
            case "message_start":
                self._blocks = dict(enumerate(event["message"].get("content") or ()))
                self._update(event["message"], event["message"].get("usage"))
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
