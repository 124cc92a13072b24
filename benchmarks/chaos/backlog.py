"""How long an urgent run waits for its first model call, behind a backlog of batch jobs."""

import random
import time

from benchmarks.chaos import team
from benchmarks.chaos.cluster import private_cluster
from benchmarks.chaos.judges import p95
from tests.deployment import eventually
from tests.harness import is_supervisor
from tests.simulator import Call, Reply, Simulator

_BACKLOG = 10_000
_SAMPLES = 40
_URGENT_PRIORITY = 10  # that of `uptier run`
_ROUNDS = 10
_WARM_UP_SECONDS = 10
_MODELS = {"instant": (0, 0), "slow": (3, 8)}


def measure(folder, seed):
    figures = {}
    for name, call_seconds in _MODELS.items():
        waits = _waits(folder / name, random.Random(seed), call_seconds)
        figures[f"interactive_wait_{name}_model_p95_s"] = round(p95(waits), 2)
    return {"interactive_wait_p95_s": max(figures.values()), **figures}


def _waits(folder, chance, call_seconds):
    """Each run has a supervisor and two specialists at once, who work for ten rounds."""
    first_calls, delays = {}, random.Random(chance.random())

    def model(request):
        if is_supervisor(request):
            first_calls.setdefault(request.user_texts[0], time.monotonic())
            calls = [Call("delegate", {"agent": agent, "brief": "Check."}) for agent in ("clerk", "auditor")]
            is_done = request.rounds
        else:
            calls, is_done = [Call("look_up", {"label": f"page {request.rounds}"})], request.rounds == _ROUNDS
        return Reply(
            "All is in order.", [] if is_done else calls, delay_seconds=delays.uniform(*call_seconds)
        )

    with (
        Simulator(model, record=False) as simulator,
        private_cluster(folder, team.settings(simulator.url)) as cluster,
    ):
        cluster.start("worker", "tools", "beat")
        client, waits = cluster.client(), []
        client.submit_many({"task": f"Check file {number}."} for number in range(_BACKLOG))
        eventually(lambda: first_calls, 120)
        time.sleep(_WARM_UP_SECONDS)
        for number in range(_SAMPLES):
            task, began = f"Urgent question {number}.", time.monotonic()
            run = client.submit(task, priority=_URGENT_PRIORITY)
            waits.append(eventually(lambda task=task: first_calls.get(task), 600) - began)
            run.cancel()  # or the urgent runs would become a backlog themselves
            missing = _BACKLOG - client.health().runs["queued"]
            client.submit_many([{"task": "Check one more."}] * missing)
            time.sleep(chance.uniform(0, 0.5))
        return waits
