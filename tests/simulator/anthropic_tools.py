"""Rules for the tool definitions of a Messages request."""

import re
from functools import lru_cache
from typing import NamedTuple

import orjson

from .encoding import count_tokens, dumps
from .rejection import RejectedError, check_fields
from .script import Json

MAX_STRICT_TOOLS = 20

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_REQUIRED = {"name", "input_schema"}
_ALLOWED = _REQUIRED | {
    "allowed_callers",
    "cache_control",
    "defer_loading",
    "description",
    "eager_input_streaming",
    "input_examples",
    "strict",
    "type",
}


class Tool(NamedTuple):
    name: str
    tokens: int
    digest: int
    marker: Json | None


@lru_cache(maxsize=256)
def read_tools(serialized: bytes) -> tuple[Tool, ...]:
    """Takes JSON so that a list which comes with every request is checked only once."""
    definitions = orjson.loads(serialized)
    tools = tuple(_read_tool(definition, f"tools.{index}") for index, definition in enumerate(definitions))
    if len({tool.name for tool in tools}) < len(tools):
        raise RejectedError("tools: tool names must be unique")
    if sum(definition.get("strict", False) for definition in definitions) > MAX_STRICT_TOOLS:
        raise RejectedError(f"tools: at most {MAX_STRICT_TOOLS} tools may be strict")
    return tools


def _read_tool(definition: Json, path: str) -> Tool:
    check_fields(definition, path, _REQUIRED, _ALLOWED)
    name, schema, strict = definition["name"], definition["input_schema"], definition.get("strict", False)
    if not _NAME.fullmatch(name):
        raise RejectedError(f"{path}.name: String should match pattern '^{_NAME.pattern}$'")
    if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}:
        raise RejectedError(f"{path}.input_schema: the top level must be a plain object type")
    if strict and schema.get("additionalProperties") is not False:
        raise RejectedError(f"{path}.input_schema: strict tools need additionalProperties: false")
    content = (name + definition.get("description", "")).encode() + dumps(schema)
    return Tool(name, count_tokens(content), hash((content, strict)), definition.get("cache_control"))
