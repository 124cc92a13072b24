"""The Messages API as Bedrock's InvokeModel serves it: another account, envelope and stream framing."""

import re
import struct
from base64 import b64encode
from collections.abc import Mapping
from zlib import crc32

from aiohttp import web

from .anthropic_wire import AnthropicWire
from .encoding import dumps
from .models import Model, bedrock_model
from .rejection import RejectedError
from .script import Fault, Json, Request
from .wire import WRONG_KEY, Accepted, json_response, new_id, parse_body

INVOKE_PATH = re.compile(r"/model/(.+)/invoke(-with-response-stream)?")

_VERSION = "bedrock-2023-05-31"
_AUTHORIZATION = re.compile(
    r"Bearer (\S+)"
    r"|AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/[\w-]+/bedrock/aws4_request,"
    r" ?SignedHeaders=\S+ ?Signature=\w+"
)
_ERROR_TYPES = {
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
    529: "ServiceUnavailableException",
}


def _frame_headers(message_type: str, name: str) -> bytes:
    headers = {
        ":message-type": message_type,
        f":{message_type}-type": name,
        ":content-type": "application/json",
    }
    string_type = 7
    return b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", string_type, len(value)) + value.encode()
        for key, value in headers.items()
    )


_CHUNK = _frame_headers("event", "chunk")
_UNAVAILABLE = _frame_headers("exception", "serviceUnavailableException")


class BedrockWire(AnthropicWire):
    stream_content_type = "application/vnd.amazon.eventstream"
    overloaded = Fault(503, message="The model is overloaded")

    def accept(self, http: web.BaseRequest, raw: bytes, models: Mapping[str, Model]) -> Accepted:
        credentials = _AUTHORIZATION.fullmatch(http.headers.get("authorization", ""))
        if not credentials:
            raise RejectedError("a SigV4 or bearer Authorization header is required", 403)
        if WRONG_KEY in credentials.groups():
            raise RejectedError("the security token is invalid", 403, "UnrecognizedClientException")
        body = parse_body(raw)
        if body.get("anthropic_version") != _VERSION:
            raise RejectedError(f"anthropic_version: must be {_VERSION}")
        name, streams = INVOKE_PATH.fullmatch(http.path).groups()
        request = Request("bedrock", name, bool(streams), body, http.headers)
        return self._read(request, models.get(name) or bedrock_model(name), _VERSION)

    def error(self, fault: Fault, **details: object) -> web.Response:
        fallback = "InternalServerException" if fault.status >= 500 else "ValidationException"
        kind = fault.type or _ERROR_TYPES.get(fault.status, fallback)
        headers = {"x-amzn-errortype": kind, "x-amzn-requestid": new_id("req-")}
        return json_response({"message": fault.message or kind}, fault.status, headers)

    def _frame(self, events: list[Json], overloaded: bool) -> bytes:
        frames = [_event_frame(_CHUNK, b'{"bytes":"%b"}' % b64encode(dumps(event))) for event in events]
        if overloaded:
            frames.append(_event_frame(_UNAVAILABLE, dumps({"message": self.overloaded.message})))
        return b"".join(frames)


def _event_frame(headers: bytes, payload: bytes) -> bytes:
    """Two lengths and their checksum, the headers, the payload, then a checksum of all that."""
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = lengths + crc32(lengths).to_bytes(4, "big") + headers + payload
    return frame + crc32(frame).to_bytes(4, "big")
