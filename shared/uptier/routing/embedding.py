"""Text as vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from uptier.errors import RefusedError
from uptier.routing.signals.text import clip
from uptier_schemas.bundles import EmbedderSpec

Matrix = NDArray[np.float32]

_STATIC_DIMENSIONS = 128
_STATIC_CHARS = 600
"""Of a text's start and end. Tokenising is most of a decision's time, and a mean soon settles."""
_COMMON_TOKENS = 80
"""A token of this rank weighs a half, and commoner ones less. Vocabularies list common tokens first."""
_TOKENIZER, _TABLE = "tokenizer.json", "tokens.npz"


class Embedder(Protocol):
    dimensions: int

    def embed(self, texts: Sequence[str]) -> Matrix: ...

    def save(self, folder: Path) -> None:
        """Put into a bundle whatever `load_embedder` needs."""


class Transformer:
    """A sentence-transformers model, run whole for every text."""

    def __init__(self, model: str) -> None:
        self._model = _sentence_transformer(model)
        self.dimensions = self.embed([""]).shape[1]

    def embed(self, texts: Sequence[str]) -> Matrix:
        return np.asarray(self._model.encode(list(texts), normalize_embeddings=True), np.float32)

    def save(self, folder: Path) -> None:
        """Nothing: the manifest names the model."""


class Static:
    """The weighted mean of a model's token vectors. A bundle holds them, so serving needs no torch."""

    def __init__(self, tokenizer: Tokenizer, table: NDArray[np.int8], scales: Matrix) -> None:
        self._tokenizer, self._table, self._scales = tokenizer, table, scales
        self.dimensions = table.shape[1]

    @classmethod
    def of(cls, model: str) -> Self:
        """The vectors that enter the model's first layer, cut to their principal components and to 8 bits."""
        encoder = _sentence_transformer(model)
        tokenizer = getattr(encoder.tokenizer, "backend_tokenizer", encoder.tokenizer)
        layers = (each for each in encoder.modules() if hasattr(each, "num_embeddings"))
        tables = (each.weight for each in layers if hasattr(each, "weight"))
        table = max(tables, key=len, default=None)
        if table is None or not isinstance(tokenizer, Tokenizer) or len(table) < tokenizer.get_vocab_size():
            raise RefusedError(f"The embedder {model} needs a tokenizer.json and a vector for each token.")
        tokenizer.no_padding()
        tokenizer.no_truncation()
        vectors = table.detach().float().numpy()
        vectors -= vectors.mean(axis=0)
        vectors = vectors @ np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -_STATIC_DIMENSIONS:]
        steps = np.abs(vectors).max(axis=1).clip(1e-9) / 127
        ranks = np.arange(1, len(vectors) + 1)
        scales = steps * ranks / (ranks + _COMMON_TOKENS)
        return cls(tokenizer, np.rint(vectors / steps[:, None]).astype(np.int8), scales.astype(np.float32))

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not ((folder / _TOKENIZER).is_file() and (folder / _TABLE).is_file()):
            raise RefusedError("The bundle's embedder is not the one that it was trained with.")
        with np.load(folder / _TABLE, allow_pickle=False) as arrays:
            return cls(Tokenizer.from_file(str(folder / _TOKENIZER)), arrays["table"], arrays["scales"])

    def embed(self, texts: Sequence[str]) -> Matrix:
        rows = np.zeros((len(texts), self.dimensions), np.float32)
        for row, text in zip(rows, texts, strict=True):
            tokens = self._tokenizer.encode(clip(text, _STATIC_CHARS), add_special_tokens=False)
            ids = np.array(tokens.ids, np.intp)
            row[:] = self._scales[ids] @ self._table[ids]
        rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
        return rows

    def save(self, folder: Path) -> None:
        self._tokenizer.save(str(folder / _TOKENIZER), pretty=False)
        np.savez(folder / _TABLE, allow_pickle=False, table=self._table, scales=self._scales)


def make_embedder(spec: EmbedderSpec) -> Embedder:
    """For training."""
    return Static.of(spec.model) if spec.kind == "static" else Transformer(spec.model)


def load_embedder(spec: EmbedderSpec, folder: Path) -> Embedder:
    """From a bundle."""
    return Static.load(folder) if spec.kind == "static" else Transformer(spec.model)


def _sentence_transformer(model: str) -> Any:
    from sentence_transformers import SentenceTransformer  # and with it torch

    try:
        return SentenceTransformer(model, device="cpu")
    except (OSError, ValueError) as error:
        raise RefusedError(f"Cannot load the embedder {model}: {str(error).splitlines()[0]}") from None
