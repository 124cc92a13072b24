"""The time of one whole decision on one core: the view, the embeddings and the prediction."""

import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from benchmarks.routing.agents import AgentData
from benchmarks.routing.contenders import Contender
from benchmarks.routing.measures import Figure
from uptier.routing.bundle import Router
from uptier.routing.embedding import make_embedder
from uptier.routing.features import TEXT_CHARS, view_of
from uptier.routing.matrix import Vectoriser
from uptier.routing.pipeline.calibration import Runs, Thresholds
from uptier.routing.pipeline.recipes import REFERENCE
from uptier.transcript import Transcript
from uptier_schemas.messages import AssistantMessage, Message, Text, ToolCall, ToolResult, UserMessage
from uptier_schemas.snapshot import Agent

_AGENT = Agent(name="agent", prompt="", tools={})
_ROUNDS, _RESULT_CHARS = 30, 20_000
_DECISIONS, _REFERENCE_DECISIONS = 400, 4

Thread = tuple[Transcript, AssistantMessage]


def measure(contender: Contender, sets: list[AgentData]) -> dict[str, dict[str, Figure]]:
    """Ours scores a draft, which is its dearer decision. The reference is not charged for its trees."""
    torch.set_num_threads(1)
    router = _served(contender, sets[0])
    recipe = Vectoriser(REFERENCE.embedder, make_embedder(REFERENCE.embedder))
    wall, cpu = _milliseconds(
        lambda transcript, draft: router.score([view_of(_AGENT, transcript, draft)]), sets, _DECISIONS
    )
    _, views = _milliseconds(lambda transcript, draft: view_of(_AGENT, transcript, draft), sets, _DECISIONS)
    slow_wall, slow_cpu = _milliseconds(
        lambda transcript, _: recipe.matrix(REFERENCE.features["before"], [view_of(_AGENT, transcript)]),
        sets,
        _REFERENCE_DECISIONS,
    )
    return {
        "ours": {
            "decision_p95_ms": Figure.of(_percentiles(wall, 95)),
            "decision_cpu_p95_ms": Figure.of(_percentiles(cpu, 95)),
            "view_cpu_p95_ms": Figure.of(_percentiles(views, 95)),
            "decision_speedup": Figure.of(_percentiles(slow_cpu, 50) / _percentiles(cpu, 50)),
        },
        "reference": {
            "decision_p95_ms": Figure.of(_percentiles(slow_wall, 95)),
            "decision_cpu_p95_ms": Figure.of(_percentiles(slow_cpu, 95)),
        },
    }


def _served(contender: Contender, data: AgentData) -> Router:
    """Saved and loaded, as a router worker has it."""
    samples = [run.samples[-1] for run in data.runs]
    grown, thresholds = contender.grow(samples, samples), Thresholds.at(0.5)
    with tempfile.TemporaryDirectory() as folder:
        grown.router(thresholds, thresholds, Runs.of(grown.scored["test"]), 1).save(Path(folder, "bundle"))
        return Router.load(Path(folder, "bundle"))


def _milliseconds(
    decide: Callable[[Transcript, AssistantMessage], object], sets: list[AgentData], decisions: int
) -> np.ndarray:
    """By the wall and by the thread's CPU clock, for English and Korean threads in turn."""
    times = []
    for threads in islice(zip(*map(_threads, sets), strict=True), decisions // len(sets)):
        for thread in threads:
            start = np.array([time.perf_counter(), time.thread_time()])
            decide(*thread)
            times.append(np.array([time.perf_counter(), time.thread_time()]) - start)
    return 1000 * np.array(times).T


def _threads(data: AgentData) -> Iterator[Thread]:
    """Long threads cut at random from the public text: query, context and draft are all full, and all new."""
    random = np.random.default_rng(0)
    lasts = [run.samples[-1] for run in data.runs]
    queries, results, drafts = (
        "\n".join(lasts[at].query for at in random.permutation(len(lasts))),
        "\n".join(each.context for each in lasts),
        "\n".join(each.draft.text for each in lasts if each.draft),
    )

    def cut(text: str, chars: int) -> str:
        return text[(start := random.integers(len(text) - chars)) : start + chars]

    while True:
        messages: list[Message] = [UserMessage(text=cut(queries, TEXT_CHARS))]
        for name in ("search_records", "update_record") * (_ROUNDS // 2):
            call = ToolCall(id="call", name=name, arguments={"text": cut(queries, 60)})
            messages += [
                AssistantMessage(parts=(call,)),
                ToolResult(call_id="call", text=cut(results, _RESULT_CHARS)),
            ]
        yield Transcript(messages), AssistantMessage(parts=(Text(text=cut(drafts, TEXT_CHARS)),))


def _percentiles(times: np.ndarray, percent: float) -> np.ndarray:
    """Of the times, then of each resample of them."""
    drawn = np.random.default_rng(0).choice(times, (1000, len(times)))
    return np.percentile(np.vstack([times, drawn]), percent, axis=1)
