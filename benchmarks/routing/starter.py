"""Rebuild the starter bundle: `python -m benchmarks.routing.starter --data FOLDER`."""

import argparse
import json
import shutil
from collections import Counter, defaultdict
from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np

from benchmarks.routing import public_data
from benchmarks.routing.agents import agent_data
from benchmarks.routing.contenders import FOLDS, on_one_core
from benchmarks.routing.public_data import Run
from uptier.routing.bundle import Router
from uptier.routing.manifests import STARTER_FOLDER
from uptier.routing.matrix import Vectoriser
from uptier.routing.pipeline.agreement import scored_by, thresholds_of
from uptier.routing.pipeline.calibration import Runs, Scored, Thresholds, share_bounds
from uptier.routing.pipeline.fitting import Grown, grow, split
from uptier.routing.pipeline.recipes import COUNTS, DRAFT_TROUBLE, TROUBLE
from uptier_schemas.messages import parse_message

_TEAM_ANSWERS = Path(__file__).with_name("team_answers.jsonl")
_CAUGHT_SHARE = 0.55
_FAILED_SHARE = 0.3
_SOURCE_WEIGHT = 1500
"""About the number of runs in each."""
_CREDITS = (
    "AgentDojo's runs (ethz-spylab/agentdojo), MIT licence",
    "Ko-AgentBench's runs (Hugging-Face-KREW/Ko-AgentBench), Apache-2.0; their outcomes are model-labelled",
    "RouteLLM's outcomes (lm-sys/RouteLLM), Apache-2.0, on GSM8K (openai/grade-school-math), MIT licence",
)
_DEMANDS = (
    "request_asks",
    "request_conditions",
    "request_comparisons",
    "request_quantities",
    "request_every",
    "request_reasoning",
    "request_relations",
)
_PLAIN_SIGNS = ("gives_up", "promises", "unmade_call", "asks_untouched", "changes_undone", "sums_wrong")
_LEAST_WEIGHT = 2
_BEFORE = _DEMANDS + TROUBLE
# It reads no text, and no count that tells one kind of work from another. Each count can only add risk.
RECIPE = on_one_core(
    replace(
        COUNTS,
        name="starter",
        features={"before": _BEFORE, "draft": _BEFORE + DRAFT_TROUBLE},
        rising=frozenset(_BEFORE + DRAFT_TROUBLE),
    )
)


def build(data: Path) -> Router:
    sources = [each.runs for each in agent_data(data)] + [public_data.questions(data, "gsm8k")]
    fold_of = {
        task: fold for runs in sources for task, fold in split({run.task for run in runs}, 0, FOLDS).items()
    }
    scored = [
        each
        for fold in FOLDS
        for each in _grow(sources, {task for task in fold_of if fold_of[task] == fold}).scored["test"]
    ]
    agent_tasks = [{run.task for run in runs} for runs in sources[:2]]
    by_source = [[each for each in scored if each.sample.session in tasks] for tasks in agent_tasks]
    thresholds, unchecked = (
        min(_cautious(own, checks_answers=checks) for own in by_source) for checks in (True, False)
    )
    for own in by_source:
        firsts = [each for each in own if each.sample.trigger == "USER"]
        _show("Answers checked", own, thresholds)
        _show("Answers not checked", own, unchecked)
        _show("Asked once a request", firsts, unchecked)
    held_out = Runs.of([each for own in by_source for each in own])
    router = _grow(sources, set()).router(
        thresholds, unchecked, held_out, ceil(held_out.tradeoff(thresholds).lost_points)
    )
    return replace(router, manifest=router.manifest.model_copy(update={"credits": _CREDITS}))


def _show(policy: str, scored: list[Scored], thresholds: Thresholds) -> None:
    failed = [each for each in scored if each.sample.label.failed]
    up_pct, caught_pct = (Runs.of(own).tradeoff(thresholds).elevated_pct for own in (scored, failed))
    print(f"{policy}, on unseen tasks: {up_pct:.0f}% of runs go up, and {caught_pct:.0f}% of failed ones")


def _grow(sources: list[list[Run]], unseen_tasks: set[str]) -> Grown:
    """Sources weigh the same and fail as often, so nothing is gained by telling them apart."""
    samples, weights = [], []
    for runs in sources:
        counts = Counter(run.failed for run in runs)
        for run in runs:
            share = _FAILED_SHARE if run.failed else 1 - _FAILED_SHARE
            samples += run.samples
            weights += [_SOURCE_WEIGHT * share / counts[run.failed]] * len(run.samples)
    parts = ["test" if each.session in unseen_tasks else "train" for each in samples]
    return _heeding_plain_signs(grow(samples, parts, RECIPE, Vectoriser(None, None), weights=weights))


def _heeding_plain_signs(grown: Grown) -> Grown:
    """Lenient checkers pass some answers that plainly stop early. Such a sign keeps a least weight."""
    predictor, (samples, rows) = grown.predictors["draft"], grown.matrices["draft"]
    learnt = predictor.linear
    plain = np.isin(RECIPE.features["draft"], _PLAIN_SIGNS)
    weights = np.where(plain, learnt.weights.clip(_LEAST_WEIGHT), learnt.weights)
    bias = learnt.bias + float((weights - learnt.weights) @ learnt.centres)  # no sign, no change
    predictor = replace(predictor, linear=replace(learnt, weights=weights, bias=bias))
    drafts = dict(zip((each.id for each in samples), predictor.probabilities(rows), strict=True))
    scored = {
        part: [each._replace(draft=drafts.get(each.sample.id)) for each in own]
        for part, own in grown.scored.items()
    }
    return replace(grown, predictors=grown.predictors | {"draft": predictor}, scored=scored)


def _cautious(scored: list[Scored], *, checks_answers: bool) -> Thresholds:
    """The highest thresholds that catch `_CAUGHT_SHARE` of the failed runs, at the lower confidence limit."""
    failed = Runs.of([each for each in scored if each.sample.label.failed])
    cases = failed.independent_cases()
    return max(
        thresholds
        for thresholds in failed.path(checks_answers=checks_answers)
        if share_bounds(failed.tradeoff(thresholds).elevated_pct / 100, cases)[0] >= _CAUGHT_SHARE
    )


def elevated_on_functionchat(data: Path) -> dict[str, float]:
    """Of the dialogs' right replies, the percentage that the shipped starter sends up, by kind."""
    router = Router.load(STARTER_FOLDER)
    heads, alarms = router.manifest.heads, defaultdict(list)
    for kind, sample in public_data.functionchat(data):
        before, draft = router.score([sample.model_copy(update={"draft": None}), sample])
        alarms["before the call"].append(before >= heads["before"].threshold)
        if sample.draft:
            alarms[f"{kind} drafts"].append(draft >= heads["draft"].threshold)
    return {kind: round(100 * float(np.mean(each)), 1) for kind, each in alarms.items()}


def elevated_on_team_answers() -> dict[str, str]:
    """How many the shipped starter sends up, of some model-written cases that nothing is tuned to."""
    router, alarms = Router.load(STARTER_FOLDER), defaultdict(list)
    for case in map(json.loads, _TEAM_ANSWERS.read_text(encoding="utf-8").splitlines()):
        messages = [parse_message(json.dumps(each)) for each in case["messages"]]
        run = public_data.run_of("team", "cheap", case["stops_early"], messages)
        stays = Runs.of(scored_by(router, run.samples)).stays(thresholds_of(router.manifest))
        alarms["early stops" if run.failed else "right answers"].append(not stays.all())
    return {kind: f"{sum(each)} of {len(each)}" for kind, each in alarms.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    router = build(data)
    shutil.rmtree(STARTER_FOLDER, ignore_errors=True)
    router.save(STARTER_FOLDER)
    print("Thresholds:", {name: head.threshold for name, head in router.manifest.heads.items()})
    print("With no answer checked:", router.manifest.unchecked.threshold)
    print("FunctionChat, % elevated:", elevated_on_functionchat(data))
    print("The default team's answers, elevated:", elevated_on_team_answers())


if __name__ == "__main__":
    main()
