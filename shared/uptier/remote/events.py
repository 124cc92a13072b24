"""Read a run's event stream, and take it up again wherever it breaks off."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

import urllib3
from pydantic import ConfigDict, TypeAdapter
from urllib3.connection import HTTPConnection

from uptier.errors import UnreachableError
from uptier.remote.server import Server, path
from uptier_schemas.events import Event

_SILENCE_SECONDS = 60  # four keep-alives have failed to come
_PAUSE_SECONDS = 0.5

_parse = TypeAdapter[Event](Event, config=ConfigDict(defer_build=True)).validate_json


def follow(server: Server, run_id: str, after: int) -> Iterator[Event]:
    while True:
        began_after = after
        response = server.request("GET", path("runs", run_id, "events"), {"after": after}, stream=True)
        if response.status == 204:
            return response.drain_conn()
        with closing(response), suppress(urllib3.exceptions.HTTPError):
            for event in _events_in(response):
                after = event.id
                yield event
        if after == began_after:
            time.sleep(_PAUSE_SECONDS)


def _events_in(response: urllib3.BaseHTTPResponse) -> Iterator[Event]:
    if not response.headers.get("content-type", "").startswith("text/event-stream"):
        raise UnreachableError("The server answered with something other than events. Check the url.")
    if isinstance(response.connection, HTTPConnection) and response.connection.sock:
        response.connection.sock.settimeout(_SILENCE_SECONDS)
    for line in response:
        if line.startswith(b"data:") and line.endswith(b"\n"):
            yield _parse(line.removeprefix(b"data:"), extra="ignore")
