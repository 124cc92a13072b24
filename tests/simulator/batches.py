"""Anthropic's Message Batches."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from aiohttp import web

from .encoding import dumps
from .rejection import RejectedError, check_fields
from .script import Json
from .wire import json_response, new_id, parse_body

PATH = re.compile(r"/v1/messages/batches(?:/(?P<id>\w+)(?:/(?P<action>results|cancel))?)?")
_MAX_BYTES = 256 * 2**20
_MAX_REQUESTS = 100_000
_KINDS = ("succeeded", "errored", "canceled", "expired")

Answer = Callable[[web.BaseRequest, Json], Awaitable[Json]]
"""The result of one request."""


@dataclass
class Batch:
    id: str
    requests: list[Json]
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    results: list[Json] | None = None
    is_cancelled: bool = False


class Batches:
    """A batch is carried out when it is next asked about, unless batches are `held`."""

    def __init__(self, answer: Answer) -> None:
        self.all: dict[str, Batch] = {}
        self.held = False
        self.lost_answers = 0
        """So many batches are accepted without the client being told."""
        self.expiries = 0
        """So many requests expire."""
        self._answer = answer

    async def handle(self, http: web.BaseRequest, raw: bytes, path: re.Match[str]) -> web.Response:
        if not path["id"]:
            if http.method == "POST":
                return self._create(http, raw)
            listed = [self._describe(http, each) for each in reversed(self.all.values())]
            return json_response({"data": listed, "has_more": False, "first_id": None, "last_id": None})
        if (batch := self.all.get(path["id"])) is None:
            raise RejectedError("no such batch", 404)
        batch.is_cancelled |= path["action"] == "cancel"
        if path["action"] == "results":
            if batch.results is None:
                raise RejectedError("the batch has not ended")
            return web.Response(body=b"".join(dumps(each) + b"\n" for each in reversed(batch.results)))
        if batch.results is None and (batch.is_cancelled or not self.held):
            batch.results = [
                {"custom_id": each["custom_id"], "result": await self._result(http, batch, each["params"])}
                for each in batch.requests
            ]
        return json_response(self._describe(http, batch))

    async def _result(self, http: web.BaseRequest, batch: Batch, params: Json) -> Json:
        if batch.is_cancelled:
            return {"type": "canceled"}
        if self.expiries:
            self.expiries -= 1
            return {"type": "expired"}
        return await self._answer(http, params)

    def _create(self, http: web.BaseRequest, raw: bytes) -> web.Response:
        body = parse_body(raw, _MAX_BYTES)
        check_fields(body, "", {"requests"}, {"requests"})
        ids = [each["custom_id"] for each in body["requests"]]
        if not 0 < len(set(ids)) == len(ids) <= _MAX_REQUESTS:
            raise RejectedError("requests: there must be from 1 to 100,000, each with its own custom_id")
        if not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", each) for each in ids):
            raise RejectedError("custom_id: it has other characters than letters, digits, _ and -")
        if any(each["params"].get("stream") for each in body["requests"]):
            raise RejectedError("stream: a request in a batch cannot stream")
        batch = Batch(new_id("msgbatch_"), body["requests"])
        self.all[batch.id] = batch
        if self.lost_answers and http.transport:
            self.lost_answers -= 1
            http.transport.abort()
        return json_response(self._describe(http, batch))

    def _describe(self, http: web.BaseRequest, batch: Batch) -> Json:
        kinds, has_ended = [each["result"]["type"] for each in batch.results or ()], batch.results is not None
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": "ended" if has_ended else "in_progress",
            "request_counts": {"processing": len(batch.requests) - len(kinds)}
            | {k: kinds.count(k) for k in _KINDS},
            "created_at": batch.created_at.isoformat(),
            "expires_at": (batch.created_at + timedelta(days=1)).isoformat(),
            "results_url": f"http://{http.host}/v1/messages/batches/{batch.id}/results"
            if has_ended
            else None,
        }
