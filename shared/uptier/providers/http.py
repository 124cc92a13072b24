"""Post ready bytes to a model server, and read the events that it streams back.

A provider's SDK would spend more CPU on one call than all the rest of a step.
"""

import json
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TypeVar

from uptier.errors import ModelError
from uptier.providers import failures
from uptier.providers.wire import NotSentError, Response, Wire
from uptier_schemas.messages import Usage
from uptier_schemas.snapshot import Tier

T = TypeVar("T")

_SIDE_QUESTION_SECONDS = 600
_IDLE_SECONDS = 300
_DATA_LINE = re.compile(rb"^data: ?(\{.*)\n", re.MULTILINE)


class Collector(Protocol):
    @property
    def usage(self) -> Usage | None: ...

    def add(self, event: dict[str, Any], /) -> None: ...


def read_stream(tier: Tier, events: Iterable[dict[str, Any]], collector: Collector) -> None:
    """Feed the collector. An error on the way carries the usage that had been reported until then."""
    try:
        for event in events:
            if event.get("error"):
                raise failures.from_response(tier, 200, event, {})
            collector.add(event)
    except ModelError as error:
        error.usage = collector.usage
        raise
    except (ValueError, LookupError, TypeError, AttributeError):
        raise failures.cut_off(tier, "an event was malformed", collector.usage) from None


def idle_seconds(tier: Tier, timeout_seconds: float) -> float:
    """A hosted stream that falls silent is dead. A model on a CPU may just be reading its prompt."""
    return timeout_seconds if tier.local else min(timeout_seconds, _IDLE_SECONDS)


def within(tier: Tier, seconds: float, pieces: Iterable[T]) -> Iterator[T]:
    """A read time-out alone would let a server drip for ever."""
    deadline = time.monotonic() + seconds
    for piece in pieces:
        if time.monotonic() > deadline:
            raise failures.cut_off(tier, f"it took more than {seconds:g} s")
        yield piece


class Server:
    def __init__(self, tier: Tier, base_url: str) -> None:
        self._tier = tier
        self._base_url = base_url.rstrip("/")
        # A proxy from the environment would take a local tier's prompts off this site.
        self._wire = Wire(self._base_url, may_use_proxy=not tier.local)

    def stream(
        self, path: str, headers: dict[str, str], body: bytes, timeout_seconds: float
    ) -> Iterator[dict[str, Any]]:
        tier = self._tier
        response = self._ask(self._wire.target + path, headers, body, timeout_seconds)
        if response.status not in (0, 200):
            raise failures.from_response(tier, response.status, _parsed(response.body), response.headers)
        if "event-stream" in response.headers.get("content-type", ""):
            yield from json.loads(b"[%s]" % b",".join(_DATA_LINE.findall(response.body)))
        elif not response.broke:
            # Some gateways never stream. What is not JSON is a web page, so the address is wrong.
            whole = _parsed(response.body)
            if not isinstance(whole, dict):
                raise failures.from_response(tier, 404, whole, {})
            yield whole
        if response.broke:
            raise failures.cut_off(tier, response.broke)

    def ask(self, path: str, question: dict[str, Any] | None = None) -> dict[str, Any]:
        """A question to the server beside its /v1. Empty if it has no answer."""
        target = self._wire.target.removesuffix("/v1") + path
        body = json.dumps(question).encode() if question else b""
        answer = _parsed(self._ask(target, {}, body, _SIDE_QUESTION_SECONDS).body)
        return answer if isinstance(answer, dict) else {}

    def _ask(self, target: str, headers: dict[str, str], body: bytes, seconds: float) -> Response:
        try:
            return self._wire.ask(target, headers, body, idle_seconds(self._tier, seconds), seconds)
        except NotSentError as error:
            raise failures.unreachable(self._tier, self._base_url, error) from None


def _parsed(data: bytes | bytearray) -> object:
    try:
        return json.loads(data)
    except ValueError:
        return data[:1000].decode(errors="replace")
