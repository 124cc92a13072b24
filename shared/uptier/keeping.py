"""What a process keeps from one step for the next, which may well go to another process."""

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

T = TypeVar("T")


class Kept(Generic[T]):
    """The oldest things make room. One that is taken is for its taker's sole use."""

    def __init__(self, max_bytes: int) -> None:
        self._things: OrderedDict[str, tuple[T, int]] = OrderedDict()
        self._free_bytes = max_bytes
        self._lock = threading.Lock()

    def take(self, key: str) -> T | None:
        with self._lock:
            return self._forget(key)

    def put(self, key: str, thing: T, weight_bytes: int) -> None:
        with self._lock:
            self._forget(key)
            self._things[key] = thing, weight_bytes
            self._free_bytes -= weight_bytes
            while self._free_bytes < 0 and len(self._things) > 1:  # the latest stays, however large
                self._forget(next(iter(self._things)))

    def _forget(self, key: str) -> T | None:
        thing, weight_bytes = self._things.pop(key, (None, 0))
        self._free_bytes += weight_bytes
        return thing
