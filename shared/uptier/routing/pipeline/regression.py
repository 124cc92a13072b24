"""Fit the linear half of a predictor. A text gets only as much say as unseen sessions bear out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.special import expit
from sklearn.model_selection import GroupKFold

from uptier.routing.embedding import Matrix
from uptier.routing.predictor import Floats, Linear, squashed

_PRIORS = (0.01, 0.03, 0.06, 0.12, 0.25)
"""The choices for how far a weight is expected to be from zero, in log-odds for a standard deviation."""
_LEAST_SPREAD = 0.02
_FOLDS = 4
_MOST_SEARCHED_ROWS = 12_000


@dataclass(frozen=True, slots=True)
class Examples:
    rows: Matrix
    failed: NDArray[np.bool_]
    weights: Floats
    sessions: NDArray[np.str_]

    def __getitem__(self, chosen: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return replace(
            self,
            rows=self.rows[chosen],
            failed=self.failed[chosen],
            weights=self.weights[chosen],
            sessions=self.sessions[chosen],
        )


def regress(examples: Examples, blocks: list[str], rising: NDArray[np.bool_]) -> Linear:
    """Columns of one block share a prior, chosen by cross-validation. A `rising` column only adds risk."""
    searched = examples[np.arange(0, len(examples.rows), 1 + len(examples.rows) // _MOST_SEARCHED_ROWS)]
    folds = GroupKFold(min(_FOLDS, len(set(searched.sessions))))
    splits = [(searched[a], searched[b]) for a, b in folds.split(searched.rows, groups=searched.sessions)]

    def fitted(own: Examples, priors: dict[str, float]) -> Linear:
        return _fit(own, np.array([priors[block] for block in blocks], np.float32), rising)

    def held_out_loss(priors: dict[str, float]) -> float:
        models = ((fitted(train, priors), test) for train, test in splits)
        return sum(_loss(model.terms(test.rows).sum(axis=1) + model.bias, test) for model, test in models)

    best = dict.fromkeys(sorted(set(blocks)), _PRIORS[0])
    least = held_out_loss(best)
    for block in best:
        for prior in _PRIORS[1:]:
            if (loss := held_out_loss(best | {block: prior})) >= least:
                break
            best[block], least = prior, loss
    return fitted(examples, best)


def _fit(examples: Examples, priors: Matrix, rising: NDArray[np.bool_]) -> Linear:
    values = squashed(examples.rows)
    known = np.isfinite(values).sum(axis=0).clip(1)
    centres = (np.nansum(values, axis=0) / known).astype(np.float32)
    values = np.nan_to_num(values - centres, copy=False)
    scales = priors / values.std(axis=0).clip(_LEAST_SPREAD)
    values *= scales

    def objective(point: Floats) -> tuple[float, Floats]:
        weights, bias = point[:-1], point[-1]
        log_odds = values @ weights.astype(np.float32) + bias
        errors = examples.weights * (expit(log_odds) - examples.failed)
        slopes = errors.astype(np.float32) @ values + weights
        return _loss(log_odds, examples) + float(weights @ weights) / 2, np.append(slopes, errors.sum())

    lowest = np.append(np.where(rising, 0, -np.inf), -np.inf)
    options = {"ftol": 1e-6}
    point = minimize(objective, np.zeros(len(lowest)), jac=True, bounds=Bounds(lowest), options=options).x
    return Linear(centres, (point[:-1] * scales).astype(np.float32), float(point[-1]))


def _loss(log_odds: Floats, examples: Examples) -> float:
    return float(examples.weights @ np.logaddexp(0, np.where(examples.failed, -log_odds, log_odds)))
