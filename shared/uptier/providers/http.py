"""Post ready bytes to a model server, and read the events that it streams back.

This is urllib3 because a provider's SDK spends more CPU on one call than all the rest of a step.
"""

import json
import re
import ssl
import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Protocol, TypeVar
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import certifi
import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, NewConnectionError, ProxyError

from uptier.errors import ModelError, ModelUnreachableError, RetryLaterError
from uptier.providers import failures
from uptier_schemas.messages import Usage
from uptier_schemas.snapshot import Tier

T = TypeVar("T")

CONNECT_SECONDS = 5
_SIDE_QUESTION_SECONDS = 600
_IDLE_SECONDS = 300
_IDLE_CONNECTIONS = 512
_MAX_REPLY_BYTES = 100_000_000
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


@cache
def tls() -> ssl.SSLContext:
    """The system's authorities and certifi's. Not truststore, which deadlocks when threads share it."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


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
        url = urllib3.util.parse_url(self._base_url)
        options: dict[str, Any] = {"maxsize": _IDLE_CONNECTIONS, "retries": False}
        if url.scheme == "https":
            options["ssl_context"] = tls()
        # A proxy from the environment would take a local tier's prompts off this site.
        proxy = None if tier.local or proxy_bypass(url.netloc or "") else getproxies().get(url.scheme or "")
        if proxy:
            login = unquote(urllib3.util.parse_url(proxy).auth or "") or None
            options["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=login)
        manager = urllib3.ProxyManager(proxy, **options) if proxy else urllib3.PoolManager(**options)
        self._connections = manager.connection_from_url(self._base_url)
        self._connections.ConnectionCls = _telling_handshakes_apart(self._connections.ConnectionCls)
        self._target = self._base_url if proxy and url.scheme == "http" else url.path or ""

    def stream(
        self, path: str, headers: dict[str, str], body: bytes, timeout_seconds: float
    ) -> Iterator[dict[str, Any]]:
        tier = self._tier
        response = self._open(self._target + path, headers, body, timeout_seconds)
        received, broke = bytearray(), None
        try:
            for piece in within(tier, timeout_seconds, response.stream(1 << 20)):
                received += piece
                if len(received) > _MAX_REPLY_BYTES:
                    raise failures.cut_off(tier, "it has no end")
        except (HTTPError, ModelError) as error:
            response.close()
            broke = error if isinstance(error, ModelError) else failures.cut_off(tier, type(error).__name__)
        response.release_conn()

        if response.status != 200:
            raise failures.from_response(tier, response.status, _parsed(received), response.headers)
        if "event-stream" in response.headers.get("content-type", ""):
            yield from json.loads(b"[%s]" % b",".join(_DATA_LINE.findall(received)))
        elif not broke:
            # Some gateways never stream. What is not JSON is a web page, so the address is wrong.
            whole = _parsed(received)
            if not isinstance(whole, dict):
                raise failures.from_response(tier, 404, whole, {})
            yield whole
        if broke:
            raise broke

    def ask(self, path: str, question: dict[str, Any] | None = None) -> dict[str, Any]:
        """A question to the server beside its /v1. Empty if it has no answer."""
        url, body = self._target.removesuffix("/v1") + path, question and json.dumps(question).encode()
        try:
            answer = _parsed(self._open(url, {}, body or None, _SIDE_QUESTION_SECONDS).data)
        except (HTTPError, RetryLaterError) as error:
            if isinstance(error, ModelUnreachableError):
                raise
            return {}
        return answer if isinstance(answer, dict) else {}

    def _open(
        self, url: str, headers: dict[str, str], body: bytes | None, timeout_seconds: float
    ) -> urllib3.BaseHTTPResponse:
        try:
            return self._connections.urlopen(
                "POST" if body else "GET",
                url,
                body=body,
                headers={"content-type": "application/json", "user-agent": "uptier", **headers},
                timeout=urllib3.Timeout(
                    connect=CONNECT_SECONDS, read=idle_seconds(self._tier, timeout_seconds)
                ),
                redirect=False,
                assert_same_host=False,
                preload_content=False,
            )
        except (ConnectTimeoutError, ProxyError) as error:  # the first also covers refusals and unknown hosts
            raise failures.unreachable(self._tier, self._base_url, error.__cause__ or "no answer") from None
        except HTTPError as error:
            raise failures.cut_off(self._tier, type(error).__name__) from None


def _telling_handshakes_apart(connection_class: Any) -> Any:
    """urllib3 reports a failed TLS handshake like a failed read. Only the second may have been billed."""

    def connect(self: Any) -> None:
        try:
            connection_class.connect(self)
        except OSError as error:
            raise NewConnectionError(self, "no handshake") from error

    return type(connection_class.__name__, (connection_class,), {"connect": connect})


def _parsed(data: bytes | bytearray) -> object:
    try:
        return json.loads(data)
    except ValueError:
        return data[:1000].decode(errors="replace")
