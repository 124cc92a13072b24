"""A bundle in memory. It gives the probability that the cheap tier is not up to a call, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from uptier.errors import RefusedError
from uptier.routing import manifests
from uptier.routing.embedding import load_embedder
from uptier.routing.matrix import GROUP_OF, Vectoriser
from uptier.routing.predictor import Predictor
from uptier_schemas.bundles import Head, Manifest
from uptier_schemas.samples import View

_PROBE_TOLERANCE = 0.002  # the same model differs a little from one processor to another
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True, slots=True)
class Router:
    manifest: Manifest
    vectoriser: Vectoriser
    predictors: dict[str, Predictor]
    """By head."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = manifests.read_manifest(folder)
        spec = manifest.embedder
        vectoriser = Vectoriser(spec, load_embedder(spec, folder) if spec else None)
        probe = vectoriser.probe()
        if len(probe) != len(manifest.probe) or not np.allclose(probe, manifest.probe, atol=_PROBE_TOLERANCE):
            raise RefusedError("The bundle's embedder or prefixes are not those that it was trained with.")
        predictors = {
            name: _load_predictor(folder, name, head, manifest) for name, head in manifest.heads.items()
        }
        return cls(manifest, vectoriser, predictors)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        if self.vectoriser.embedder:
            self.vectoriser.embedder.save(folder)
        for name, head in self.manifest.heads.items():
            self.predictors[name].save(folder, name, head.features)
        manifests.seal(folder, self.manifest)

    def score(self, views: Sequence[View]) -> list[float | None]:
        """A view with a draft is scored as an answer. None: the bundle was not trained on answers."""
        scores: list[float | None] = [None] * len(views)
        for name, head in self.manifest.heads.items():
            own = [at for at, view in enumerate(views) if (view.draft is not None) == (name == "draft")]
            for start in range(0, len(own), _ROWS_AT_ONCE):
                places = own[start : start + _ROWS_AT_ONCE]
                rows = self.vectoriser.matrix(head.features, [views[at] for at in places])
                for at, score in zip(places, self.predictors[name].probabilities(rows), strict=True):
                    scores[at] = float(score)
        return scores


def _load_predictor(folder: Path, name: str, head: Head, manifest: Manifest) -> Predictor:
    if strange := [feature for feature in head.features if feature not in GROUP_OF]:
        raise RefusedError(f"The bundle reads the feature {strange[0]!r}, which this Uptier does not make.")
    if not {f"{name}.ubj", f"{name}.npz"} <= manifest.files.keys():
        raise RefusedError(f"The bundle's manifest does not list the files of its {name!r} head.")
    return Predictor.load(folder, name, head.features)
