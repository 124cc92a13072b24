"""Chat completions as OpenAI-compatible servers serve them."""

import time
from collections.abc import Iterator, Mapping

from aiohttp import web

from .encoding import dumps, split_deltas
from .models import Model
from .openai_prompt import read_prompt
from .rejection import RejectedError
from .script import Call, Fault, Json, Reply, Request
from .wire import WRONG_KEY, Accepted, arguments_text, json_response, new_id, parse_body, stop_reason

_UNLISTED_MODEL = Model()
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error"}


class OpenAIWire:
    stream_content_type = "text/event-stream"
    overloaded = Fault(503, message="The server is overloaded")

    def accept(self, http: web.BaseRequest, raw: bytes, models: Mapping[str, Model]) -> Accepted:
        if http.headers.get("authorization") == f"Bearer {WRONG_KEY}":  # local servers need no key at all
            raise RejectedError("the API key is incorrect", 401, code="invalid_api_key")
        body = parse_body(raw)
        request = Request("openai", body["model"], bool(body.get("stream")), body, http.headers)
        model = models.get(request.model, _UNLISTED_MODEL)
        return Accepted(request, model, read_prompt(request, model))

    def whole(self, accepted: Accepted, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
        if reply.thinking is not None:
            message["reasoning_content"] = reply.thinking
        if reply.calls:
            message["tool_calls"] = [_tool_call(call, arguments_text(call)) for call in reply.calls]
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
        return {**_envelope(accepted, "chat.completion"), "choices": [choice], "usage": _usage(accepted)}

    def stream(self, accepted: Accepted, reply: Reply) -> bytes:
        envelope = _envelope(accepted, "chat.completion.chunk")

        def chunk(delta: Json, finish_reason: str | None = None) -> bytes:
            return dumps(
                {**envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
            )

        lines = [chunk(delta) for delta in _deltas(reply)]
        if reply.cut:
            del lines[max(1, len(lines) - 1) :]
            if reply.cut == "overloaded":
                lines.append(dumps(_error_body(self.overloaded, {})))
        else:
            lines.append(chunk({}, _finish_reason(reply)))
            if (accepted.request.body.get("stream_options") or {}).get("include_usage"):
                lines.append(dumps({**envelope, "choices": [], "usage": _usage(accepted)}))
            lines.append(b"[DONE]")
        return b"".join([b"data: %b\n\n" % line for line in lines])

    def error(self, fault: Fault, **details: object) -> web.Response:
        return json_response(_error_body(fault, details), fault.status)


def _envelope(accepted: Accepted, kind: str) -> Json:
    return {
        "id": new_id("chatcmpl-"),
        "object": kind,
        "created": int(time.time()),
        "model": accepted.request.model,
    }


def _deltas(reply: Reply) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    for piece in split_deltas(reply.thinking or ""):
        yield {"reasoning_content": piece}
    for piece in split_deltas(reply.text):
        yield {"content": piece}
    for index, call in enumerate(reply.calls):
        yield {"tool_calls": [{"index": index, **_tool_call(call, "")}]}
        for piece in split_deltas(arguments_text(call)):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _tool_call(call: Call, arguments: str) -> Json:
    call_id = new_id("call_") if call.id is None else call.id
    return {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _finish_reason(reply: Reply) -> str:
    reason = stop_reason(reply)
    return _FINISH_REASONS.get(reason, reason)


def _usage(accepted: Accepted) -> Json:
    usage = accepted.request.usage
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read}
        if accepted.model.reports_cache
        else None,
    }


def _error_body(fault: Fault, details: Json) -> Json:
    fallback = "server_error" if fault.status >= 500 else "invalid_request_error"
    kind = fault.type or _ERROR_TYPES.get(fault.status, fallback)
    error = {"message": fault.message or kind, "type": kind, "param": None}
    return {"error": {**error, "code": fault.error_code or fault.status, **details}}
