"""A bundle in memory. It gives the probability that the cheap tier is not up to a call, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from xgboost import Booster

from uptier.errors import RefusedError
from uptier.routing import manifests
from uptier.routing.embedding import load_embedder
from uptier.routing.matrix import GROUP_OF, Vectoriser
from uptier_schemas.bundles import Head, Manifest
from uptier_schemas.samples import View

_PROBE_TOLERANCE = 0.002  # the same model differs a little from one processor to another
_ROWS_AT_ONCE = 2000


def heads_of(manifest: Manifest) -> dict[str, Head]:
    return {"before": manifest.before} | ({"draft": manifest.draft} if manifest.draft else {})


@dataclass(frozen=True, slots=True)
class Router:
    manifest: Manifest
    vectoriser: Vectoriser
    trees: dict[str, Booster]
    """By head."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = manifests.read_manifest(folder)
        spec = manifest.embedder
        vectoriser = Vectoriser(spec, load_embedder(spec, folder) if spec else None)
        probe = vectoriser.probe()
        if len(probe) != len(manifest.probe) or not np.allclose(probe, manifest.probe, atol=_PROBE_TOLERANCE):
            raise RefusedError("The bundle's embedder or prefixes are not those that it was trained with.")
        trees = {name: _load_trees(folder, name, head, manifest) for name, head in heads_of(manifest).items()}
        return cls(manifest, vectoriser, trees)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        if self.vectoriser.embedder:
            self.vectoriser.embedder.save(folder)
        for name, head in heads_of(self.manifest).items():
            self.trees[name].set_attr(features=" ".join(head.features))
            self.trees[name].save_model(folder / f"{name}.ubj")
        manifests.seal(folder, self.manifest)

    def score(self, views: Sequence[View]) -> list[float | None]:
        """A view with a draft is scored as an answer. None: the bundle was not trained on answers."""
        scores: list[float | None] = [None] * len(views)
        for name, head in heads_of(self.manifest).items():
            own = [at for at, view in enumerate(views) if (view.draft is not None) == (name == "draft")]
            for start in range(0, len(own), _ROWS_AT_ONCE):
                places = own[start : start + _ROWS_AT_ONCE]
                rows = self.vectoriser.matrix(head.features, [views[at] for at in places])
                for at, score in zip(places, self.trees[name].inplace_predict(rows), strict=True):
                    scores[at] = float(score)
        return scores


def _load_trees(folder: Path, name: str, head: Head, manifest: Manifest) -> Booster:
    if strange := [feature for feature in head.features if feature not in GROUP_OF]:
        raise RefusedError(f"The bundle reads the feature {strange[0]!r}, which this Uptier does not make.")
    trees = (
        Booster({"nthread": 1}, model_file=folder / f"{name}.ubj")
        if f"{name}.ubj" in manifest.files
        else None
    )
    if trees is None or trees.attr("features") != " ".join(head.features):
        raise RefusedError("The bundle's manifest does not list the features in the order of its trees.")
    return trees
