"""One agent that calls a tool 2,000 times: whether its prompts stay small, and its steps as quick."""

from itertools import pairwise
from statistics import fmean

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
    arrivals, prompts = [], []

    def model(request):
        prompts.append(request.usage.prompt)
        if not request.tools:
            return "I have read many pages, and found nothing amiss."
        arrivals.append(request.arrived_at)
        return call("read_page", page=len(arrivals), chars=chars) if len(arrivals) <= _ROUNDS else "Done."

    with Simulator(model, record=False) as simulator:
        settings = {
            "tools": [tools.__name__],
            "tiers": team.tiers(simulator.url, context_tokens=_CONTEXT_TOKENS),
            "teams": {"default": {"agents": ["researcher"]}},
            "caps": {"model_calls": 2 * _ROUNDS, "tool_calls": _ROUNDS, "budget_usd": 1000},
        }
        with private_cluster(folder, settings) as cluster:
            cluster.start("worker", "tools", "beat")
            client = cluster.client()
            # Pinned: once elevated, a run skips its `route` steps, and would seem to speed up.
            report = client.submit("Read the archive.", tier="STANDARD").wait(3600)
    assert (report.answer, report.cut_short, simulator.rejections) == ("Done.", None, [])
    # The first round waits for a tool process to start.
    seconds, tenth = [later - earlier for earlier, later in pairwise(arrivals[1:])], _ROUNDS // 10
    return {
        "first_tenth_ms": round(1000 * fmean(seconds[:tenth]), 1),
        "last_tenth_ms": round(1000 * fmean(seconds[-tenth:]), 1),
        "largest_prompt_tokens": max(prompts),
    }
