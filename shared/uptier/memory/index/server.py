"""A Qdrant server, which all memory workers share. It is sent vectors, never text."""

import os
import re
import threading
from collections.abc import Collection, Sequence

from qdrant_client import QdrantClient, models

from uptier.memory.embedder import Vectors
from uptier_schemas.config import MemoryConfig

_TIMEOUT_SECONDS = 10
_PAGE = 5000


class ServerIndex:
    """Each embedder has a collection of its own, so that workers can change over one at a time."""

    def __init__(self, settings: MemoryConfig, embedder_identity: str) -> None:
        self._client = QdrantClient(
            settings.qdrant_url,
            api_key=os.environ.get(settings.qdrant_api_key_env),
            timeout=_TIMEOUT_SECONDS,
            cloud_inference=False,
            check_compatibility=False,
        )
        self._collection = f"{settings.qdrant_collection}_{embedder_identity}"
        self._is_ours = re.compile(f"{settings.qdrant_collection}_[0-9a-f]{{16}}").fullmatch
        self._creating = threading.Lock()

    def points(self, owner: str) -> set[int]:
        found: set[int] = set()
        offset, has_more = None, self._client.collection_exists(self._collection)
        while has_more:
            page, offset = self._client.scroll(
                self._collection, _of(owner), limit=_PAGE, offset=offset, with_payload=False
            )
            found.update(int(each.id) for each in page)
            has_more = offset is not None
        return found

    def add(self, owner: str, points: Sequence[int], vectors: Vectors) -> None:
        with self._creating:
            if not self._client.collection_exists(self._collection):
                self._create(vectors.shape[1])
        payloads = [{"owner": owner}] * len(points)
        batch = models.Batch(ids=list(points), vectors=vectors.tolist(), payloads=payloads)
        self._client.upsert(self._collection, batch)

    def remove(self, owner: str, points: Collection[int]) -> None:
        """From the collections of earlier embedders too."""
        for each in self._client.get_collections().collections:
            if self._is_ours(each.name):
                self._client.delete(each.name, _of(owner, models.HasIdCondition(has_id=list(points))))

    def nearest(self, owner: str, vector: Vectors, limit: int) -> dict[int, float]:
        found = self._client.query_points(
            self._collection,
            vector.tolist(),
            query_filter=_of(owner),
            search_params=models.SearchParams(exact=True),
            limit=limit,
            with_payload=False,
        )
        return {int(each.id): each.score for each in found.points}

    def save(self) -> None:
        """Nothing: the server does."""

    def close(self) -> None:
        self._client.close()

    def _create(self, dimensions: int) -> None:
        vectors = models.VectorParams(size=dimensions, distance=models.Distance.DOT)
        no_graph = models.HnswConfigDiff(m=0)  # one owner's points are few enough to compare them all
        self._client.create_collection(self._collection, vectors, hnsw_config=no_graph)
        by_owner = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)
        self._client.create_payload_index(self._collection, "owner", by_owner)


def _of(owner: str, *conditions: models.HasIdCondition) -> models.Filter:
    is_owned = models.FieldCondition(key="owner", match=models.MatchValue(value=owner))
    return models.Filter(must=[is_owned, *conditions])
