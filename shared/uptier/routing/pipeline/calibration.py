"""Choose thresholds that keep a quality budget on runs that the router has not seen."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from uptier.routing.predictor import Floats
from uptier_schemas.bundles import Tradeoff
from uptier_schemas.samples import Sample

CONFIDENCE = 0.975
"""Of the bound on the true loss. A later batch of as many runs, noisy itself, then keeps it 9 times in 10."""
_STEPS = 200
_BEFORE_ODDS = 2
"""A call goes up unmade only at this many times the odds at which a draft does: the draft says more."""


class Scored(NamedTuple):
    sample: Sample
    before: float
    draft: float | None


class Thresholds(NamedTuple):
    before: float
    draft: float

    @classmethod
    def at(cls, draft: float) -> Self:
        return cls(_BEFORE_ODDS * draft / (1 + (_BEFORE_ODDS - 1) * draft), draft)


@dataclass(frozen=True, slots=True)
class Runs:
    """Labelled runs. Each array has an entry for each call, run after run, unless it says otherwise."""

    calls: list[Scored]
    starts: NDArray[np.intp]
    """For each run, its first call."""
    before: Floats
    draft: Floats
    losses: Floats
    """1 if only the cheap tier fails here, and -1 if only the top tier does. An outcome falls at the end."""
    tokens: Floats
    redone: NDArray[np.bool_]
    """For each run, whether it has only an outcome. That says nothing of going on from the middle, so such
    a run saves nothing if it goes up."""

    @classmethod
    def of(cls, scored: Sequence[Scored]) -> Self:
        by_run = defaultdict(list)
        for each in sorted(scored, key=lambda each: each.sample.seq):
            by_run[each.sample.run, each.sample.thread].append(each)
        runs = list(by_run.values())
        calls = [each for run in runs for each in run]
        return cls(
            calls,
            np.cumsum([0, *map(len, runs)])[:-1],
            np.array([each.before for each in calls]),
            np.array([np.nan if each.draft is None else each.draft for each in calls]),
            np.array([_loss(each.sample, last=each is run[-1]) for run in runs for each in run], float),
            np.array([each.sample.prompt_tokens + each.sample.output_tokens for each in calls], float),
            np.array([all(_is_outcome(each.sample) for each in run) for run in runs], bool),
        )

    def path(self) -> list[Thresholds]:
        """From everything going up to nothing going up. It does not depend on the labels."""
        return [Thresholds.at(step / _STEPS) for step in range(_STEPS + 1)]

    def stays(self, thresholds: Thresholds) -> NDArray[np.bool_]:
        """Which calls' replies the cheap tier gets to give: those before its run's first alarm."""
        alarms = (self.before >= thresholds.before) | (self.draft >= thresholds.draft)
        so_far = np.cumsum(alarms)
        lengths = np.diff(self.starts, append=len(alarms))
        return np.asarray(so_far == np.repeat((so_far - alarms)[self.starts], lengths))

    def tradeoff(self, thresholds: Thresholds) -> Tradeoff:
        stays = self.stays(thresholds)
        elevated = self._elevated(stays)
        kept = np.add.reduceat(self.tokens * stays, self.starts)[~(elevated & self.redone)]
        return Tradeoff(
            elevated_pct=100 * elevated.mean(),
            saving_pct=100 * kept.sum() / max(self.tokens.sum(), 1),
            lost_points=100 * self._losses(stays).mean(),
        )

    def calibrate(self, budget_points: float) -> Thresholds:
        """The last on the path before the upper bound on the loss first passes the budget.

        Stopping at the first makes the many looks one test.
        """
        cases = self.independent_cases()
        kept, *others = self.path()
        for thresholds in others:
            losses = self._losses(self.stays(thresholds))
            if 100 * _loss_bound((losses > 0).mean(), (losses < 0).mean(), cases) > budget_points:
                break
            kept = thresholds
        return kept

    def independent_cases(self) -> float:
        """A session's runs may all fail together, so they count as one case."""
        sizes = Counter(self.calls[start].sample.session for start in self.starts).values()
        return sum(sizes) ** 2 / sum(size**2 for size in sizes)

    def elevations_per_failure(self, thresholds: Thresholds) -> float:
        first = self.before[self.starts]
        began_cheap = first < thresholds.before
        expected = first[began_cheap].sum()
        return float(self._elevated(self.stays(thresholds))[began_cheap].sum() / expected) if expected else 1

    def _elevated(self, stays: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return ~np.logical_and.reduceat(stays, self.starts)

    def _losses(self, stays: NDArray[np.bool_]) -> Floats:
        """For each run. One bad call spoils it, whatever the others gain."""
        losses = self.losses * stays
        worst, best = np.maximum.reduceat(losses, self.starts), np.minimum.reduceat(losses, self.starts)
        return np.where(worst > 0, worst, best)


def share_bounds(share: float, cases: float) -> tuple[float, float]:
    """Clopper and Pearson's limits for a share seen in so many independent cases, each at `CONFIDENCE`."""
    hits, misses = share * cases, (1 - share) * cases
    return (
        float(betaincinv(hits, misses + 1, 1 - CONFIDENCE)) if hits else 0,
        float(betaincinv(hits + 1, misses, CONFIDENCE)) if misses else 1,
    )


def _loss_bound(harmed: float, helped: float, cases: float) -> float:
    """The upper limit of `harmed - helped`, from the limits of each (Zou and Donner's method)."""
    above = share_bounds(harmed, cases)[1] - harmed
    below = helped - share_bounds(helped, cases)[0]
    opposition = sqrt(harmed * helped / ((1 - harmed) * (1 - helped))) if harmed and helped else 0
    return harmed - helped + sqrt(above**2 + below**2 + 2 * opposition * above * below)


def _is_outcome(sample: Sample) -> bool:
    return sample.label is None or sample.label.source == "outcome"


def _loss(sample: Sample, *, last: bool) -> int:
    label = sample.label
    return label.failed - label.higher_failed if label and (last or not _is_outcome(sample)) else 0
