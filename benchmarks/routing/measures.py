"""Areas under curves, with 95% intervals from resampling whole tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from sklearn.metrics import roc_auc_score

from uptier.routing.pipeline.calibration import Runs, Scored, Thresholds
from uptier.routing.predictor import Floats

BUDGETS = np.linspace(0, 1, 201)
"""Spending, from always-cheap at 0 to always-strong at 1."""
_RESAMPLES = 1000
_THRESHOLDS = np.linspace(1, 0, 1001)


class Figure(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Floats) -> Self:
        """From a value, followed by its resamples."""
        return cls(float(values[0]), *np.nanpercentile(values[1:], [2.5, 97.5]).tolist())

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def resamples(groups: Sequence[str]) -> Floats:
    """How often each case is drawn, in each resample. The first is the data as it is."""
    names, places = np.unique(groups, return_inverse=True)
    draws = np.random.default_rng(len(names)).multinomial(
        len(names), np.full(len(names), 1 / len(names)), _RESAMPLES
    )
    return np.vstack([np.ones(len(names)), draws])[:, places]


def aucs(failed: Sequence[bool], scores: Sequence[float], groups: Sequence[str]) -> Floats:
    return np.array([roc_auc_score(failed, scores, sample_weight=drawn) for drawn in resamples(groups)])


@dataclass(frozen=True, slots=True)
class Routing:
    """The tasks of a cheap and a strong model, under ever lower thresholds."""

    elevated: Floats
    """By threshold and task."""
    extra_costs: Floats
    """By threshold and task, above always-cheap."""
    gains: Floats
    """By task, of the strong model's outcome over the cheap one's."""
    cost_gaps: Floats
    """By task, of the strong model's cost over the cheap one's."""

    @classmethod
    def of(cls, scored: Sequence[Sequence[Scored]], call_costs: Floats, strong_costs: Floats) -> Self:
        """An elevated run pays for its cheap calls so far and the whole strong run, and takes its outcome."""
        runs = Runs.of([each for calls in scored for each in calls])
        cheap_costs = np.add.reduceat(call_costs, runs.starts)
        elevated, extra_costs = [], []
        for thresholds in map(Thresholds.at, _THRESHOLDS):
            stays = runs.stays(thresholds)
            reached = np.roll(stays, 1)
            reached[runs.starts] = True
            made = reached & (runs.before < thresholds.before)
            elevated.append(~np.logical_and.reduceat(stays, runs.starts))
            paid = np.add.reduceat(call_costs * made, runs.starts) + elevated[-1] * strong_costs
            extra_costs.append(paid - cheap_costs)
        gains = np.add.reduceat(runs.losses, runs.starts)
        return cls(np.array(elevated, float), np.array(extra_costs), gains, strong_costs - cheap_costs)

    def oracle(self) -> Self:
        """Knows the outcomes, and starts on the strong model where that gains, cheapest first."""
        order = np.lexsort((self.cost_gaps, -self.gains))
        elevated = np.tri(len(order) + 1, len(order), -1)[:, np.argsort(order)]
        return type(self)(elevated, elevated * self.cost_gaps, self.gains, self.cost_gaps)

    def recovered(self, draws: Floats) -> Floats:
        """The share of the quality gap, by resample and budget. NaN for a resample that has no gap."""
        gaps = draws @ self.gains
        spent = draws @ self.extra_costs.T / (draws @ self.cost_gaps)[:, None]
        gained = (draws * self.gains) @ self.elevated.T / np.where(gaps > 0, gaps, np.nan)[:, None]
        spent = np.maximum.accumulate(spent, axis=1)
        return np.array([np.interp(BUDGETS, *curve) for curve in zip(spent, gained, strict=True)])

    def apgrs(self, groups: Sequence[str]) -> Floats:
        return np.trapezoid(self.recovered(resamples(groups)), BUDGETS)
