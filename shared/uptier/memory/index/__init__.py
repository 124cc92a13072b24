"""The facts' vectors in Qdrant, embedded or on a server. It holds no text, and can always be rebuilt."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

from uptier.home import home
from uptier.memory.embedder import Vectors
from uptier_schemas.config import Config


class Index(Protocol):
    """Every operation is confined to the one owner that it names. Threads may share an index."""

    def points(self, owner: str) -> set[int]: ...

    def add(self, owner: str, points: Sequence[int], vectors: Vectors) -> None: ...

    def remove(self, owner: str, points: Collection[int]) -> None: ...

    def nearest(self, owner: str, vector: Vectors, limit: int) -> dict[int, float]:
        """Points with their cosine similarities."""

    def save(self) -> None:
        """Make the changes so far outlast a crash."""

    def close(self) -> None: ...


def open_index(config: Config, embedder_identity: str) -> Index:
    settings = config.memory
    if settings.qdrant_url:
        from uptier.memory.index.server import ServerIndex

        return ServerIndex(settings, embedder_identity)
    from uptier.memory.index.embedded import EmbeddedIndex

    folder = config.folder / Path(settings.index_folder or home() / "memory").expanduser()
    return EmbeddedIndex(folder, embedder_identity)
