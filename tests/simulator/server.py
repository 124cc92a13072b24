"""An HTTP server on a loopback port, with a thread and an event loop of its own."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable

import uvloop
from aiohttp import web

_BACKLOG = 4096
_POLL_SECONDS = 0.002


class BackgroundServer:
    def __init__(self, handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]) -> None:
        # It listens from here on, so a client that connects before the thread is ready just waits.
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._handler = handler
        self._loop = uvloop.new_event_loop()
        self._stopping = asyncio.Event()
        self._watchers: dict[threading.Event, asyncio.Task[None]] = {}
        self._thread = threading.Thread(target=self._run, name="simulator", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    async def wait_for(self, event: threading.Event) -> None:
        """Wait without taking a thread. However many requests wait for an event, one task polls it."""
        if event not in self._watchers:
            self._watchers[event] = asyncio.create_task(self._watch(event))
        await asyncio.shield(self._watchers[event])

    async def _watch(self, event: threading.Event) -> None:
        while not event.is_set():
            await asyncio.sleep(_POLL_SECONDS)
        del self._watchers[event]

    def _run(self) -> None:
        # On the way out, the runner cancels the requests that are still being held.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = web.Server(self._handler, access_log=None)
        listener = await self._loop.create_server(server, sock=self._socket, backlog=_BACKLOG)
        await self._stopping.wait()
        listener.close()
        for connection in server.connections:
            if connection.transport:
                connection.transport.abort()
