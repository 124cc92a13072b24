"""The scripted model, in a process of its own.

It shares the cores with the system that is timed, so it is not the tests' simulator, which works through
every block of every request. It sends that simulator's replies, and applies its rules while `strict` is set.
"""

import asyncio
import ctypes
import gc
import multiprocessing
import re
import resource
import socket
import time
import traceback
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import uvloop

from benchmarks.engine.agent import TOP_MODEL
from benchmarks.engine.script import Script
from tests.simulator.anthropic_wire import AnthropicWire
from tests.simulator.encoding import dumps
from tests.simulator.models import CLAUDE
from tests.simulator.wire import Accepted

_BACKLOG = 4096
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_RESPONSE = b"HTTP/1.1 %b\r\ncontent-type: %b\r\ncontent-length: %d\r\n\r\n%b"


class Tally(ctypes.Structure):
    """Shared with the model: how to behave, and what it saw, which checks a system's claim to be done."""

    _fields_ = (
        ("strict", ctypes.c_bool),
        ("delay_seconds", ctypes.c_double),
        ("requests", ctypes.c_long),
        ("top_tier_requests", ctypes.c_long),
        ("calls", ctypes.c_long),  # requests, less the second opinions that a router asked for
        ("answers", ctypes.c_long),
        ("refusals", ctypes.c_long),
        ("first_at", ctypes.c_double),
        ("last_at", ctypes.c_double),
    )

    def reset(self, **settings):
        for name, _ in self._fields_:
            setattr(self, name, settings.get(name, 0))


class Connection(asyncio.Protocol):
    """As much of HTTP/1.1 as the clients use: one request at a time, of a stated length."""

    def __init__(self, tally, script, wire):
        self._tally, self._script, self._wire = tally, script, wire
        self._head, self._pieces, self._missing = None, [], 0

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        if self._head is None:
            data = b"".join([*self._pieces, data])
            head, ended, body = data.partition(b"\r\n\r\n")
            if not ended:
                self._pieces = [data]
                return
            self._head, self._pieces, self._missing, data = head, [], int(_LENGTH.search(head)[1]), body
        self._pieces.append(data)
        self._missing -= len(data)
        if self._missing > 0:
            return
        response = self._respond(self._head, b"".join(self._pieces))
        self._head, self._pieces = None, []
        if delay_seconds := self._tally.delay_seconds:
            asyncio.get_running_loop().call_later(delay_seconds, self._transport.write, response)
        else:
            self._transport.write(response)

    def _respond(self, head, raw):
        tally, wire = self._tally, self._wire
        tally.requests += 1
        tally.last_at = time.monotonic()
        tally.first_at = tally.first_at or tally.last_at
        try:
            if tally.strict:
                headers = dict(line.split(": ", 1) for line in head.decode().lower().splitlines()[1:])
                wire.accept(SimpleNamespace(headers=headers), raw, {})
            request, reply = self._script.answer(raw)
        except Exception:
            traceback.print_exc()
            tally.refusals += 1
            return _RESPONSE % (b"400 Bad Request", b"application/json", 2, b"{}")
        tally.top_tier_requests += request.model == TOP_MODEL
        accepted = Accepted(request, CLAUDE[request.model], prompt=None)
        if request.stream:
            content_type, body = b"text/event-stream", wire.stream(accepted, reply)
        else:
            content_type, body = b"application/json", dumps(wire.whole(accepted, reply))
        return _RESPONSE % (b"200 OK", content_type, len(body), body)


async def _listen(listener, tally):
    script, wire = Script(tally), AnthropicWire()
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(tally, script, wire), sock=listener, backlog=_BACKLOG
    )
    await server.serve_forever()


def _serve(listener, tally):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, _BACKLOG), most_files))
    gc.disable()  # it makes no cycles to speak of, and lasts for one trial
    uvloop.run(_listen(listener, tally))


@contextmanager
def serving():
    """Its `url`, `tally` and `process`."""
    context = multiprocessing.get_context("spawn")
    tally = context.RawValue(Tally)
    with socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG) as listener:
        process = context.Process(target=_serve, args=(listener, tally), daemon=True)
        process.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield SimpleNamespace(url=url, tally=tally, process=psutil.Process(process.pid))
    finally:
        process.kill()
        process.join()
