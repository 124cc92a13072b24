"""Rules for the prompt of a Messages request.

One pass checks each block, describes it to the script and adds it to the prefix. A block is identified by its
content alone: neither its cache marker nor the order of its own fields matters, but the key order of a schema
or of a tool input does, because the model reads those as text.
"""

import re

from .anthropic_options import cache_settings
from .anthropic_tools import read_tools
from .cache import FIVE_MINUTES, ONE_HOUR, BlockPrompt
from .encoding import count_tokens, dumps
from .models import Model
from .rejection import RejectedError, check_fields
from .script import Json, Request, Result
from .signatures import Signer

MAX_BREAKPOINTS = 4

_TOOL_ID = re.compile(r"[a-zA-Z0-9_-]+")
_TTL_SECONDS = {"5m": FIVE_MINUTES, "1h": ONE_HOUR}


def _shape(required: str, optional: str = "") -> tuple[set[str], set[str]]:
    return set(required.split()), set(f"{required} {optional}".split())


_MESSAGE = _shape("role content")
_MARKER = _shape("type", "ttl")
_BLOCKS = {
    "text": _shape("type text", "cache_control citations"),
    "image": _shape("type source", "cache_control"),
    "document": _shape("type source", "cache_control citations context title"),
    "thinking": _shape("type thinking signature"),
    "tool_use": _shape("type id name input", "cache_control caller toolset_name"),
    "tool_result": _shape("type tool_use_id", "cache_control content is_error toolset_name"),
}
_KINDS_BY_ROLE = {
    "system": ("text",),
    "user": ("text", "tool_result", "image", "document"),
    "assistant": ("text", "tool_use", "thinking"),
}


class PromptReader:
    def __init__(self, request: Request, model: Model, signer: Signer) -> None:
        self._request = request
        self._model = model
        self._signer = signer
        self._prompt = BlockPrompt(model.cache_minimum_tokens, merges_tool_runs=request.wire == "anthropic")
        self._call_ids: set[str] = set()
        self._unanswered: dict[str, str] = {}  # call id -> tool name
        self._digest_before_turn = 0
        self._has_images = False

    def read(self) -> BlockPrompt:
        body, prompt = self._request.body, self._prompt
        self._read_tools(body.get("tools", []))
        self._read_system(body.get("system") or [])
        prompt.first_message = len(prompt.prefixes)
        self._read_messages(body["messages"])
        if marker := body.get("cache_control"):
            self._mark(marker, "cache_control")
        prompt.settings = (cache_settings(body), self._has_images)
        self._request.tools_allowed = body.get("tool_choice", {}).get("type") != "none"
        if (window := self._model.context_tokens) < prompt.tokens:
            raise RejectedError(f"prompt is too long: {prompt.tokens} tokens > {window} maximum")
        return prompt

    def _read_tools(self, tools: list[Json]) -> None:
        for name, tokens, digest, marker in read_tools(dumps(tools)):
            self._request.tools.append(name)
            self._prompt.add("tool", tokens, digest)
            if marker:
                self._mark(marker, f"tools.{len(self._request.tools) - 1}")

    def _read_system(self, system: str | list[Json]) -> None:
        blocks = _as_blocks(system)
        for index, block in enumerate(blocks):
            self._read_block(block, "system", f"system.{index}")
        self._request.system = "\n\n".join(block["text"] for block in blocks)

    def _read_messages(self, messages: list[Json]) -> None:
        if not messages:
            raise RejectedError("messages: at least one message is required")
        role = None
        for index, message in enumerate(messages):
            path = f"messages.{index}"
            check_fields(message, path, *_MESSAGE)
            previous_role, role = role, message["role"]
            if role not in _KINDS_BY_ROLE:
                raise RejectedError(f"{path}.role: unexpected role {role!r}")
            if index == 0 and role != "user":
                raise RejectedError(f"{path}: the first message must have the user role")
            if not message["content"]:
                raise RejectedError(f"{path}: content must be non-empty")
            if role == "assistant" and previous_role != "assistant":
                self._digest_before_turn = self._prompt.digest
                self._request.last_results = []
            self._read_content(_as_blocks(message["content"]), role, path)
        self._require_answers(path)
        if role == "assistant" and not self._model.allows_prefill:
            raise RejectedError(f"{path}: this model does not support prefill; end with a user message")

    def _read_content(self, blocks: list[Json], role: str, path: str) -> None:
        results_are_due = bool(self._unanswered)
        for index, block in enumerate(blocks):
            if results_are_due and block["type"] != "tool_result":
                self._require_answers(path)
                results_are_due = False
            self._read_block(block, role, f"{path}.content.{index}")
        if results_are_due:
            self._require_answers(path)
        if self._unanswered:
            self._request.rounds += 1

    def _require_answers(self, path: str) -> None:
        if self._unanswered:
            raise RejectedError(
                f"{path}: each tool_use needs a tool_result at the start of the next user message; "
                f"none was found for {', '.join(self._unanswered)}"
            )

    def _read_block(self, block: Json, role: str, path: str) -> None:
        kind = _check_block(block, _KINDS_BY_ROLE[role], path)
        if kind == "tool_use":
            self._read_call(block, path)
        elif kind == "tool_result":
            self._read_result(block, path)
        elif kind == "thinking":
            self._read_thinking(block, path)
        elif kind == "text":
            self._prompt.add(kind, count_tokens(block["text"]), role, block["text"])
            if role == "user":
                self._request.user_texts.append(block["text"])
                self._request.rounds = 0
        else:
            source = self._read_media(block)
            self._prompt.add(kind, count_tokens(source), source)
        if marker := block.get("cache_control"):
            self._mark(marker, path)

    def _read_call(self, block: Json, path: str) -> None:
        call_id, name = block["id"], block["name"]
        if not _TOOL_ID.fullmatch(call_id):
            raise RejectedError(f"{path}.tool_use.id: String should match pattern '^{_TOOL_ID.pattern}$'")
        if call_id in self._call_ids:
            raise RejectedError(f"{path}: tool_use ids must be unique, but {call_id} repeats")
        # Looser than the rule for definitions: a history may hold a name that the model made up.
        if not 1 <= len(name) <= 200:
            raise RejectedError(f"{path}.tool_use.name: String should have 1 to 200 characters")
        if not isinstance(block["input"], dict):
            raise RejectedError(f"{path}.tool_use.input: Input should be an object")
        self._call_ids.add(call_id)
        self._unanswered[call_id] = name
        content = name.encode() + dumps(block["input"])
        self._prompt.add("tool_use", count_tokens(content), call_id, content)

    def _read_result(self, block: Json, path: str) -> None:
        call_id, content = block["tool_use_id"], block.get("content", "")
        if (name := self._unanswered.pop(call_id, None)) is None:
            raise RejectedError(f"{path}: tool_result {call_id} has no open tool_use in the previous message")
        is_error = block.get("is_error", False)
        if is_error and not content:
            raise RejectedError(f"{path}.tool_result: content cannot be empty when is_error is true")
        text, media, markers = content, b"", []
        if not isinstance(content, str):
            for index, part in enumerate(content):
                _check_block(part, ("text", "image", "document"), f"{path}.content.{index}")
            text = "\n".join(part["text"] for part in content if part["type"] == "text")
            media = b"".join(self._read_media(part) for part in content if part["type"] != "text")
            markers = [part["cache_control"] for part in content if part.get("cache_control")]
        result = Result(name, text, is_error)
        self._request.results.append(result)
        self._request.last_results.append(result)
        self._prompt.add("tool_result", count_tokens(text) + count_tokens(media), call_id, result, media)
        for marker in markers:
            self._mark(marker, path)

    def _read_thinking(self, block: Json, path: str) -> None:
        thinking, signature = block["thinking"], block["signature"]
        if not self._signer.issued(signature, thinking):
            raise RejectedError(f"{path}: Invalid `signature` in `thinking` block")
        if self._model.binds_thinking and not self._signer.follows(signature, self._digest_before_turn):
            raise RejectedError(
                f"{path}: Invalid `signature` in `thinking` block: "
                "the system prompt, tools or earlier messages were edited after it was written"
            )
        self._prompt.add("thinking", count_tokens(thinking), signature)

    def _read_media(self, block: Json) -> bytes:
        self._has_images |= block["type"] == "image"
        return dumps(block["source"])

    def _mark(self, marker: Json, path: str) -> None:
        """Put a breakpoint on the block that was added last."""
        check_fields(marker, f"{path}.cache_control", *_MARKER)
        ttl = _TTL_SECONDS.get(marker.get("ttl", "5m"))
        if marker["type"] != "ephemeral" or ttl is None:
            raise RejectedError(f"{path}: cache_control must be ephemeral, with a ttl of 5m or 1h")
        breakpoints = self._prompt.breakpoints
        if ttl == ONE_HOUR and FIVE_MINUTES in breakpoints.values():
            raise RejectedError(f"{path}: a 1h cache_control cannot come after a 5m one")
        if breakpoints.setdefault(len(self._prompt.prefixes) - 1, ttl) != ttl:
            raise RejectedError(f"{path}: this block already has a cache_control with another ttl")
        if len(breakpoints) > MAX_BREAKPOINTS:
            raise RejectedError(f"{path}: at most {MAX_BREAKPOINTS} blocks may have cache_control")


def _as_blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _check_block(block: Json, kinds: tuple[str, ...], path: str) -> str:
    kind = block["type"]
    if kind not in kinds:
        raise RejectedError(f"{path}: a block of type {kind!r} is not allowed here")
    check_fields(block, path, *_BLOCKS[kind])
    if kind == "text" and (not block["text"] or block["text"].isspace()):
        raise RejectedError(f"{path}: text content blocks must contain non-whitespace text")
    return kind
