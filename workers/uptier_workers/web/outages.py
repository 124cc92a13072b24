"""Find out that a server is down without waiting for it, and turn requests away while Postgres is."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

import anyio
import structlog
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from uptier.errors import UnreachableError
from uptier_workers.web.errors import respond

_ANSWER_SECONDS = 2
_FRESH_SECONDS = 0.5
_SUSPECT_SECONDS = 1
_WITHOUT_POSTGRES = ("/healthz", "/readyz", "/static/")

log = structlog.get_logger()


class Probe:
    """One check at a time, on a thread of its own, however many ask and however long it hangs."""

    def __init__(self, name: str, check: Callable[[], None]) -> None:
        self._name, self._check = name, check
        self._result: asyncio.Future[bool] | None = None
        self._began = 0.0
        self.was_up = True

    async def is_up(self) -> bool:
        if self._result is None or (self._result.done() and time.monotonic() > self._began + _FRESH_SECONDS):
            done = Future[bool]()
            self._result, self._began = asyncio.wrap_future(done), time.monotonic()
            threading.Thread(target=self._run, args=(done,), name="probe", daemon=True).start()
        result = self._result
        if not result.done():
            await asyncio.wait([result], timeout=self._began + _ANSWER_SECONDS - time.monotonic())
        is_up = result.done() and result.result()
        if is_up != self.was_up:
            log.warning("server answers again" if is_up else "server does not answer", server=self._name)
        self.was_up = is_up
        return is_up

    def _run(self, done: Future[bool]) -> None:
        try:
            self._check()
        except Exception:
            done.set_result(False)
        else:
            done.set_result(True)


class Breaker:
    """A slow request has Postgres checked. If that is down, this one and those that follow get a 503."""

    def __init__(self, app: ASGIApp, postgres: Probe) -> None:
        self._app, self._postgres = app, postgres

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith(_WITHOUT_POSTGRES):
            return await self._app(scope, receive, send)
        if not self._postgres.was_up and not await self._postgres.is_up():
            return await _refuse(scope, receive, send)

        async def watch() -> None:
            while True:
                await asyncio.sleep(_SUSPECT_SECONDS)
                if not await self._postgres.is_up():
                    work.cancel()  # a thread cannot be stopped, but the request goes no further than it
                    return await _refuse(scope, receive, send)

        async def answer(message: Message) -> None:
            if not work.cancel_called:
                watching.cancel()
                await send(message)

        with anyio.CancelScope() as work:
            watching = asyncio.create_task(watch())
            try:
                await self._app(scope, receive, answer)
            finally:
                if not work.cancel_called:
                    watching.cancel()
        if work.cancel_called:
            await watching
        return None


async def _refuse(scope: Scope, receive: Receive, send: Send) -> None:
    response = await respond(Request(scope), UnreachableError("Postgres does not answer."))
    await response(scope, receive, send)
