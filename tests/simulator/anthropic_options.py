"""Rules for the top-level options of a Messages request."""

from collections.abc import Hashable

from .encoding import dumps
from .models import Model
from .rejection import RejectedError, check_fields
from .script import Json, Request

_REQUIRED = {"max_tokens", "messages"}
_SHARED = _REQUIRED | {
    "cache_control",
    "metadata",
    "output_config",
    "stop_sequences",
    "system",
    "thinking",
    "tool_choice",
    "tools",
    "user_profile_id",
}
_DIRECT = _SHARED | {"container", "diagnostics", "inference_geo", "model", "service_tier", "speed", "stream"}
_SAMPLING = {"temperature", "top_k", "top_p"}

FIELDS_BY_VERSION = {
    "2023-06-01": _DIRECT | _SAMPLING,
    "2026-10-21": _DIRECT,
    "bedrock-2023-05-31": _SHARED | _SAMPLING | {"anthropic_beta", "anthropic_version"},
}

_THINKING_FIELDS = {"enabled": {"type", "budget_tokens", "display"}, "adaptive": {"type", "display"}}
_EFFORTS = (None, "low", "medium", "high", "xhigh", "max")
_AUTO = {"type": "auto"}


def check_options(request: Request, model: Model, version: str) -> None:
    body = request.body
    check_fields(body, "", _REQUIRED, FIELDS_BY_VERSION[version])
    if type(body["max_tokens"]) is not int or body["max_tokens"] < 0:
        raise RejectedError("max_tokens: Input should be an integer that is not negative")
    if body["max_tokens"] == 0 and request.stream:
        raise RejectedError("max_tokens: a request that only warms the cache cannot stream")
    if body.get("cache_control") and not model.allows_top_level_cache_control:
        raise RejectedError("cache_control: Extra inputs are not permitted")
    if "metadata" in body:
        check_fields(body["metadata"], "metadata", set(), {"user_id"})
    if "output_config" in body:
        check_fields(body["output_config"], "output_config", set(), {"effort", "format"})
        if body["output_config"].get("effort") not in _EFFORTS:
            raise RejectedError(f"output_config.effort: Input should be one of {_EFFORTS[1:]}")
        if output_format := body["output_config"].get("format"):
            check_fields(output_format, "output_config.format", {"type", "schema"}, {"type", "schema"})
            _check_schema(output_format["schema"])
    if "thinking" in body:
        _check_thinking(body, model)
    if "tool_choice" in body:
        _check_tool_choice(body, model)


def cache_settings(body: Json) -> Hashable:
    """The options that cannot change without losing the cached messages. Effort is a thinking setting."""
    return (
        dumps(body.get("output_config", {}).get("format")),
        dumps(sorted(body.get("tool_choice", _AUTO).items())),
        dumps(sorted(body.get("thinking", {}).items())),
        body.get("output_config", {}).get("effort"),
    )


def _check_schema(schema: Json) -> None:
    if bounds := schema.keys() & {"minimum", "maximum", "minLength", "maxLength", "maxItems"}:
        raise RejectedError(f"output_config.format: {bounds.pop()} is not supported")
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        raise RejectedError("output_config.format: an object needs additionalProperties: false")
    for each in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
        _check_schema(each)


def _check_thinking(body: Json, model: Model) -> None:
    thinking = body["thinking"]
    kind = thinking["type"]
    if kind not in model.thinking_types:
        hint = "; replace budget_tokens with output_config.effort" if kind == "enabled" else ""
        raise RejectedError(f"thinking.type: {kind!r} is not supported for this model{hint}")
    check_fields(thinking, "thinking", {"type"}, _THINKING_FIELDS.get(kind, {"type"}))
    if kind == "enabled" and not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        raise RejectedError("thinking.budget_tokens: must be at least 1024 and less than max_tokens")


def _check_tool_choice(body: Json, model: Model) -> None:
    choice = body["tool_choice"]
    check_fields(choice, "tool_choice", {"type"}, {"type", "name", "disable_parallel_tool_use"})
    if choice["type"] in ("auto", "none"):
        return
    if choice["type"] not in ("any", "tool"):
        raise RejectedError("tool_choice.type: Input should be 'auto', 'any', 'tool' or 'none'")
    if not model.allows_forced_tools:
        raise RejectedError(f"tool_choice: type {choice['type']!r} is not supported for this model")
    if body.get("thinking", {}).get("type") == "enabled":
        raise RejectedError("tool_choice: a tool cannot be forced while thinking is enabled")
    names = [tool["name"] for tool in body.get("tools", ())]
    if not names or (choice["type"] == "tool" and choice["name"] not in names):
        raise RejectedError("tool_choice: the forced tool is not among the tools")
