"""Single questions: routing between Mixtral and GPT-4, and keeping a quality budget."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

import numpy as np

from benchmarks.routing import public_data
from benchmarks.routing.contenders import Contender
from benchmarks.routing.measures import Figure, Routing
from benchmarks.routing.public_data import Run
from uptier.routing.pipeline.calibration import Runs, Scored, share_bounds
from uptier.routing.pipeline.fitting import split

_BUDGET_POINTS = 1
_TRAININGS, _CALIBRATIONS = 5, 100


def mmlu(data: Path) -> list[Run]:
    """Without every fourth subject. Those were used to develop the features."""
    runs = public_data.questions(data, "mmlu")
    development = sorted({run.topic for run in runs})[::4]
    return [run for run in runs if run.topic not in development]


def measure(contender: Contender, mmlu: list[Run], gsm8k: list[Run]) -> dict[str, Figure]:
    subjects = contender.out_of_fold(mmlu, attrgetter("topic"))
    sums = [calls for calls in contender.out_of_fold(gsm8k, attrgetter("task")) if _is_reported(calls[0])]
    tasks = [calls[0].sample.session for calls in sums]
    return {
        "mmlu_apgr": _apgr(subjects, [run.topic for run in mmlu]),
        "gsm8k_apgr": _apgr(sums, tasks),
        "gsm8k_apgr_query": _apgr([[calls[0]._replace(draft=None)] for calls in sums], tasks),
    } | _budget(contender, mmlu)


def _is_reported(scored: Scored) -> bool:
    """Every fourth GSM8K question was used to develop the features, and is only trained on."""
    return int(scored.sample.session.removeprefix("gsm8k/")) % 4 != 0


def _apgr(scored: Sequence[Sequence[Scored]], groups: Sequence[str]) -> Figure:
    """A budget is the share of questions that go to the strong model."""
    return Figure.of(Routing.of(scored, np.zeros(len(scored)), np.ones(len(scored))).apgrs(groups))


def _budget(contender: Contender, runs: list[Run]) -> dict[str, Figure]:
    """Train on 60% of the rows; calibrate on half of the rest, and check on the other half."""
    samples, random = [run.samples[0] for run in runs], np.random.default_rng(0)
    routed, blind = [], []
    for seed in range(_TRAININGS):
        part_of = split({each.session for each in samples}, seed, {"learnt": 0.6, "unseen": 0.4})
        learnt, unseen = (
            [each for each in samples if part_of[each.session] == part] for part in ("learnt", "unseen")
        )
        scored = contender.grow(learnt, unseen, seed).scored["test"]
        for _ in range(_CALIBRATIONS):
            shuffled = [scored[at] for at in random.permutation(len(scored))]
            routed.append(_trial(shuffled))
            blind.append(_trial([each._replace(before=random.random()) for each in shuffled]))
    lost, calls, tokens = np.array(routed).T
    kept = float(np.mean(lost <= _BUDGET_POINTS))
    low, high = share_bounds(kept, len(lost))
    return {
        "budget_kept_pct": Figure(100 * kept, 100 * low, 100 * high),
        "budget_lost_points": _spread(lost),
        "budget_saving_pct": _spread(calls),
        "budget_token_saving_pct": _spread(tokens),
        "budget_random_saving_pct": _spread(np.array(blind)[:, 1]),
    }


def _trial(scored: list[Scored]) -> tuple[float, float, float]:
    thresholds = Runs.of(scored[::2]).calibrate(_BUDGET_POINTS)
    tradeoff = Runs.of(scored[1::2]).tradeoff(thresholds)
    return tradeoff.lost_points, 100 - tradeoff.elevated_pct, tradeoff.saving_pct


def _spread(values: np.ndarray) -> Figure:
    """The mean, and the range of 95% of the trials."""
    return Figure.of(np.append(values.mean(), values))
