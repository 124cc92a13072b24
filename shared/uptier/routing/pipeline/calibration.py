"""Choose thresholds that keep a quality budget on runs that the router has not seen."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import ceil, inf, log, sqrt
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
_UNCHECKED_STEPS = 1000
"""Scores before a call lie close together, so a threshold that works alone needs finer steps."""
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
class _Chains:
    """Series of calls in which an alarm holds for all that follow."""

    order: NDArray[np.intp]
    """The places of the calls, chain after chain."""
    firsts: NDArray[np.intp]
    """For each of those, where in that order its chain begins."""

    @classmethod
    def of(cls, chains: Collection[list[int]]) -> Self:
        lengths = np.array([len(each) for each in chains], np.intp)
        order = np.array([place for each in chains for place in each], np.intp)
        return cls(order, np.repeat(np.cumsum(lengths) - lengths, lengths))

    def before_any(self, alarms: NDArray[np.bool_]) -> NDArray[np.bool_]:
        ordered, quiet = alarms[self.order], np.empty_like(alarms)
        so_far = np.cumsum(ordered)
        quiet[self.order] = so_far == (so_far - ordered)[self.firsts]
        return quiet


@dataclass(frozen=True, slots=True)
class Runs:
    """Labelled runs. Each array has an entry for each call, run after run, unless it says otherwise."""

    calls: list[Scored]
    starts: NDArray[np.intp]
    """For each run, its first call."""
    threads: _Chains
    """Each thread's calls within one run."""
    locks: _Chains
    """Each agent's calls within one session."""
    before: Floats
    draft: Floats
    losses: Floats
    """1 if only the cheap tier fails here, and -1 if only the top tier does. An outcome falls at the end of
    each thread."""
    tokens: Floats
    redone: NDArray[np.bool_]
    """For each run, whether it has only an outcome. That says nothing of going on from the middle, so such
    a run saves and gains nothing if it goes up."""

    @classmethod
    def of(cls, scored: Sequence[Scored]) -> Self:
        """The runs keep the order in which they first appear."""
        by_run = defaultdict(list)
        for each in scored:
            by_run[each.sample.run].append(each)
        runs = [sorted(run, key=lambda each: each.sample.seq) for run in by_run.values()]
        calls = [each for run in runs for each in run]
        samples, threads = [each.sample for each in calls], defaultdict(list)
        for place, sample in enumerate(samples):
            threads[sample.run, sample.thread].append(place)
        lasts = {places[-1] for places in threads.values()}
        starts = np.cumsum([0, *map(len, runs)])[:-1]
        return cls(
            calls,
            starts,
            _Chains.of(threads.values()),
            _Chains.of(_under_each_lock(samples)),
            np.array([each.before for each in calls]),
            np.array([np.nan if each.draft is None else each.draft for each in calls]),
            np.array([_loss(each, last=place in lasts) for place, each in enumerate(samples)], float),
            np.array([each.prompt_tokens + each.output_tokens for each in samples], float),
            np.logical_and.reduceat([_is_outcome(each) for each in samples], starts),
        )

    def path(self, *, checks_answers: bool = True) -> list[Thresholds]:
        """From everything going up to nothing going up. It does not depend on the labels."""
        if checks_answers:
            return [Thresholds.at(step / _STEPS) for step in range(_STEPS + 1)]
        return [Thresholds(step / _UNCHECKED_STEPS, inf) for step in range(_UNCHECKED_STEPS + 1)]

    def stays(self, thresholds: Thresholds) -> NDArray[np.bool_]:
        """Which calls' replies the cheap tier gets to give: those before their agent's first alarm."""
        return self.locks.before_any(self._alarms(thresholds))

    def tradeoff(self, thresholds: Thresholds, among: Collection[str] | None = None) -> Tradeoff:
        """Of all the runs, or of those named in `among`. The others still hand on their locks."""
        stays = self.stays(thresholds)
        elevated = self._elevated(stays)
        own = [among is None or self.calls[start].sample.run in among for start in self.starts]
        kept = np.add.reduceat(self.tokens * stays, self.starts) * ~(elevated & self.redone)
        return Tradeoff(
            elevated_pct=100 * elevated[own].mean(),
            saving_pct=100 * kept[own].sum() / max(np.add.reduceat(self.tokens, self.starts)[own].sum(), 1),
            lost_points=100 * self._losses(stays)[own].mean(),
        )

    def calibrate(self, budget_points: float, *, checks_answers: bool = True) -> Thresholds:
        """The last on the path before the upper bound on the loss first passes the budget.

        Stopping at the first makes the many looks one test. Each run is taken to start cheap, so the budget
        does not lean on an earlier turn's lock, and holds for shorter sessions too.
        """
        cases = self.independent_cases()
        kept, *others = self.path(checks_answers=checks_answers)
        for thresholds in others:
            losses = self._losses(self.threads.before_any(self._alarms(thresholds)))
            if 100 * _loss_bound((losses > 0).mean(), (losses < 0).mean(), cases) > budget_points:
                break
            kept = thresholds
        return kept

    def independent_cases(self) -> float:
        """A session's runs may all fail together, so they count as one case."""
        sizes = Counter(self.calls[start].sample.session for start in self.starts).values()
        return sum(sizes) ** 2 / sum(size**2 for size in sizes)

    def elevations_per_failure(self, thresholds: Thresholds) -> float:
        starts = np.unique(self.threads.firsts)
        stays = self.threads.before_any(self._alarms(thresholds))[self.threads.order]
        first, rose = self.before[self.threads.order[starts]], ~np.logical_and.reduceat(stays, starts)
        began_cheap = first < thresholds.before
        expected = first[began_cheap].sum()
        return float(rose[began_cheap].sum() / expected) if expected else 1

    def _alarms(self, thresholds: Thresholds) -> NDArray[np.bool_]:
        return (self.before >= thresholds.before) | (self.draft >= thresholds.draft)

    def _elevated(self, stays: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return ~np.logical_and.reduceat(stays, self.starts)

    def _losses(self, stays: NDArray[np.bool_]) -> Floats:
        """For each run. One bad call spoils it, whatever the others gain."""
        losses = self.losses * stays
        worst, best = np.maximum.reduceat(losses, self.starts), np.minimum.reduceat(losses, self.starts)
        return np.where(worst > 0, worst, best * ~(self.redone & self._elevated(stays)))


def cases_needed(budget_points: float) -> int:
    """The fewest independent cases that prove the budget, if none of them is a loss."""
    return ceil(log(1 - CONFIDENCE) / log(1 - budget_points / 100))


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


def _under_each_lock(samples: Sequence[Sample]) -> list[list[int]]:
    """Places in the order of time. Where a time is missing, thread follows thread as they first appear."""
    locks, ranks = defaultdict(list), dict[str, int]()
    for place, sample in enumerate(samples):
        locks[sample.session, sample.agent].append(place)
        ranks.setdefault(sample.thread, place)
    for places in locks.values():
        if len(places) > 1:
            places.sort(key=lambda place: (ranks[samples[place].thread], samples[place].seq))
            times = {place: at.timestamp() for place in places if (at := samples[place].at)}
            if len(times) == len(places):
                places.sort(key=times.__getitem__)
    return list(locks.values())


def _is_outcome(sample: Sample) -> bool:
    return sample.label is None or sample.label.source == "outcome"


def _loss(sample: Sample, *, last: bool) -> int:
    label = sample.label
    return label.failed - label.higher_failed if label and (last or not _is_outcome(sample)) else 0
