"""The sentence-transformers model, loaded on first use."""

import hashlib
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uptier.errors import MemoryUnavailableError

Vectors = NDArray[np.float32]

_MAX_TOKENS = 256


class Embedder:
    def __init__(self, name: str, config_folder: Path) -> None:
        folder = config_folder / Path(name).expanduser()
        self._folder = folder if folder.is_dir() else None
        self._name = name
        self._model: Any = None
        self._turn = threading.Lock()  # a tokenizer cannot be shared by threads

    @property
    def is_loaded(self) -> bool:
        return self._model is not None

    def identity(self) -> str:
        """Vectors are comparable only under one identity. A folder's changes with its files."""
        files = sorted(each for each in self._folder.rglob("*") if each.is_file()) if self._folder else []
        marks = [(file.name, file.stat().st_size, int(file.stat().st_mtime)) for file in files]
        return hashlib.sha256(repr((self._name, marks)).encode()).hexdigest()[:16]

    def embed(self, texts: Sequence[str], *, as_query: bool = False) -> Vectors:
        with self._turn:
            if self._model is None:
                self._model = self._load()
            encode = self._model.encode_query if as_query else self._model.encode_document
            vectors = encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)

    def _load(self) -> Any:
        from sentence_transformers import SentenceTransformer  # and with it torch
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()  # it would break the log's lines
        # Most processors only emulate the 16-bit arithmetic that some models ask for.
        load = partial(SentenceTransformer, device="cpu", model_kwargs={"dtype": "float32"})
        source = str(self._folder or self._name)
        try:
            try:  # a model that has been downloaded needs no network
                model = load(source, local_files_only=True)
            except (OSError, ValueError):
                model = load(source)
        except Exception as error:  # the hub, the configs and the weights each have errors of their own
            cause = str(error).partition("\n")[0]
            raise MemoryUnavailableError(f"Cannot load memory.embedder, {self._name}: {cause}") from None
        if (model.max_seq_length or 0) > _MAX_TOKENS and hasattr(model[0], "auto_model"):
            model.max_seq_length = _MAX_TOKENS
        return model
