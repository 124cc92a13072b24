"""Keep what is searched, each owner's keywords and vectors, in step with Postgres.

No write is trusted to reach the index. An owner's version says when to compare the two again, and whatever
differs is mended, so a crash, a wiped index and another worker's change are all the same case.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from uptier.errors import MemoryUnavailableError, UptierError
from uptier.memory.embedder import Embedder, Vectors
from uptier.memory.index import Index, open_index
from uptier.memory.keywords import Postings, Scores
from uptier.store import facts
from uptier.store.database import Database
from uptier.store.facts import Entry, Owner, label_of
from uptier_schemas.config import Config

R = TypeVar("R")

_KEPT_FACTS = 100_000  # on the shelves in this process's memory, at about 2 KB each
_NEAREST = 1000
_BATCH = 16  # small, since a search waits for the batch that is being embedded


def point_of(fact_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(fact_id.encode(), digest_size=8).digest()) >> 1


class Shelf:
    """One owner's live facts at one version, in the order in which they were stated."""

    def __init__(self, owner: Owner, version: int, entries: list[Entry]) -> None:
        self.owner, self.version, self.entries = owner, version, entries
        self.points = [point_of(each.id) for each in entries]
        self.postings = Postings([each.text for each in entries])
        self.is_local = np.array([each.local_only for each in entries], bool)
        self.expiries = np.array([each.expires_at.timestamp() for each in entries])
        self.refreshes = np.array([each.refreshed_at.timestamp() for each in entries])
        self.sources = np.array([hash((owner, each.source_run or each.id)) for each in entries], np.int64)
        """Equal for the facts of one run."""


class Shelves:
    def __init__(self, config: Config, database: Database, embedder: Embedder) -> None:
        self._config, self._database, self._embedder = config, database, embedder
        self._index: Index | None = None
        self._kept: OrderedDict[Owner, Shelf] = OrderedDict()
        self._turns: dict[Owner, threading.Lock] = {}
        self._guard = threading.Lock()

    def current(self, owner: Owner) -> Shelf:
        version = self._database.run(facts.version, owner)
        if not version:
            return Shelf(owner, version, [])
        with self._turn_of(owner):
            shelf = self._kept.get(owner)
            if shelf is None or shelf.version != version:
                shelf = Shelf(owner, version, self._mend(owner))
            self._keep(shelf)
        return shelf

    def similarities(self, shelf: Shelf, vector: Vectors) -> Scores:
        """Of each fact on the shelf. Those beyond the nearest count as the farthest of these."""
        label = label_of(shelf.owner)
        with suppress(MemoryUnavailableError):
            found = self._using_index(lambda index: index.nearest(label, vector, _NEAREST))
            if len(found) == _NEAREST or found.keys() >= set(shelf.points):
                return _in_order(found, shelf.points)
        self.mend(shelf.owner)
        return _in_order(
            self._using_index(lambda index: index.nearest(label, vector, _NEAREST)), shelf.points
        )

    def catch_up(self, owner: Owner) -> int:
        """Like `mend`, but an owner who has been searching keeps a shelf that is ready."""
        return len(self.current(owner).entries) if owner in self._kept else self.mend(owner)

    def mend(self, owner: Owner, *, afresh: bool = False) -> int:
        """Make the index hold the owner's live facts and no others. Returns how many there are."""
        with self._turn_of(owner):
            with self._guard:
                self._kept.pop(owner, None)
            return len(self._mend(owner, afresh=afresh))

    def save(self) -> None:
        self._using_index(lambda index: index.save())

    def close(self) -> None:
        with self._guard:
            index, self._index = self._index, None
            self._kept.clear()
        if index:
            index.close()

    def _mend(self, owner: Owner, *, afresh: bool = False) -> list[Entry]:
        label = label_of(owner)
        # In this order, so that a point which another worker has just added is not taken for a stray.
        held = self._using_index(lambda index: index.points(label))
        entries = self._database.run(facts.entries, owner)
        texts = {point_of(each.id): each.text for each in entries}
        if strays := held - texts.keys():
            self._using_index(lambda index: index.remove(label, strays))
        missing = sorted(texts.keys() if afresh else texts.keys() - held, key=lambda point: len(texts[point]))
        for start in range(0, len(missing), _BATCH):
            points = missing[start : start + _BATCH]
            self._add(label, points, self._embedder.embed([texts[point] for point in points]))
        return entries

    def _add(self, label: str, points: list[int], vectors: Vectors) -> None:
        self._using_index(lambda index: index.add(label, points, vectors))

    def _using_index(self, work: Callable[[Index], R]) -> R:
        try:
            with self._guard:
                index = self._index = self._index or open_index(self._config, self._embedder.identity())
            return work(index)
        except UptierError:
            raise
        except Exception as error:  # the engine and each transport have errors of their own
            self.close()
            cause = str(error).partition("\n")[0][:200] or type(error).__name__
            setting = "qdrant_url" if self._config.memory.qdrant_url else "index_folder"
            raise MemoryUnavailableError(f"The index failed ({cause}). Check memory.{setting}.") from None

    def _turn_of(self, owner: Owner) -> threading.Lock:
        return self._turns.setdefault(owner, threading.Lock())

    def _keep(self, shelf: Shelf) -> None:
        with self._guard:
            is_new = self._kept.pop(shelf.owner, None) is not shelf
            self._kept[shelf.owner] = shelf
            excess = sum(len(each.entries) for each in self._kept.values()) - _KEPT_FACTS if is_new else 0
            while excess > 0 and len(self._kept) > 2:  # a search needs two
                excess -= len(self._kept.popitem(last=False)[1].entries)


def _in_order(found: dict[int, float], points: list[int]) -> Scores:
    farthest = min(found.values(), default=0.0)
    return np.array([found.get(point, farthest) for point in points])
