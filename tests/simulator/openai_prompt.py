"""Rules for a chat completion request: whatever OpenAI, vLLM or llama.cpp would refuse is refused."""

import re

import orjson

from .cache import PagedPrompt
from .encoding import BYTES_PER_TOKEN, count_tokens, dumps
from .models import Model
from .rejection import RejectedError
from .script import Json, Request, Result

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def read_prompt(request: Request, model: Model) -> PagedPrompt:
    body = request.body
    if body.get("stream_options") and not request.stream:
        raise RejectedError("stream_options: allowed only when stream is true")
    preamble = _read_tools(request)
    turns = _read_messages(request)
    if body["messages"][0]["role"] in ("system", "developer"):
        preamble += turns.pop(0)
    if model.overflow == "ollama":
        return PagedPrompt(_truncate(request, preamble, turns, model.context_tokens * BYTES_PER_TOKEN))
    content = preamble + b"".join(turns)
    _check_fit(count_tokens(content), body.get("max_completion_tokens") or body.get("max_tokens") or 0, model)
    return PagedPrompt(content)


def _read_tools(request: Request) -> bytes:
    tools, choice = request.body.get("tools"), request.body.get("tool_choice")
    request.tools_allowed = choice != "none"
    if tools is None:
        if choice is not None:
            raise RejectedError("tool_choice: allowed only when tools are given")
        return b""
    if not tools:
        raise RejectedError("tools: must not be empty; leave the field out instead")
    for index, tool in enumerate(tools):
        name = tool["function"]["name"]
        if tool["type"] != "function" or not _TOOL_NAME.fullmatch(name):
            raise RejectedError(
                f"tools.{index}: must be a function whose name matches ^{_TOOL_NAME.pattern}$"
            )
        request.tools.append(name)
    if choice not in (None, "auto", "none", "required") and choice["function"]["name"] not in request.tools:
        raise RejectedError("tool_choice: the forced tool is not among the tools")
    return dumps(tools)


def _read_messages(request: Request) -> list[bytes]:
    """Each message as a chat template would spell it."""
    if not request.body["messages"]:
        raise RejectedError("messages: at least one message is required")
    turns = []
    unanswered: dict[str, str] = {}  # call id -> tool name
    for index, message in enumerate(request.body["messages"]):
        path, role = f"messages.{index}", message["role"]
        texts = _texts(message, path)
        text = "\n".join(texts)
        if role != "tool":
            _require_answers(unanswered, path)
        if role == "tool":
            if (name := unanswered.pop(message["tool_call_id"], None)) is None:
                raise RejectedError(f"{path}: a tool message must answer one of the preceding tool_calls")
            request.results.append(result := Result(name, text, False))
            request.last_results.append(result)
        elif role == "assistant":
            request.last_results = []
            if message.get("tool_calls") is not None:
                text += _read_calls(message["tool_calls"], unanswered, f"{path}.tool_calls")
                request.rounds += 1
        elif role == "user":
            request.user_texts += texts
            request.rounds = 0
        elif role not in ("system", "developer"):
            raise RejectedError(f"{path}.role: unexpected role {role!r}")
        elif index > 0:
            raise RejectedError(f"{path}: only one system message is allowed, and it must come first")
        else:
            request.system = text
        turns.append(f"<{role}>{text}\n".encode())
    _require_answers(unanswered, "messages")
    return turns


def _texts(message: Json, path: str) -> list[str]:
    content = message.get("content")
    if isinstance(content, str):
        return [content]
    if content is None and not message.get("tool_calls"):
        raise RejectedError(f"{path}.content: required unless the message has tool_calls")
    return [part["text"] for part in content or () if part["type"] == "text"]


def _read_calls(calls: list[Json], unanswered: dict[str, str], path: str) -> str:
    if not calls:
        raise RejectedError(f"{path}: must not be empty; leave the field out instead")
    text = ""
    for index, call in enumerate(calls):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        if call["type"] != "function" or not name or not call["id"] or call["id"] in unanswered:
            raise RejectedError(f"{path}.{index}: must be a named function call with an id of its own")
        if not _is_json_object(arguments):
            raise RejectedError(
                f"{path}.{index}.function.arguments: must be a string of valid JSON (an object)"
            )
        unanswered[call["id"]] = name
        text += name + arguments
    return text


def _is_json_object(arguments: str) -> bool:
    try:
        return isinstance(orjson.loads(arguments), dict)
    except orjson.JSONDecodeError:
        return False


def _require_answers(unanswered: dict[str, str], path: str) -> None:
    if unanswered:
        raise RejectedError(f"{path}: these tool_calls have no tool message: {', '.join(unanswered)}")


def _check_fit(prompt_tokens: int, max_tokens: int, model: Model) -> None:
    """vLLM reserves room for the whole completion; llama.cpp looks at the prompt alone."""
    window = model.context_tokens
    if model.overflow == "llamacpp":
        if prompt_tokens >= window:
            raise RejectedError(
                f"request ({prompt_tokens} tokens) exceeds the available context size ({window} tokens)",
                type="exceed_context_size_error",
                n_prompt_tokens=prompt_tokens,
                n_ctx=window,
            )
    elif prompt_tokens + max(max_tokens, 1) > window:
        raise RejectedError(
            f"This model's maximum context length is {window} tokens, but the request needs "
            f"{prompt_tokens + max_tokens} ({prompt_tokens} in the messages, {max_tokens} in the completion)."
        )


def _truncate(request: Request, preamble: bytes, turns: list[bytes], window_bytes: int) -> bytes:
    """Drop the earliest turns, as Ollama does without a word. If the last is still too long, cut it short."""
    excess = len(preamble) + sum(map(len, turns)) - window_bytes
    request.truncated = excess > 0
    first = 0
    while excess > 0 and first < len(turns) - 1:
        excess -= len(turns[first])
        first += 1
    return (preamble + b"".join(turns[first:]))[:window_bytes]
