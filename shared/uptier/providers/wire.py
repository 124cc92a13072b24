"""One HTTP/1.1 exchange at a time on each of many kept connections to one server.

urllib3 makes the connections, and llhttp reads the responses. urllib3's own requests go through `http.client`
and the e-mail parser, which would be a fifth of all that a step costs.
"""

import select
import ssl
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from http.client import HTTPException
from socket import socket
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import certifi
import urllib3
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser
from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.util import Url, parse_url

CONNECT_SECONDS = 5
_EXCUSE_SECONDS = 1
_MAX_REPLY_BYTES = 100_000_000
_READ_BYTES = 65_536
_PORTS = {"http": 80, "https": 443}


@cache
def tls() -> ssl.SSLContext:
    """The system's authorities and certifi's. Not truststore, which deadlocks when threads share it."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


class NotSentError(Exception):
    """There was no connection, so the server has seen nothing."""


class Response:
    """As much of it as has come. The methods are llhttp's callbacks."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.body = bytearray()
        self.broke: str | None = None
        """Why it is not whole."""
        self.on_body = self.body.extend
        self._parser = HttpResponseParser(self)
        self._is_whole = self._keeps_alive = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()

    def on_message_complete(self) -> None:
        if self.status < 200:  # the real one follows
            self.status, self.headers = 0, {}
        else:
            self._is_whole, self._keeps_alive = True, self._parser.should_keep_alive()

    def read(self, connection: socket, seconds: float) -> bool:
        """Returns whether the connection can be used again."""
        deadline, received = time.monotonic() + seconds, 0
        try:
            while not (self._is_whole or self.broke):
                if not (data := connection.recv(_READ_BYTES)):
                    is_counted = "content-length" in self.headers or "transfer-encoding" in self.headers
                    self.broke = "the connection was closed" if is_counted or not self.status else None
                    break
                self._parser.feed_data(data)
                if (received := received + len(data)) > _MAX_REPLY_BYTES:
                    self.broke = "it has no end"
                elif time.monotonic() > deadline:  # a read time-out alone would let a server drip for ever
                    self.broke = f"it took more than {seconds:g} s"
        except (OSError, HttpParserError, HttpParserUpgrade) as error:
            self.broke, self._keeps_alive = None if self._is_whole else type(error).__name__, False
        del self._parser  # which refers to this, so that both would wait for the garbage collector
        return self._keeps_alive and not self.broke


class Wire:
    """Threads may share it."""

    def __init__(self, base_url: str, *, may_use_proxy: bool) -> None:
        self._url = url = parse_url(base_url)
        is_direct = not may_use_proxy or proxy_bypass(url.netloc or "")
        proxy = None if is_direct else getproxies().get(url.scheme or "")
        self._proxy = parse_url(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
        login = self._proxy and unquote(self._proxy.auth or "")
        self._proxy_headers = urllib3.make_headers(proxy_basic_auth=login or None)
        is_forwarded = self._proxy and url.scheme == "http"
        self.target = url.url if is_forwarded else url.path or ""
        """What the path of a request begins with."""
        self._headers = {"host": url.netloc or "", "user-agent": "uptier", "accept-encoding": "identity"}
        self._headers |= {"content-type": "application/json", **(self._proxy_headers if is_forwarded else {})}
        self._idle: deque[socket] = deque()

    def ask(
        self, target: str, headers: Mapping[str, str], body: bytes, idle_seconds: float, seconds: float
    ) -> Response:
        """A POST, or without a body a GET. No header may hold a line break."""
        lines = "".join(f"{name}: {value}\r\n" for name, value in {**self._headers, **headers}.items())
        head = f"{'POST' if body else 'GET'} {target} HTTP/1.1\r\n{lines}content-length: {len(body)}\r\n\r\n"
        connection, response, is_reusable = self._kept() or self._connect(), Response(), False
        try:
            if connection.gettimeout() != idle_seconds:
                connection.settimeout(idle_seconds)
            try:
                connection.sendall(head.encode() + body)
            except OSError:  # a server may refuse a request before it has read it, and say why
                connection.settimeout(min(idle_seconds, _EXCUSE_SECONDS))
                response.read(connection, seconds)
            else:
                is_reusable = response.read(connection, seconds)
        finally:
            self._idle.append(connection) if is_reusable else connection.close()
        return response

    def _kept(self) -> socket | None:
        with suppress(IndexError):
            while True:
                connection, readable = self._idle.pop(), select.poll()
                readable.register(connection, select.POLLIN)
                if not readable.poll(0):  # an idle server says nothing, unless it is hanging up
                    return connection
                connection.close()
        return None

    def _connect(self) -> socket:
        url, proxy = self._url, self._proxy
        options: dict[str, Any] = {"timeout": CONNECT_SECONDS}
        if is_secure := "https" in (url.scheme, proxy and proxy.scheme):
            options["ssl_context"] = tls()
        if proxy:
            options |= {"proxy": proxy, "proxy_config": ProxyConfig(tls(), False, None, None)}
        connection = (HTTPSConnection if is_secure else HTTPConnection)(*_place(proxy or url), **options)
        if proxy and url.scheme == "https":
            connection.set_tunnel(url.host or "", _place(url)[1], self._proxy_headers, proxy.scheme or "http")
        try:
            connection.connect()
        except (OSError, HTTPException, ValueError, urllib3.exceptions.HTTPError) as error:
            connection.close()
            raise NotSentError(error.__cause__ or error) from None
        connected: socket = connection.sock
        return connected


def _place(url: Url) -> tuple[str, int]:
    return (url.host or "").strip("[]"), url.port or _PORTS.get(url.scheme or "", 80)
