"""Lend out things that serve one thread at a time: connections and clients."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, Protocol, TypeVar


class Closable(Protocol):
    def close(self) -> object: ...


T = TypeVar("T", bound=Closable)


class Pool(Generic[T]):
    """Creates items on demand and lends the last one returned, so that few are open and those stay warm."""

    def __init__(
        self, create: Callable[[], T], size: int, broken_by: tuple[type[BaseException], ...] = ()
    ) -> None:
        self._create = create
        self._broken_by = broken_by
        self._slots = threading.Semaphore(size)
        self._idle: deque[T] = deque()

    @contextmanager
    def borrow(self) -> Iterator[T]:
        with self._slots:
            try:
                item = self._idle.pop()
            except IndexError:
                item = self._create()
            try:
                yield item
            except self._broken_by:
                # Whatever broke this one, a restarted server for instance, broke the idle ones too.
                self._idle.append(item)
                self.close()
                raise
            except BaseException:
                self._idle.append(item)
                raise
            self._idle.append(item)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                item = self._idle.pop()
                with suppress(Exception):
                    item.close()
