"""One agent that calls a tool 2,000 times: whether its prompts stay small, and its steps as quick."""

import psutil

from benchmarks.chaos import team, tools
from benchmarks.chaos.cluster import private_cluster
from tests.harness import call
from tests.simulator import Simulator

_ROUNDS = 2000
_CONTEXT_TOKENS = 200_000
_RESULT_CHARS = {"small": 2000, "large": 30_000}


def measure(folder):
    figures = {"long_run_context_tokens": _CONTEXT_TOKENS}
    for size, chars in _RESULT_CHARS.items():
        figures |= {
            f"long_run_{size}_results_{name}": value for name, value in _run(folder / size, chars).items()
        }
    return figures


def _run(folder, chars):
    clocks, prompts = [], []

    def model(request):
        prompts.append(request.usage.prompt)
        if not request.tools:
            return "I have read many pages, and found nothing amiss."
        clocks.append((request.arrived_at, sum(worker.cpu_times()[:2])))
        return call("read_page", page=len(clocks), chars=chars) if len(clocks) <= _ROUNDS else "Done."

    with Simulator(model, record=False) as simulator:
        settings = {
            "tools": [tools.__name__],
            "tiers": team.tiers(simulator.url, context_tokens=_CONTEXT_TOKENS),
            "teams": {"default": {"agents": ["researcher"]}},
            "caps": {"model_calls": 2 * _ROUNDS, "tool_calls": _ROUNDS, "budget_usd": 1000},
        }
        with private_cluster(folder, settings) as cluster:
            cluster.start("worker", "tools", "beat")
            client, worker = cluster.client(), psutil.Process(cluster.processes["worker"].pid)
            # Pinned: once elevated, a run skips its `route` steps, and would seem to speed up.
            report = client.submit("Read the archive.", tier="STANDARD").wait(3600)
    assert (report.answer, report.cut_short, simulator.rejections) == ("Done.", None, [])
    tenth = _ROUNDS // 10
    figures = {"largest_prompt_tokens": max(prompts)}
    for name, start in (("first", 1), ("last", _ROUNDS - tenth)):  # round 0 waits for a tool process to start
        for unit, began, ended in zip(
            ("ms", "worker_cpu_ms"), clocks[start], clocks[start + tenth], strict=True
        ):
            figures[f"{name}_tenth_{unit}"] = round(1000 * (ended - began) / tenth, 1)
    return figures
