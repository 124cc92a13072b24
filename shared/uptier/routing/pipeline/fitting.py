"""From labelled samples to a calibrated router. No session is in two parts of the split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
import xgboost

from uptier.errors import RefusedError
from uptier.routing.bundle import Router
from uptier.routing.embedding import Matrix, make_embedder
from uptier.routing.features import SERIALISATION
from uptier.routing.matrix import TEXT_FEATURES, Vectoriser
from uptier.routing.pipeline.calibration import Runs, Scored, Thresholds
from uptier.routing.pipeline.recipes import Recipe
from uptier.routing.pipeline.regression import Examples, regress
from uptier.routing.predictor import Predictor
from uptier_schemas.bundles import Head, Manifest, Unchecked
from uptier_schemas.samples import Sample

SHARES = {"train": 0.5, "validation": 0.1, "calibration": 0.25, "test": 0.15}
MIN_SESSIONS = 20
_MIN_TRAINING_SESSIONS = 4


@dataclass(frozen=True, slots=True)
class Grown:
    """Predictors that have no thresholds yet."""

    recipe: Recipe
    vectoriser: Vectoriser
    predictors: dict[str, Predictor]
    matrices: dict[str, tuple[list[Sample], Matrix]]
    """By head: the samples that it reads, and their rows."""
    scored: dict[str, list[Scored]]
    """By part."""

    def router(
        self, thresholds: Thresholds, unchecked: Thresholds, held_out: Runs, budget_points: float
    ) -> Router:
        features = self.recipe.features
        manifest = Manifest(
            preset=self.recipe.name,
            serialisation=SERIALISATION,
            embedder=self.recipe.embedder,
            probe=self.vectoriser.probe(),
            before=Head(features=features["before"], threshold=thresholds.before),
            draft=Head(features=features["draft"], threshold=thresholds.draft)
            if "draft" in self.predictors
            else None,
            elevations_per_failure=held_out.elevations_per_failure(thresholds),
            unchecked=Unchecked(
                threshold=unchecked.before, elevations_per_failure=held_out.elevations_per_failure(unchecked)
            ),
            budget_points=budget_points,
        )
        return Router(manifest, self.vectoriser, self.predictors)


@dataclass(frozen=True, slots=True)
class Fitted:
    router: Router
    part_of: dict[str, str]
    """By session."""
    matrices: dict[str, tuple[list[Sample], Matrix]]
    """By head: the samples that it reads, and their rows."""
    scored: dict[str, list[Scored]]
    """By part."""


def split(sessions: set[str], seed: int, shares: Mapping[str, float] = SHARES) -> dict[str, str]:
    order = sorted(sessions, key=lambda session: sha256(f"{seed} {session}".encode()).digest())
    ends, parts = np.cumsum(list(shares.values())) * len(order), list(shares)
    return {session: parts[int(np.searchsorted(ends, place + 0.5))] for place, session in enumerate(order)}


def fit(samples: Sequence[Sample], recipe: Recipe, budget_points: float, seed: int = 0) -> Fitted:
    """Every sample has a label."""
    part_of = split({each.session for each in samples}, seed)
    if len(part_of) < MIN_SESSIONS:
        raise RefusedError(f"Training needs labels from {MIN_SESSIONS} sessions or more, not {len(part_of)}.")
    vectoriser = Vectoriser(recipe.embedder, make_embedder(recipe.embedder) if recipe.embedder else None)
    grown = grow(samples, [part_of[each.session] for each in samples], recipe, vectoriser, seed)
    held_out = Runs.of(grown.scored["calibration"])
    unchecked = held_out.calibrate(budget_points, checks_answers=False)
    thresholds = held_out.calibrate(budget_points) if "draft" in grown.predictors else unchecked
    router = grown.router(thresholds, unchecked, held_out, budget_points)
    return Fitted(router, part_of, grown.matrices, grown.scored)


def grow(
    samples: Sequence[Sample],
    parts: Sequence[str],
    recipe: Recipe,
    vectoriser: Vectoriser,
    seed: int = 0,
    weights: Sequence[float] | None = None,
) -> Grown:
    """Learn from the samples whose part is "train" or "validation", and score them all."""
    predictors, matrices, scores = {}, {}, dict[str, dict[int, float]](draft={})
    for head, features in recipe.features.items():
        places = [at for at, each in enumerate(samples) if head == "before" or each.draft]
        own, own_parts = [samples[at] for at in places], np.array(parts)[places]
        examples = Examples(
            vectoriser.matrix(features, own),
            np.array([bool(each.label and each.label.failed) for each in own], bool),
            np.array(weights)[places] if weights else np.ones(len(own)),
            np.array([each.session for each in own]),
        )
        validation = examples[own_parts == "validation"]
        train = examples[np.isin(own_parts, ["train"] if recipe.patience else ["train", "validation"])]
        if len(set(train.failed)) < 2 or len(set(train.sessions)) < _MIN_TRAINING_SESSIONS:
            if head == "before":
                raise RefusedError(
                    "Training needs calls that the cheap tier fails, and calls that it does not."
                )
            continue
        predictors[head] = _predictor(train, validation, vectoriser.columns(features), recipe, seed)
        matrices[head] = own, examples.rows
        scores[head] = dict(zip(places, predictors[head].probabilities(examples.rows).tolist(), strict=True))
    scored: dict[str, list[Scored]] = {part: [] for part in parts}
    for at, (each, part) in enumerate(zip(samples, parts, strict=True)):
        scored[part].append(Scored(each, scores["before"][at], scores["draft"].get(at)))
    return Grown(recipe, vectoriser, predictors, matrices, scored)


def _predictor(
    train: Examples, validation: Examples, columns: list[str], recipe: Recipe, seed: int
) -> Predictor:
    rising = np.isin(columns, list(recipe.rising))
    read = np.flatnonzero([not (recipe.linear and name in TEXT_FEATURES) for name in columns])

    def matrix(examples: Examples) -> xgboost.DMatrix:
        return xgboost.DMatrix(examples.rows[:, read], examples.failed, weight=examples.weights)

    directions = {"monotone_constraints": tuple(map(int, rising[read]))} if recipe.rising else {}
    trees = xgboost.train(
        recipe.parameters | directions | {"seed": seed},
        matrix(train),
        recipe.rounds,
        evals=[(matrix(validation), "validation")] if recipe.patience else [],
        early_stopping_rounds=recipe.patience,
        verbose_eval=False,
    )
    blocks = [name if name in TEXT_FEATURES else "counts" for name in columns]
    return Predictor(
        trees[: trees.best_iteration + 1] if recipe.patience else trees,
        read,
        regress(train, blocks, rising) if recipe.linear else None,
    )
