"""Let threads that want the same thing done at the same time share one round trip."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar, cast

from uptier.errors import UnreachableError
from uptier.urgency import is_urgent

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_ITEMS = 24  # their threads all wake at once, and an urgent one then waits behind them for the GIL
_ENOUGH_ITEMS = 10
_PACE_SECONDS = 0.005


def _closed_gate() -> threading.Lock:
    gate = threading.Lock()
    gate.acquire()
    return gate


@dataclass(slots=True)
class _Ticket(Generic[Item, Result]):
    item: Item
    gate: threading.Lock = field(default_factory=_closed_gate)
    is_done: bool = False
    result: Result | None = None
    error: Exception | None = None


class Batcher(Generic[Item, Result]):
    """Calls `work` with the items of all threads that are waiting, and gives each thread its own result.

    A lone caller goes at once, and those who come meanwhile go next. While callers overlap, small batches are
    a few milliseconds apart, since a round trip costs as much as several items.
    Items with the same `key` never share a batch.
    """

    def __init__(
        self, work: Callable[[list[Item]], Sequence[Result]], key: Callable[[Item], Hashable]
    ) -> None:
        self._work = work
        self._key = key
        self._waiting: deque[_Ticket[Item, Result]] = deque()
        self._has_leader = False
        self._next_at = 0.0
        self._lock = threading.Lock()

    def __call__(self, item: Item) -> Result:
        ticket: _Ticket[Item, Result] = _Ticket(item)
        with self._lock:
            if is_urgent.get() and self._waiting:
                self._waiting.insert(1, ticket)  # the first may have been told to lead
            else:
                self._waiting.append(ticket)
            must_wait, self._has_leader = self._has_leader, True
        if must_wait:
            ticket.gate.acquire()  # opens when the item is done, or is first in line and must lead
        if not ticket.is_done:
            self._lead()
        if ticket.error:
            raise ticket.error
        return cast("Result", ticket.result)

    def _lead(self) -> None:
        if (pause := self._next_at - time.monotonic()) > 0 and len(self._waiting) < _ENOUGH_ITEMS:
            time.sleep(pause)
        batch: dict[Hashable, _Ticket[Item, Result]] = {}
        with self._lock:
            deferred = []
            while self._waiting and len(batch) < _MAX_ITEMS:
                ticket = self._waiting.popleft()
                if batch.setdefault(self._key(ticket.item), ticket) is not ticket:
                    deferred.append(ticket)
            self._waiting.extendleft(reversed(deferred))
        mine, *others = tickets = list(batch.values())
        self._next_at = time.monotonic() + _PACE_SECONDS if others or self._waiting else 0
        self._run(tickets)
        for ticket in (mine, *others):
            ticket.is_done = True
        with self._lock:
            self._has_leader = bool(self._waiting)
            next_leader = [self._waiting[0]] if self._waiting else []
        for ticket in (*others, *next_leader):
            ticket.gate.release()

    def _run(self, tickets: list[_Ticket[Item, Result]]) -> None:
        try:
            for ticket, result in zip(tickets, self._work([each.item for each in tickets]), strict=True):
                ticket.result = result
        except Exception as error:
            for ticket in tickets:
                if len(tickets) == 1 or isinstance(error, UnreachableError):
                    ticket.error = error
                else:
                    self._run([ticket])  # so that one bad item fails alone
