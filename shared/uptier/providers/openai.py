"""Chat completions, as vLLM, Ollama, llama.cpp and others serve them."""

import json
import re
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from pydantic_core import to_json

from uptier.errors import ModelError
from uptier.home import models_url_file
from uptier.providers import base, failures
from uptier.providers.base import CallReader, Completion, Prompt
from uptier.providers.http import Server, read_stream
from uptier.providers.ollama import TruncationGuard
from uptier_schemas.base import well_formed
from uptier_schemas.messages import (
    AssistantMessage,
    Message,
    Part,
    Reply,
    Stop,
    Text,
    ToolResult,
    Usage,
    UserMessage,
)
from uptier_schemas.snapshot import Agent, Tier

_CLOSE = b'"}'
_STOPS: dict[str, Stop] = {"length": "length", "content_filter": "refusal"}
_LEAKED_REASONING = re.compile(r"\A\s*(<think>|<\|channel>thought).*?(</think>|<channel\|>|\Z)", re.DOTALL)
_CALL_AS_TEXT = ("<tool_call>", "<|tool_call", "[TOOL_CALLS]")


class OpenAIProvider:
    def __init__(self, tier: Tier) -> None:
        self._tier = tier
        self._server_at = cache(partial(Server, tier))
        self._guard = TruncationGuard(tier)
        self._openings: dict[tuple[str, str], bytes] = {}

    def encode(self, prompt: Prompt) -> bytes:
        key = (prompt.snapshot_id, prompt.agent.name)
        if key not in self._openings:
            self._openings[key] = self._opening(prompt.agent)
        options = b',"tool_choice":"none"' if prompt.answer_only and prompt.agent.tools else b""
        if prompt.reply_schema:
            options += b',"response_format":' + to_json(response_format(prompt.reply_schema))
        return b"".join(
            [self._openings[key], *prompt.transcript.encoded("openai", _piece), _CLOSE, b"]", options, b"}"]
        )

    def _settings(self) -> dict[str, Any]:
        tier = self._tier
        is_openai_itself = (tier.base_url or "").startswith("https://api.openai.com")
        return {
            "model": tier.model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_completion_tokens" if is_openai_itself else "max_tokens": tier.max_output_tokens,
            **({"reasoning_effort": tier.effort} if tier.effort else {}),
        }

    def _opening(self, agent: Agent) -> bytes:
        """Everything up to the system message, which is left open like every piece."""
        body = self._settings()
        if agent.tools:
            described = (
                tool.model_dump(include={"name", "description", "parameters"})
                for tool in agent.tools.values()
            )
            body["tools"] = [{"type": "function", "function": function} for function in described]
        body["messages"] = [{"role": "system", "content": agent.prompt}]
        return to_json(body).removesuffix(_CLOSE + b"]}")

    def send(self, prompt: Prompt, body: bytes, timeout_seconds: float) -> Completion:
        tier, server, stream = self._tier, self._server_at(self._base_url()), Assembly()
        headers = (
            {"authorization": f"Bearer {base.key_from(tier, tier.api_key_env)}"} if tier.api_key_env else {}
        )
        window = self._guard.check_before(server, prompt, len(body))
        read_stream(tier, server.stream("/chat/completions", headers, body, timeout_seconds), stream)
        if stream.finish_reason in (None, "abort", "error"):
            raise failures.cut_off(tier, "the stream ended early", stream.usage)
        self._guard.check_after(window, prompt, stream.usage)
        parts = self._parts(prompt, stream, CallReader(prompt.transcript))
        reply = Reply(
            message=AssistantMessage(parts=tuple(parts)),
            stop=_STOPS.get(stream.finish_reason or "", "complete"),
        )
        return Completion(reply, stream.usage)

    def _parts(self, prompt: Prompt, stream: "Assembly", reader: CallReader) -> list[Part]:
        text = stream.text
        if prompt.agent.tools and not stream.calls and text.startswith(_CALL_AS_TEXT):
            problem = "the server left the call as plain text, so its tool-call parser may not suit the model"
            return [reader.read("", "", "").model_copy(update={"malformed": problem})]
        if stream.calls and stream.finish_reason == "length" and not stream.calls[-1].arguments:
            stream.calls[
                -1
            ].arguments = "{"  # cut off before its arguments, which is not the same as having none
        calls = [reader.read(call.id, call.name, call.arguments) for call in stream.calls]
        return [Text(text=text), *calls] if text else [*calls]

    def _base_url(self) -> str:
        if self._tier.base_url:
            return self._tier.base_url
        try:
            return models_url_file().read_text().strip() + "/v1"
        except FileNotFoundError:
            raise ModelError(
                f"Tier {self._tier.name} needs the local stack's models, which are not running."
            ) from None


def response_format(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def _piece(message: Message, previous: Message | None) -> bytes:
    """Each message is left open in its text, so that a note can be added to it as the next piece.

    Many chat templates refuse a user message that does not follow a reply.
    """
    if isinstance(message, UserMessage) and previous and previous.role != "assistant":
        return to_json(f"\n\n{message.text}")[1:-1]
    encoded: dict[str, Any] = {"role": message.role}
    if isinstance(message, ToolResult):
        encoded["tool_call_id"] = message.call_id
    elif isinstance(message, AssistantMessage) and message.calls:
        encoded["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": to_json(call.arguments)},
            }
            for call in message.calls
        ]
    is_error = isinstance(message, ToolResult) and message.problem
    encoded["content"] = f"Error: {message.text}" if is_error else message.text
    return _CLOSE + b"," + to_json(encoded).removesuffix(_CLOSE)


@dataclass
class _RawCall:
    id: str
    name: str = ""
    arguments: str = ""


class Assembly:
    """A reply, put together from its chunks. Reasoning is left out: no other model may be sent it."""

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self.usage: Usage | None = None
        self.calls: list[_RawCall] = []
        self._by_index: dict[object, _RawCall] = {}
        self._text: list[str] = []

    @property
    def text(self) -> str:
        return _LEAKED_REASONING.sub("", well_formed("".join(self._text))).strip()

    def add(self, chunk: dict[str, Any]) -> None:
        if counts := chunk.get("usage"):
            cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            self.usage = Usage(
                input_tokens=counts["prompt_tokens"] - cached,  # their count includes the cached tokens
                cache_read_tokens=cached,
                output_tokens=counts.get("completion_tokens") or 0,
            )
        for choice in chunk.get("choices") or ():
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            delta = choice.get("delta") or choice.get("message") or {}
            self._text.append(delta.get("content") or "")
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)

    def _add_to_call(self, piece: dict[str, Any]) -> None:
        function, index = piece.get("function") or {}, piece.get("index")
        call = self._by_index.get(index)
        # Some servers number every call 0, or not at all. Then a name with a new id starts the next one.
        if call is None or (
            function.get("name") and (index is None or piece.get("id") not in (None, "", call.id))
        ):
            call = self._by_index[index] = _RawCall(piece.get("id") or "")
            self.calls.append(call)
        call.name = function.get("name") or call.name
        arguments = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
