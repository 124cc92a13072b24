"""From labelled samples to a calibrated router. No session is in two parts of the split."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
import xgboost

from uptier.errors import RefusedError
from uptier.routing.bundle import Router
from uptier.routing.embedding import Matrix, make_embedder
from uptier.routing.features import SERIALISATION
from uptier.routing.matrix import Vectoriser
from uptier.routing.pipeline.calibration import Runs, Scored
from uptier.routing.pipeline.recipes import Recipe
from uptier_schemas.bundles import Head, Manifest
from uptier_schemas.samples import Sample

SHARES = {"train": 0.5, "validation": 0.1, "calibration": 0.25, "test": 0.15}
MIN_SESSIONS = 20


@dataclass(frozen=True, slots=True)
class Fitted:
    router: Router
    part_of: dict[str, str]
    """By session."""
    matrices: dict[str, tuple[list[Sample], Matrix]]
    """By head: the samples that it reads, and their rows."""
    scored: dict[str, list[Scored]]
    """By part."""


def split(sessions: set[str], seed: int) -> dict[str, str]:
    order = sorted(sessions, key=lambda session: sha256(f"{seed} {session}".encode()).digest())
    ends, parts = np.cumsum(list(SHARES.values())) * len(order), list(SHARES)
    return {session: parts[int(np.searchsorted(ends, place + 0.5))] for place, session in enumerate(order)}


def fit(samples: Sequence[Sample], recipe: Recipe, budget_points: float, seed: int = 0) -> Fitted:
    """Every sample has a label."""
    part_of = split({each.session for each in samples}, seed)
    if len(part_of) < MIN_SESSIONS:
        raise RefusedError(f"Training needs labels from {MIN_SESSIONS} sessions or more, not {len(part_of)}.")
    vectoriser = Vectoriser(recipe.embedder, make_embedder(recipe.embedder) if recipe.embedder else None)
    trees, matrices, scores = {}, {}, dict[str, dict[str, float]](draft={})
    for head, features in recipe.features.items():
        own = [each for each in samples if head == "before" or each.draft]
        failed = np.array([bool(each.label and each.label.failed) for each in own])
        parts = np.array([part_of[each.session] for each in own])
        if len(set(failed[parts == "train"])) < 2 or "validation" not in parts:
            if head == "before":
                raise RefusedError(
                    "Training needs calls that the cheap tier fails, and calls that it does not."
                )
            continue
        rows = vectoriser.matrix(features, own)
        train, validation = (
            xgboost.DMatrix(rows[parts == part], failed[parts == part]) for part in ("train", "validation")
        )
        grown = xgboost.train(
            recipe.parameters | {"seed": seed},
            train,
            recipe.rounds,
            evals=[(validation, "validation")],
            early_stopping_rounds=recipe.patience,
            verbose_eval=False,
        )
        trees[head], matrices[head] = grown[: grown.best_iteration + 1], (own, rows)
        scores[head] = dict(
            zip((each.id for each in own), trees[head].inplace_predict(rows).tolist(), strict=True)
        )
    scored: dict[str, list[Scored]] = {part: [] for part in SHARES}
    for each in samples:
        scored[part_of[each.session]].append(
            Scored(each, scores["before"][each.id], scores["draft"].get(each.id))
        )
    held_out = Runs.of(scored["calibration"])
    thresholds = held_out.calibrate(budget_points)
    manifest = Manifest(
        preset=recipe.name,
        serialisation=SERIALISATION,
        embedder=recipe.embedder,
        probe=vectoriser.probe(),
        before=Head(features=recipe.features["before"], threshold=thresholds.before),
        draft=Head(features=recipe.features["draft"], threshold=thresholds.draft)
        if "draft" in trees
        else None,
        elevations_per_failure=held_out.elevations_per_failure(thresholds),
        budget_points=budget_points,
    )
    return Fitted(Router(manifest, vectoriser, trees), part_of, matrices, scored)
