"""The routers that are compared, and their scores on tasks that they were not trained on."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.routing.public_data import Run
from uptier.routing.embedding import Matrix, Transformer, make_embedder
from uptier.routing.matrix import Vectoriser
from uptier.routing.pipeline.calibration import Scored
from uptier.routing.pipeline.fitting import Grown, grow, split
from uptier.routing.pipeline.recipes import DEFAULT, REFERENCE, Recipe
from uptier_schemas.samples import Sample

STAND_IN = "intfloat/e5-small-v2"
FOLDS = {str(fold): 1 / 5 for fold in range(5)}
_LEARNING = {"train": 5 / 6, "validation": 1 / 6}


class Remembered(Transformer):
    """Keeps its vectors on disk: the public data takes this model about an hour on one core."""

    def __init__(self, model: str, cache: Path) -> None:
        cache.mkdir(parents=True, exist_ok=True)
        self._file = cache / f"{model.replace('/', '--')}.sqlite"
        super().__init__(model)

    def embed(self, texts: Sequence[str]) -> Matrix:
        with closing(sqlite3.connect(self._file, isolation_level=None)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS vectors (text PRIMARY KEY, vector)")
            return np.array([self._vector(store, text) for text in texts])

    def _vector(self, store: sqlite3.Connection, text: str) -> Matrix:
        if found := store.execute("SELECT vector FROM vectors WHERE text = ?", [text]).fetchone():
            return np.frombuffer(found[0], np.float32)
        vector = super().embed([text])[0]
        store.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?)", [text, vector.tobytes()])
        return vector


@dataclass(frozen=True, slots=True)
class Contender:
    recipe: Recipe
    vectoriser: Vectoriser

    def grow(self, learnt: Sequence[Sample], unseen: Sequence[Sample], seed: int = 0) -> Grown:
        part_of = split({each.session for each in learnt}, seed + 1, _LEARNING)
        parts = [part_of[each.session] for each in learnt] + ["test"] * len(unseen)
        return grow([*learnt, *unseen], parts, self.recipe, self.vectoriser, seed)

    def out_of_fold(
        self, runs: Sequence[Run], group: Callable[[Run], str], in_full: str | None = None
    ) -> list[list[Scored]]:
        """For each run, its first and last calls; all of them for the model `in_full`.

        An outcome says most of those two, and the reference's embedder is too slow for the rest.
        """
        fold_of = split(set(map(group, runs)), 0, FOLDS)
        scores = {}
        for fold in FOLDS:
            learnt = [each for run in runs if fold_of[group(run)] != fold for each in _ends(run.samples)]
            unseen = [
                each
                for run in runs
                if fold_of[group(run)] == fold
                for each in (run.samples if run.model == in_full else _ends(run.samples))
            ]
            scores |= {each.sample.id: each for each in self.grow(learnt, unseen).scored["test"]}
        return [[scores[each.id] for each in run.samples if each.id in scores] for run in runs]


def _ends(samples: list[Sample]) -> list[Sample]:
    return samples[:1] + samples[1:][-1:]


def on_one_core(recipe: Recipe) -> Recipe:
    return replace(recipe, parameters=recipe.parameters | {"nthread": 1})


def ours() -> Contender:
    return Contender(on_one_core(DEFAULT), Vectoriser(DEFAULT.embedder, make_embedder(DEFAULT.embedder)))


def reference(cache: Path) -> Contender:
    return Contender(on_one_core(REFERENCE), Vectoriser(REFERENCE.embedder, Remembered(STAND_IN, cache)))
