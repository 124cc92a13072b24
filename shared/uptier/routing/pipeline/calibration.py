"""Choose thresholds that keep a quality budget on runs that the trees have not seen."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import beta

from uptier_schemas.bundles import Tradeoff
from uptier_schemas.samples import Sample

CONFIDENCE = 0.95


class Scored(NamedTuple):
    sample: Sample
    before: float
    draft: float | None


class Thresholds(NamedTuple):
    before: float
    draft: float


@dataclass(frozen=True, slots=True)
class Runs:
    """Labelled runs, each with its calls in order."""

    runs: list[list[Scored]]

    @classmethod
    def of(cls, scored: Sequence[Scored]) -> "Runs":
        by_run = defaultdict(list)
        for each in scored:
            by_run[each.sample.run, each.sample.thread].append(each)
        return cls([sorted(calls, key=lambda each: each.sample.seq) for calls in by_run.values()])

    def tradeoff(self, thresholds: Thresholds) -> Tradeoff:
        played = np.array([_play(calls, thresholds) for calls in self.runs], float)
        elevated, loss, cheap_tokens, tokens = played.sum(axis=0)
        return Tradeoff(
            elevated_pct=100 * elevated / len(played),
            saving_pct=100 * cheap_tokens / tokens,
            lost_points=100 * loss / len(played),
        )

    def path(self) -> list[Thresholds]:
        """From everything going up to nothing going up."""
        return [Thresholds(each, each) for each in np.linspace(0, 1, 101).tolist()]

    def calibrate(self, budget_points: float) -> Thresholds:
        """The last on the path before the upper bound on the loss first passes the budget."""
        kept, *others = self.path()
        for thresholds in others:
            lost = max(0, round(self.tradeoff(thresholds).lost_points / 100 * len(self.runs)))
            if not 100 * beta.ppf(CONFIDENCE, lost + 1, len(self.runs) - lost) <= budget_points:
                break
            kept = thresholds
        return kept

    def elevations_per_failure(self, thresholds: Thresholds) -> float:
        began_cheap = [calls for calls in self.runs if calls[0].before < thresholds.before]
        expected = sum(calls[0].before for calls in began_cheap)
        return sum(_play(calls, thresholds)[0] for calls in began_cheap) / expected if expected else 1


def _play(calls: list[Scored], thresholds: Thresholds) -> tuple[bool, int, int, int]:
    """Whether the run goes up, the quality it loses, its tokens on the cheap tier, and all its tokens."""
    tokens = [each.sample.prompt_tokens + each.sample.output_tokens for each in calls]
    loss = 0
    for place, (sample, before, draft) in enumerate(calls):
        if before >= thresholds.before or (draft is not None and draft >= thresholds.draft):
            return True, loss, sum(tokens[:place]), sum(tokens)
        if (label := sample.label) and (label.source != "outcome" or place == len(calls) - 1):
            loss = loss or label.failed - label.higher_failed
    return False, loss, sum(tokens), sum(tokens)
