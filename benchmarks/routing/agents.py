"""Agents' runs: predicting a failure, and routing between a cheap and a strong model."""

from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure as Plot

from benchmarks.routing import public_data
from benchmarks.routing.contenders import Contender
from benchmarks.routing.measures import BUDGETS, Figure, Routing, aucs
from benchmarks.routing.public_data import Run
from uptier.routing.pipeline.calibration import Scored
from uptier.routing.predictor import Floats

CHEAP_AND_STRONG = {
    "agentdojo": ("gpt-4o-mini-2024-07-18", "claude-3-7-sonnet-20250219"),
    "ko_agentbench": ("azure_gpt-5-mini", "azure_gpt-5"),
}
_TITLES = {
    "agentdojo": "AgentDojo: gpt-4o-mini → Claude 3.7 Sonnet",
    "ko_agentbench": "Ko-AgentBench: gpt-5-mini → gpt-5",
}
_USD_PER_MILLION = {
    "gpt-4o-mini-2024-07-18": (0.15, 0.6),
    "claude-3-7-sonnet-20250219": (3, 15),
    "azure_gpt-5-mini": (0.25, 2),
    "azure_gpt-5": (1.25, 10),
}
_STRONG_CLAUDES = ("claude-3-5-sonnet", "claude-3-7-sonnet")


@dataclass(frozen=True, slots=True)
class AgentData:
    name: str
    runs: list[Run]
    """Of the models that are trained on. The strong one is not among them."""
    strong: dict[str, Run]
    """By task."""


def agent_data(data: Path) -> list[AgentData]:
    sets = []
    for name, (_, model) in CHEAP_AND_STRONG.items():
        runs = getattr(public_data, name)(data)
        strong = {run.task: run for run in runs if run.model == model}
        others = [run for run in runs if run.model != model and not run.model.startswith(_STRONG_CLAUDES)]
        sets.append(AgentData(name, [run.beside(strong[run.task].failed) for run in others], strong))
    return sets


def measure(contender: Contender, sets: list[AgentData]) -> tuple[dict[str, Figure], dict[str, Routing]]:
    values, routings, unread = {}, {}, []
    for each in sets:
        cheap = CHEAP_AND_STRONG[each.name][0]
        scored = contender.out_of_fold(each.runs, attrgetter("task"), in_full=cheap)
        if each.name == "agentdojo":
            values |= _failure_aucs(each.runs, scored)
        scored = [calls for run, calls in zip(each.runs, scored, strict=True) if run.model == cheap]
        runs = [run for run in each.runs if run.model == cheap]
        tasks = [run.task for run in runs]
        call_costs = np.concatenate([_call_costs(run) for run in runs])
        strong_costs = np.array([_call_costs(each.strong[task]).sum() for task in tasks])
        routings[each.name] = Routing.of(scored, call_costs, strong_costs)
        values[f"{each.name}_apgr"] = routings[each.name].apgrs(tasks)
        undrafted = [[call._replace(draft=None) for call in calls] for calls in scored]
        unread.append(Routing.of(undrafted, call_costs, strong_costs).apgrs(tasks))
    values["agent_apgr"] = np.mean([values[f"{each.name}_apgr"] for each in sets], axis=0)
    values["agent_apgr_no_drafts"] = np.mean(unread, axis=0)
    return {key: Figure.of(each) for key, each in values.items()}, routings


def _failure_aucs(runs: list[Run], scored: list[list[Scored]]) -> dict[str, Floats]:
    lasts = [calls[-1] for calls in scored]
    scores = {
        "agentdojo_auc": [last.before if last.draft is None else last.draft for last in lasts],
        "agentdojo_auc_query": [calls[0].before for calls in scored],
    }
    failed, tasks = [run.failed for run in runs], [run.task for run in runs]
    return {key: aucs(failed, each, tasks) for key, each in scores.items()}


def _call_costs(run: Run) -> Floats:
    """At list prices without caching. A run's recorded tokens are shared out by the size of its calls."""
    tokens = np.array([(each.prompt_tokens, each.output_tokens) for each in run.samples], float)
    if run.usage:
        tokens *= run.usage / tokens.sum(axis=0)
    return tokens @ _USD_PER_MILLION[run.model] / 1e6


def plot(path: Path, ours: dict[str, Routing], reference: dict[str, Routing]) -> None:
    figure = Plot(figsize=(9, 3.8), dpi=90, layout="constrained")
    for axes, name in zip(figure.subplots(1, len(ours), sharey=True), ours, strict=True):
        curves = {"Uptier": ours[name], "Reference recipe": reference[name], "Oracle": ours[name].oracle()}
        for label, routing in curves.items():
            axes.plot(BUDGETS, routing.recovered(np.ones((1, len(routing.gains))))[0], label=label)
        axes.plot([0, 1], [0, 1], ":", color="grey", label="Random routing")
        axes.plot(0, 0, "o", color="black", label="Always cheap")
        axes.set(title=_TITLES[name], xlabel="Cost, from always cheap to always strong")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Share of the quality gap recovered")
    figure.axes[-1].legend(frameon=False, loc="lower right")
    figure.savefig(path)
