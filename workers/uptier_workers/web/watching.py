"""One poller for all the requests that wait on runs, so that none holds a thread or a connection."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar, TypeVarTuple

import structlog
from anyio import CapacityLimiter, to_thread

from uptier.client import Client
from uptier.errors import TooManyError
from uptier.store.events import Pulse
from uptier_schemas.keys import Use

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
Credential = tuple[str, Use]

_POLL_SECONDS = 0.05
_REST = 10  # times as long as a poll took, so that however many are watched it has a small share of the time
_RECHECK_SECONDS = 2
_READERS = 2  # the other threads and connections are left to submissions

log = structlog.get_logger()


@dataclass(eq=False)
class Watch:
    run_id: str
    credential: Credential
    pulse: Pulse | None = None
    is_over: bool = False
    """The run or the key is gone, or the server cannot go on."""
    _stirred: asyncio.Event = field(default_factory=asyncio.Event)

    async def changes(self, within_seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(within_seconds):
                await self._stirred.wait()
        has_changed = self._stirred.is_set()
        self._stirred.clear()
        return has_changed

    def tell(self, pulse: Pulse | None) -> None:
        if pulse is None or pulse != self.pulse:
            self.pulse = pulse
            self.is_over |= pulse is None
            self._stirred.set()


class Watcher:
    def __init__(self, client: Client) -> None:
        self.is_closing: Callable[[], bool] = lambda: False
        self._client = client
        self._watches, self._open = set[Watch](), Counter[str]()
        self._readers = CapacityLimiter(_READERS)
        self._poller: asyncio.Task[None] | None = None
        self._recheck_at = 0.0

    @contextmanager
    def watch(self, run_id: str, key_id: str, credential: Credential) -> Iterator[Watch]:
        if self._open[key_id] >= (limit := self._client.config.web.max_streams):
            raise TooManyError(f"A key may follow or wait for {limit:,} runs at once. Close a stream first.")
        self._watches.add(watch := Watch(run_id, credential))
        self._open[key_id] += 1
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            yield watch
        finally:
            self._watches.remove(watch)
            self._open[key_id] -= 1

    async def read(self, query: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await to_thread.run_sync(query, *arguments, limiter=self._readers)

    async def _poll(self) -> None:
        while watches := list(self._watches):
            began, found = time.monotonic(), {}
            try:
                if not self.is_closing():
                    found = await to_thread.run_sync(self._look, watches)
            except Exception as error:  # their clients will come back, and be told what is wrong
                log.warning("streams closed", error=type(error).__name__)
            for each in watches:
                each.tell(found.get(each))
            await asyncio.sleep(min(max(_POLL_SECONDS, _REST * (time.monotonic() - began)), 0.5))

    def _look(self, watches: list[Watch]) -> dict[Watch, Pulse | None]:
        lapsed = set()
        if time.monotonic() > self._recheck_at:
            lapsed = {it for it in {each.credential for each in watches} if not self._client.keys.find(*it)}
            self._recheck_at = time.monotonic() + _RECHECK_SECONDS
        pulses = self._client.feed.pulses({each.run_id for each in watches})
        return {each: pulses.get(each.run_id) for each in watches if each.credential not in lapsed}
