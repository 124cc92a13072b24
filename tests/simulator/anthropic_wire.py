"""The Messages API as Anthropic serves it."""

import json
from collections.abc import Iterator, Mapping

from aiohttp import web

from .anthropic_options import FIELDS_BY_VERSION, check_options
from .anthropic_prompt import PromptReader
from .encoding import dumps, split_deltas
from .models import Model, direct_model
from .rejection import RejectedError
from .script import Call, Fault, Json, Reply, Request
from .signatures import Signer
from .wire import WRONG_KEY, Accepted, arguments_text, json_response, new_id, parse_body, stop_reason

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class AnthropicWire:
    stream_content_type = "text/event-stream"
    overloaded = Fault(529, message="Overloaded")

    def __init__(self) -> None:
        self._signer = Signer()

    def accept(self, http: web.BaseRequest, raw: bytes, models: Mapping[str, Model]) -> Accepted:
        self.check_key(http)
        version = http.headers.get("anthropic-version", "")
        if version not in FIELDS_BY_VERSION or version.startswith("bedrock"):
            raise RejectedError(f"anthropic-version: {version!r} is not a valid version")
        body = parse_body(raw)
        name = body["model"]
        request = Request("anthropic", name, bool(body.get("stream")), body, http.headers)
        return self._read(request, models.get(name) or direct_model(name), version)

    def check_key(self, http: web.BaseRequest) -> None:
        key = http.headers.get("x-api-key") or http.headers.get("authorization", "").partition(" ")[2]
        if not key or key == WRONG_KEY:
            raise RejectedError("invalid x-api-key" if key else "x-api-key header is required", 401)

    def whole(self, accepted: Accepted, reply: Reply) -> Json:
        content = []
        if reply.thinking is not None:
            signature = self._signer.sign(reply.thinking, accepted.prompt.digest)
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        content += [_tool_use(call, _parsed_input(call)) for call in reply.calls]
        return _message(accepted, content, stop_reason(reply), accepted.request.usage.output)

    def stream(self, accepted: Accepted, reply: Reply) -> bytes:
        events = [{"type": "message_start", "message": _message(accepted, [], None, 1)}]
        for index, (block, deltas) in enumerate(self._streamed_blocks(accepted, reply)):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        if reply.cut:
            del events[max(1, len(events) - 2) :]
        else:
            usage = _usage(accepted, accepted.request.usage.output)
            del usage["cache_creation"]  # only message_start splits the writes by TTL
            delta = {"stop_reason": stop_reason(reply), "stop_sequence": None}
            events += [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]
        return self._frame(events, overloaded=reply.cut == "overloaded")

    def error(self, fault: Fault, **details: object) -> web.Response:
        request_id = new_id("req_")
        body = {**error_body(fault), "request_id": request_id}
        return json_response(body, fault.status, {"request-id": request_id})

    def _read(self, request: Request, model: Model | None, version: str) -> Accepted:
        if model is None:
            raise RejectedError(f"model: {request.model}", 404)
        check_options(request, model, version)
        prompt = PromptReader(request, model, self._signer).read()
        return Accepted(request, model, prompt, warms_only=request.body["max_tokens"] == 0)

    def _streamed_blocks(self, accepted: Accepted, reply: Reply) -> Iterator[tuple[Json, list[Json]]]:
        """Each block as it starts, with the deltas that fill it."""
        if reply.thinking is not None:
            signature = self._signer.sign(reply.thinking, accepted.prompt.digest)
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in split_deltas(reply.thinking)]
            deltas.append({"type": "signature_delta", "signature": signature})
            yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
        if reply.text:
            deltas = [{"type": "text_delta", "text": piece} for piece in split_deltas(reply.text)]
            yield {"type": "text", "text": ""}, deltas
        for call in reply.calls:
            # The first delta is empty, and a call without arguments has no other.
            pieces = [""] if call.arguments == {} else ["", *split_deltas(arguments_text(call))]
            yield _tool_use(call, {}), [{"type": "input_json_delta", "partial_json": p} for p in pieces]

    def _frame(self, events: list[Json], overloaded: bool) -> bytes:
        events.insert(min(2, len(events)), {"type": "ping"})
        if overloaded:
            events.append(error_body(self.overloaded))
        return b"".join([b"event: %b\ndata: %b\n\n" % (e["type"].encode(), dumps(e)) for e in events])


def _message(accepted: Accepted, content: list[Json], stop_reason: str | None, output_tokens: int) -> Json:
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": accepted.request.model,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": _usage(accepted, output_tokens),
    }


def _usage(accepted: Accepted, output_tokens: int) -> Json:
    usage = accepted.request.usage
    cache = {
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write_5m + usage.cache_write_1h,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write_5m,
            "ephemeral_1h_input_tokens": usage.cache_write_1h,
        },
    }
    if not accepted.model.reports_cache:
        return {"input_tokens": usage.prompt, "output_tokens": output_tokens, **dict.fromkeys(cache)}
    return {"input_tokens": usage.input, "output_tokens": output_tokens, **cache}


def _tool_use(call: Call, tool_input: Json) -> Json:
    call_id = new_id("toolu_") if call.id is None else call.id
    return {"type": "tool_use", "id": call_id, "name": call.name, "input": tool_input}


def _parsed_input(call: Call) -> Json:
    """Only a stream can carry broken arguments; a whole message holds an empty object in their place."""
    if not isinstance(call.arguments, str):
        return call.arguments
    try:
        parsed = json.loads(call.arguments)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def error_body(fault: Fault) -> Json:
    fallback = "api_error" if fault.status >= 500 else "invalid_request_error"
    kind = fault.type or _ERROR_TYPES.get(fault.status, fallback)
    error: Json = {"type": kind, "message": fault.message or kind}
    if fault.error_code:
        error["details"] = {"error_code": fault.error_code}
    return {"type": "error", "error": error}
