"""Text as vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from uptier.errors import RefusedError
from uptier_schemas.bundles import EmbedderSpec

Matrix = NDArray[np.float32]


class Embedder(Protocol):
    dimensions: int

    def embed(self, texts: Sequence[str]) -> Matrix: ...

    def save(self, folder: Path) -> None:
        """Put into a bundle whatever `load_embedder` needs."""


class Transformer:
    """A sentence-transformers model, run whole for every text."""

    def __init__(self, model: str) -> None:
        from sentence_transformers import SentenceTransformer  # and with it torch

        try:
            self._model = SentenceTransformer(model, device="cpu")
        except (OSError, ValueError) as error:
            raise RefusedError(f"Cannot load the embedder {model}: {str(error).splitlines()[0]}") from None
        self.dimensions = self.embed([""]).shape[1]

    def embed(self, texts: Sequence[str]) -> Matrix:
        return np.asarray(self._model.encode(list(texts), normalize_embeddings=True), np.float32)

    def save(self, folder: Path) -> None:
        """Nothing: the manifest names the model."""


def make_embedder(spec: EmbedderSpec) -> Embedder:
    """For training."""
    return Transformer(spec.model)


def load_embedder(spec: EmbedderSpec, folder: Path) -> Embedder:
    """From a bundle."""
    return Transformer(spec.model)
