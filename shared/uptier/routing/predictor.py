"""One head of a router: from rows to the probability of failure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from xgboost import Booster, DMatrix

from uptier.errors import RefusedError
from uptier.routing.embedding import Matrix

Floats = NDArray[np.float64]


def squashed(rows: Matrix) -> Matrix:
    """Counts on a scale of logarithms. The parts of a unit vector hardly change."""
    return np.arcsinh(rows)


@dataclass(frozen=True, slots=True)
class Linear:
    """A logistic regression. A missing count is taken to be the usual one."""

    centres: Matrix
    weights: Matrix
    bias: float

    def terms(self, rows: Matrix) -> Matrix:
        return np.asarray(np.nan_to_num(squashed(rows) - self.centres) * self.weights)


@dataclass(frozen=True, slots=True)
class Predictor:
    """Trees alone, or the mean in log-odds of trees and a linear model."""

    trees: Booster
    tree_columns: NDArray[np.intp]
    linear: Linear | None

    def probabilities(self, rows: Matrix) -> Floats:
        own = rows[:, self.tree_columns]
        log_odds = np.asarray(self.trees.inplace_predict(own, predict_type="margin"), np.float64)
        if self.linear:
            log_odds = (log_odds + self.linear.terms(rows).sum(axis=1) + self.linear.bias) / 2
        return np.asarray(1 / (1 + np.exp(-log_odds.clip(-30, 30))))

    def contributions(self, rows: Matrix) -> Matrix:
        """In proportion, how far each column moves each row's log-odds."""
        moves = self.linear.terms(rows) if self.linear else np.zeros_like(rows)
        by_trees = self.trees.predict(DMatrix(rows[:, self.tree_columns]), pred_contribs=True)
        moves[:, self.tree_columns] += by_trees[:, :-1]
        return moves

    def save(self, folder: Path, head: str, features: Sequence[str]) -> None:
        self.trees.set_attr(features=" ".join(features))
        self.trees.save_model(folder / f"{head}.ubj")
        arrays = {"tree_columns": self.tree_columns, **(_arrays(self.linear) if self.linear else {})}
        np.savez(folder / f"{head}.npz", allow_pickle=False, **arrays)

    @classmethod
    def load(cls, folder: Path, head: str, features: Sequence[str]) -> Self:
        trees = Booster({"nthread": 1}, model_file=folder / f"{head}.ubj")
        if trees.attr("features") != " ".join(features):
            raise RefusedError("The bundle's manifest does not list the features in the order of its trees.")
        with np.load(folder / f"{head}.npz", allow_pickle=False) as arrays:
            linear = (
                Linear(arrays["centres"], arrays["weights"], float(arrays["bias"]))
                if "weights" in arrays
                else None
            )
            return cls(trees, arrays["tree_columns"], linear)


def _arrays(linear: Linear) -> dict[str, np.ndarray]:
    return {"centres": linear.centres, "weights": linear.weights, "bias": np.array(linear.bias)}
