"""What the wires have in common."""

import itertools
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Protocol

import orjson
from aiohttp import web

from .cache import BlockPrompt, PagedPrompt
from .encoding import count_tokens, dumps
from .models import Model
from .rejection import RejectedError
from .script import Call, Fault, Json, Reply, Request

MAX_BODY_BYTES = 32 * 2**20
WRONG_KEY = "wrong"

_serials = itertools.count(1)


class Accepted(NamedTuple):
    request: Request
    model: Model
    prompt: BlockPrompt | PagedPrompt
    warms_only: bool = False


class Wire(Protocol):
    stream_content_type: ClassVar[str]
    overloaded: ClassVar[Fault]

    def accept(self, http: web.BaseRequest, raw: bytes, models: Mapping[str, Model]) -> Accepted:
        """Read a request, or raise `RejectedError`."""

    def whole(self, accepted: Accepted, reply: Reply) -> Json:
        """The body of a response that is not streamed."""

    def stream(self, accepted: Accepted, reply: Reply) -> bytes:
        """The body of a streamed response, stopping inside its last block if the reply is cut."""

    def error(self, fault: Fault, **details: object) -> web.Response:
        """The response that reports a fault."""


def parse_body(raw: bytes, max_bytes: int = MAX_BODY_BYTES) -> Json:
    if len(raw) > max_bytes:
        raise RejectedError("the request body is too large", 413)
    try:
        body = orjson.loads(raw)
    except orjson.JSONDecodeError as error:  # lone surrogates end up here too
        raise RejectedError(f"the request body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise RejectedError("the request body must be a JSON object")
    return body


def json_response(body: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.Response(body=dumps(body), status=status, headers=headers, content_type="application/json")


def new_id(prefix: str) -> str:
    return f"{prefix}{next(_serials):012d}"


def arguments_text(call: Call) -> str:
    return call.arguments if isinstance(call.arguments, str) else dumps(call.arguments).decode()


def output_tokens(reply: Reply) -> int:
    calls = sum(count_tokens(call.name + arguments_text(call)) for call in reply.calls)
    return count_tokens(reply.thinking or "") + count_tokens(reply.text) + calls


def stop_reason(reply: Reply) -> str:
    return reply.stop_reason or ("tool_use" if reply.calls else "end_turn")
