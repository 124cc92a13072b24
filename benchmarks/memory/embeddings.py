"""Embedding takes most of the benchmark's time, so the recall figures keep their vectors between runs."""

import hashlib

import numpy as np

from uptier.memory.embedder import Embedder


class CachedEmbedder(Embedder):
    def __init__(self, name, config_folder, cache):
        super().__init__(name, config_folder)
        self._cache = cache / self.identity()
        self._cache.mkdir(parents=True, exist_ok=True)
        self._known = {}

    def prepare(self, texts, *, as_query=False):
        texts = sorted(set(texts))
        file = self._cache / f"{hashlib.sha256(repr((texts, as_query)).encode()).hexdigest()[:16]}.npy"
        if not file.exists():
            np.save(file.with_suffix(".part.npy"), super().embed(texts, as_query=as_query))
            file.with_suffix(".part.npy").rename(file)
        self._known |= {(text, as_query): vector for text, vector in zip(texts, np.load(file), strict=True)}

    def embed(self, texts, *, as_query=False):
        if all((text, as_query) in self._known for text in texts):
            return np.array([self._known[text, as_query] for text in texts])
        return super().embed(texts, as_query=as_query)
