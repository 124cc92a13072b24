"""Sum up the results of cases."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from math import sqrt
from statistics import fmean

from scipy.special import stdtrit

from uptier_schemas.suites import CRITERIA, ArmFigures, CaseResult, Comparison, Trial

_WIDEST_DIFFERENCE = 100.0


def compare(results: Sequence[CaseResult]) -> Comparison:
    pairs = [(each.pinned, each.routed) for each in results]
    pinned, routed = _arm(pairs), _arm([(second, first) for first, second in pairs])
    differences = [other - own for own, other in _qualities(pairs)]
    return Comparison(
        cases=len(results),
        graded=len(differences),
        pinned=pinned,
        routed=routed,
        quality_difference=fmean(differences) if differences else None,
        quality_interval=interval(differences),
        saving_pct=float(100 * (1 - routed.cost_usd / pinned.cost_usd)) if pinned.cost_usd else None,
        elevated_pct=100 * fmean(each.routed.elevated for each in results),
    )


def interval(differences: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval for their mean, with half a case at each extreme added to the spread.

    Without those, a few cases on which the arms happen to agree would seem to prove that they always do.
    """
    if (count := len(differences)) < 2:
        return None
    mean = fmean(differences)
    squares = sum((each - mean) ** 2 for each in differences) + _WIDEST_DIFFERENCE**2 + mean**2
    margin = float(stdtrit(count - 1, 0.975)) * sqrt(squares) / count
    return max(mean - margin, -_WIDEST_DIFFERENCE), min(mean + margin, _WIDEST_DIFFERENCE)


def _arm(pairs: Sequence[tuple[Trial, Trial]]) -> ArmFigures:
    """The figures of each pair's first trial."""
    trials, qualities = [own for own, _ in pairs], [own for own, _ in _qualities(pairs)]
    judged = [own.grade.criteria for own, other in pairs if own.grade.criteria and other.grade.criteria]
    return ArmFigures(
        quality=fmean(qualities) if qualities else None,
        tokens=sum(each.tokens for each in trials),
        cost_usd=sum((each.cost_usd for each in trials), Decimal(0)),
        seconds=fmean(each.seconds for each in trials),
        endings=Counter(each.ending for each in trials),
        criteria={name: fmean(each[name] for each in judged) for name in CRITERIA if judged},
    )


def _qualities(pairs: Sequence[tuple[Trial, Trial]]) -> list[tuple[float, float]]:
    both = ((own.grade.quality, other.grade.quality) for own, other in pairs)
    return [(own, other) for own, other in both if own is not None and other is not None]
