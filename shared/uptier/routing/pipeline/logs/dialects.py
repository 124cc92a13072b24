"""Read one logged message, whether OpenAI's, Anthropic's or a flat record. A log may mix them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from uptier.routing.pipeline.logs.fields import (
    Facts,
    Fields,
    UnreadableError,
    as_text,
    decoded,
    facts_in,
    folded,
    is_set,
)

Role = Literal["system", "user", "assistant", "call", "result"]

_SPELLINGS: dict[Role, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "ai", "model", "agent", "bot"),
    "call": ("toolcall", "toolcalls", "tooluse", "functioncall"),
    "result": ("tool", "toolresult", "toolresponse", "tooloutput", "function", "functionresult"),
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings}
_TEXT_BLOCKS = {"text", "inputtext", "outputtext", "refusal"}
_THINKING_BLOCKS = {"thinking", "redactedthinking", "reasoning"}
_MEDIA_BLOCKS = {"image", "imageurl", "inputimage", "inputaudio", "document", "file"}
_BLOCKS = {*_TEXT_BLOCKS, *_THINKING_BLOCKS, *_MEDIA_BLOCKS, *_SPELLINGS["call"], "toolresult"}

_CONTENT = ("content", "text", "message")
_CALL_ID = ("tool_call_id", "tool_use_id", "call_id")
_TOOL_NAME = ("tool_name", "name", "tool", "function")
_ARGUMENTS = ("arguments", "args", "input", "tool_input", "tool_args", "tool_arguments", "parameters")


class LoggedCall(NamedTuple):
    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Said:
    """A message as it was logged. Nothing is known yet of how it fits with the rest."""

    role: Role
    text: str = ""
    calls: tuple[LoggedCall, ...] = ()
    facts: Facts = field(default_factory=Facts)


class LoggedResult(NamedTuple):
    call_id: str
    own_id: str
    """In some logs the call's id, in others the record's."""
    name: str
    text: str
    failed: bool


Logged = Said | LoggedResult


def role_of(message: Fields) -> Role:
    spelling = message.name("role")
    if folded(spelling) not in _ROLES:
        raise UnreadableError(f"the unknown role {spelling[:40]!r}" if spelling else "a message with no role")
    return _ROLES[folded(spelling)]


def read_message(message: Fields) -> list[Logged]:
    """One of Anthropic's may be several of ours: its results, and then its text."""
    role, content = role_of(message), message.get(*_CONTENT, "refusal")
    blocks = _typed_blocks(content)
    results: list[Logged] = [_result(block) for kind, block in blocks if kind == "toolresult"]
    if role == "result":
        return results or [_result(message)]
    calls = [_call(block) for kind, block in blocks if kind in _SPELLINGS["call"]]
    calls = calls or [_call(Fields(each)) for each in _listed(message.get("tool_calls", "function_call"))]
    if role == "call" and not calls:
        return [Said(role, "", tuple(_calls_of_record(message)), facts_in(message))]
    if not calls and not message.has(*_CONTENT, "refusal"):
        raise UnreadableError("a message with no content")
    text = _join(blocks) if blocks else text_of(content)
    if results and not text and not calls:
        return results
    if role in ("system", "user"):
        return [*results, Said(role, text, tuple(calls))]
    return [*results, Said(role, text.strip(), tuple(calls), facts_in(message))]


def text_of(content: Any) -> str:
    if not isinstance(content, list):
        return _join(blocks) if (blocks := _typed_blocks(content)) else as_text(content)
    blocks = [_block(each) for each in content]
    if not all(kind for kind, _ in blocks):
        raise UnreadableError("a content block with no type")
    return _join(blocks)


def _listed(value: Any) -> list[Any]:
    value = decoded(value)
    return value if isinstance(value, list) else [value] if is_set(value) else []


def _block(value: Any) -> tuple[str, Fields]:
    block = Fields({"text": value} if isinstance(value, str) else value)
    return folded(block.name("type")) or ("text" if block.has("text") else ""), block


def _typed_blocks(content: Any) -> list[tuple[str, Fields]]:
    """Content blocks and their kinds; none for plain text or for data."""
    content = decoded(content)
    blocks = [_block(each) for each in _listed(content)] if isinstance(content, list | dict) else []
    is_known = (kind in _BLOCKS and block.has("type") for kind, block in blocks)
    return blocks if any(is_known) and all(kind for kind, _ in blocks) and not _is_data(blocks) else []


def _is_data(blocks: list[tuple[str, Fields]]) -> bool:
    """A tool may well list things whose `type` is "file" or "text"."""
    payloads = ("source", "image_url", "input_audio", "file", "data")
    return any(
        (kind in _MEDIA_BLOCKS and not block.has(*payloads))
        or (kind in _TEXT_BLOCKS and not block.has("text", "refusal", "content"))
        for kind, block in blocks
    )


def _join(blocks: list[tuple[str, Fields]]) -> str:
    """Thinking is left out, and a picture or a file leaves only a mark."""
    texts = []
    for kind, block in blocks:
        if kind in _TEXT_BLOCKS:
            texts.append(as_text(block.get("text", "refusal", "content")))
        elif kind in _MEDIA_BLOCKS or kind not in _BLOCKS:
            texts.append("[image]" if "image" in kind else f"[{block.name('type')}]")
    return "\n\n".join(filter(None, texts))


def _function_of(call: Fields) -> Fields:
    function = call.within("function")
    return function if function.has("name") else call


def _call(call: Fields) -> LoggedCall:
    function = _function_of(call)
    if not (name := function.name(*_TOOL_NAME)):
        raise UnreadableError("a tool call with no name")
    return LoggedCall(call.name(*_CALL_ID, "id"), name, as_text(function.get(*_ARGUMENTS)))


def _calls_of_record(record: Fields) -> Iterator[LoggedCall]:
    """The call may be in the record's own fields or in its content, or be no more than a line of text."""
    content, name = decoded(record.get(*_CONTENT)), record.name(*_TOOL_NAME)
    call_id, nested = record.name(*_CALL_ID), [Fields(each) for each in _listed(content)]
    if record.get("function", *_ARGUMENTS) is not None and record.has(*_TOOL_NAME):
        yield _call(record)
    elif nested and all(_is_call(each, name) for each in nested):
        yield from (call._replace(id=call.id or call_id) for call in map(_call, nested))
    else:
        is_prose = content is not None and not as_text(content).lstrip().startswith("{")
        arguments = {"input": content} if is_prose else content
        yield LoggedCall(call_id or record.name("id"), name or "tool", as_text(arguments))


def _is_call(content: Fields, tool_name: str) -> bool:
    """Rather than the arguments of the tool that its record names, one of which may be a `name`."""
    named = _function_of(content).name(*_TOOL_NAME)
    return named == tool_name and _function_of(content).has(*_ARGUMENTS) if tool_name else bool(named)


def _result(result: Fields) -> LoggedResult:
    content, error = result.get(*_CONTENT, "output", "result", "tool_result"), result.get("error")
    failed = is_set(result.get("is_error")) or is_set(error) or folded(result.name("status")) == "error"
    blocks = _typed_blocks(content)
    text = _join(blocks) if blocks else as_text(error if content is None and failed else content)
    return LoggedResult(result.name(*_CALL_ID), result.name("id"), result.name(*_TOOL_NAME), text, failed)
