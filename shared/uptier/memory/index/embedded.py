"""Qdrant's own engine, in this process."""

import itertools
import shutil
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import qdrant_edge as edge
from filelock import FileLock, Timeout

from uptier.memory.embedder import Vectors

_EVERY_POINT = 2**31 - 1
_SLOT = "slot-"


class EmbeddedIndex:
    """A shard belongs to one process, so each worker on a machine takes a slot of its own in the folder."""

    def __init__(self, folder: Path, embedder_identity: str) -> None:
        self._folder, self._identity = folder, embedder_identity
        self._turn = threading.Lock()
        self._slot: FileLock | None = None
        self._shard: edge.EdgeShard | None = None

    def points(self, owner: str) -> set[int]:
        with self._turn:
            if (shard := self._open()) is None:
                return set()
            request = edge.ScrollRequest(limit=_EVERY_POINT, filter=_of(owner), with_payload=False)
            return {int(each.id) for each in shard.scroll(request)[0]}

    def add(self, owner: str, points: Sequence[int], vectors: Vectors) -> None:
        rows = zip(points, vectors.tolist(), strict=True)
        added = [edge.Point(point, vector, {"owner": owner}) for point, vector in rows]
        with self._turn:
            shard = self._open() or self._create(vectors.shape[1])
            shard.update(edge.UpdateOperation.upsert_points(added))

    def remove(self, owner: str, points: Collection[int]) -> None:
        with self._turn:
            if shard := self._open():
                doomed = _of(owner, edge.HasIdCondition(set(points)))
                shard.update(edge.UpdateOperation.delete_points_by_filter(doomed))

    def nearest(self, owner: str, vector: Vectors, limit: int) -> dict[int, float]:
        query, exact = edge.Query.Nearest(vector.tolist()), edge.SearchParams(exact=True)
        request = edge.QueryRequest(limit, query=query, filter=_of(owner), params=exact)
        with self._turn:
            shard = self._open()
            return {int(each.id): each.score for each in shard.query(request)} if shard else {}

    def save(self) -> None:
        with self._turn:
            if self._shard:
                self._shard.flush()

    def close(self) -> None:
        with self._turn:
            shard, slot, self._shard, self._slot = self._shard, self._slot, None, None
            with suppress(Exception):  # its folder may be gone
                if shard:
                    shard.close()
            if slot:
                slot.release()

    @property
    def _path(self) -> Path:
        assert self._slot is not None
        return Path(self._slot.lock_file).with_suffix("") / self._identity

    def _open(self) -> edge.EdgeShard | None:
        if self._slot is None:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            slots = (self._take(f"{_SLOT}{number}") for number in itertools.count())
            self._slot = next(filter(None, slots))
            self._remove_unused()
            if self._path.exists():
                try:
                    self._shard = edge.EdgeShard.load(str(self._path))
                except Exception:  # whatever the damage, Postgres has the facts
                    shutil.rmtree(self._path)
        return self._shard

    def _create(self, dimensions: int) -> edge.EdgeShard:
        shutil.rmtree(self._path, ignore_errors=True)
        self._path.mkdir(parents=True)
        config = edge.EdgeConfig(edge.EdgeVectorParams(dimensions, edge.Distance.Dot), max_search_threads=1)
        shard = edge.EdgeShard.create(str(self._path), config)
        shard.update(
            edge.UpdateOperation.create_field_index("owner", edge.KeywordIndexParams(is_tenant=True))
        )
        shard.flush()
        self._shard = shard
        return shard

    def _take(self, slot: str) -> FileLock | None:
        lock = FileLock(self._folder / f"{slot}.lock", blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            return None
        return lock

    def _remove_unused(self) -> None:
        """Nobody keeps these up to date, so they would hold on to the vectors of forgotten facts."""
        for shard in self._folder.glob(f"{_SLOT}*/*"):
            if shard.parent == self._path.parent:
                if shard != self._path:
                    shutil.rmtree(shard, ignore_errors=True)
            elif lock := self._take(shard.parent.name):
                shutil.rmtree(shard, ignore_errors=True)
                lock.release()


def _of(owner: str, *conditions: edge.HasIdCondition) -> edge.Filter:
    return edge.Filter(must=[edge.FieldCondition("owner", match=edge.MatchValue(owner)), *conditions])
