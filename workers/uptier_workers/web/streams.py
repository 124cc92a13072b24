"""Requests that wait on a run: a stream of server-sent events, or one answer when it stops."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, suppress

from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from uptier.errors import UptierError
from uptier.feed import bookmark_after
from uptier.store.events import Bookmark
from uptier_schemas.runs import Status
from uptier_workers.web.callers import Caller
from uptier_workers.web.gate import COOKIE
from uptier_workers.web.watching import Credential, Watch, Watcher

KEEP_ALIVE_SECONDS = 15.0

_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}  # nginx would hold events back


class _Follower:
    def __init__(self, request: Request, caller: Caller, run_id: str) -> None:
        self._request, self._caller, self._run_id = request, caller, run_id
        self._watcher: Watcher = request.app.state.watcher
        self.has_ended = False

    async def find(self) -> Status:
        run = await self._watcher.read(self._caller.run, self._run_id)
        self._run_id = run.id
        return await self._watcher.read(lambda: run.status)

    def watch(self) -> AbstractContextManager[Watch]:
        return self._watcher.watch(self._run_id, self._caller.key.id, _credential(self._request))

    async def read(self, bookmark: Bookmark) -> tuple[bytes, Bookmark]:
        return await self._watcher.read(self._encoded, bookmark)

    def _encoded(self, bookmark: Bookmark) -> tuple[bytes, Bookmark]:
        events, bookmark, self.has_ended = self._caller.client.feed.read(self._run_id, bookmark)
        frames = (
            format_sse_event(data_str=it.model_dump_json(), event=it.type, id=str(it.id)) for it in events
        )
        return b"".join(frames), bookmark


def _credential(request: Request) -> Credential:
    """What the gate let it in by, to see later whether that still holds."""
    if request.scope["path"].startswith("/v1/"):
        return request.headers["authorization"].partition(" ")[2].strip(), "api"
    return request.cookies[COOKIE], "browser"


class _Stream(EventSourceResponse):
    def __init__(self, follower: _Follower, frames: bytes, bookmark: Bookmark) -> None:
        super().__init__(self._frames(frames, bookmark), headers=_HEADERS)
        self._follower = follower

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._follower.watch() as self._watch:  # here, since a generator may never be started or closed
            await super().__call__(scope, receive, send)

    async def _frames(self, frames: bytes, bookmark: Bookmark) -> AsyncIterator[bytes]:
        yield frames or KEEPALIVE_COMMENT
        with suppress(UptierError):  # too late for a status: the client is told when it comes back
            while not self._follower.has_ended:
                frames, has_changed = b"", await self._watch.changes(KEEP_ALIVE_SECONDS)
                if self._watch.is_over:
                    return
                if has_changed:
                    frames, bookmark = await self._follower.read(bookmark)
                yield frames or KEEPALIVE_COMMENT


async def event_response(request: Request, caller: Caller, run_id: str) -> Response:
    """The events after `Last-Event-ID`, or else `?after=`. Status 204 tells a browser not to come back."""
    start = bookmark_after(request.headers.get("last-event-id") or request.query_params.get("after"))
    await (follower := _Follower(request, caller, run_id)).find()
    frames, bookmark = await follower.read(start)
    if follower.has_ended and not frames:
        return Response(status_code=204, headers=_HEADERS)
    return _Stream(follower, frames, bookmark)


async def status_once_stopped(request: Request, caller: Caller, run_id: str, seconds: float) -> Status:
    """When the run has ended or waits, or the time is up."""
    deadline = time.monotonic() + seconds
    status = await (follower := _Follower(request, caller, run_id)).find()
    with follower.watch() as watch:
        while status in ("queued", "running") and await watch.changes(deadline - time.monotonic()):
            if watch.is_over or watch.pulse is None:
                break
            status = watch.pulse.status
    return status
