"""Lend out things that serve one thread at a time: connections and clients."""

from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from queue import SimpleQueue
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
        self._slots: SimpleQueue[None] = SimpleQueue()  # a semaphore, but one that is written in C
        for _ in range(size):
            self._slots.put(None)
        self._idle: deque[T] = deque()

    def borrow(self) -> AbstractContextManager[T, None]:
        return _Loan(self)

    def take(self) -> T:
        self._slots.get()
        try:
            try:
                return self._idle.pop()
            except IndexError:
                pass
            return self._create()
        except BaseException:
            self._slots.put(None)
            raise

    def give_back(self, item: T, error: BaseException | None) -> None:
        if isinstance(error, self._broken_by):
            with suppress(Exception):
                item.close()
            self.close()  # whatever broke this one, a restarted server for instance, broke the idle ones too
        else:
            self._idle.append(item)
        self._slots.put(None)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                item = self._idle.pop()
                with suppress(Exception):
                    item.close()


class _Loan(Generic[T]):
    """Not a generator with `contextmanager`, which costs several times as much, and a round has seven."""

    def __init__(self, pool: Pool[T]) -> None:
        self._pool = pool

    def __enter__(self) -> T:
        self._item = self._pool.take()
        return self._item

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._pool.give_back(self._item, error)
