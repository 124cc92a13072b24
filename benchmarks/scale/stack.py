"""The local stack as a user has it: how soon it is up, what it costs idle, and what open streams cost."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from statistics import median
from urllib.parse import urlsplit

import psutil

from tests.deployment import write_toml
from tests.harness import HAIKU, SONNET
from tests.simulator import Simulator
from uptier import Client

STREAMS = 200

_STARTS = 5
_SETTLING_SECONDS = 10
_IDLE_SECONDS = 60
_ROUNDS = 4
_SUBMISSIONS = 50


def measure(folder):
    folder.mkdir()
    environment = os.environ | {"UPTIER_HOME": str(folder / "home")}

    def uptier(*arguments):
        command = [sys.executable, "-m", "uptier_workers", *arguments, "--json"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
        return json.loads(done.stdout)

    def seconds_to_start():
        uptier("down")
        began = time.perf_counter()
        uptier("up", "--detach")
        return time.perf_counter() - began

    with Simulator(lambda request: "Done.", record=False) as simulator:
        served = {"provider": "anthropic", "base_url": simulator.url}
        tiers = [
            {"name": "STANDARD", "model": HAIKU, **served},
            {"name": "ADVANCED", "model": SONNET, **served},
        ]
        write_toml(folder / "uptier.toml", {"tiers": tiers})
        try:
            uptier("up", "--detach")
            figures = {"warm_up_s": median(seconds_to_start() for _ in range(_STARTS))}
            time.sleep(_SETTLING_SECONDS)
            status = uptier("status")
            figures["idle_cpu_pct"] = _idle_percent([each["pid"] for each in status["processes"]])
            return figures | _submissions(status["web_url"], uptier("keys", "create")["key"])
        finally:
            uptier("down")


def _idle_percent(pids):
    """Of one core, for the services, their children and the processes that keep them running."""
    keepers = {psutil.Process(pid).parent() for pid in pids}
    assert psutil.Process(1) not in keepers

    def used():
        family = (each for keeper in keepers for each in (keeper, *keeper.children(recursive=True)))
        return sum(sum(each.cpu_times()[:4]) for each in family)

    before = used()
    time.sleep(_IDLE_SECONDS)
    return 100 * (used() - before) / _IDLE_SECONDS


def _submissions(url, key):
    """One at a time, with and without a stream open on each of many waiting runs."""
    with Client(url=url, api_key=key) as client:
        waiting = client.submit_many([{"task": "Wait.", "budget_usd": 0}] * STREAMS)
        assert {each.wait(120).status for each in waiting} == {"waiting"}

        def milliseconds():
            began = time.perf_counter()
            run = client.submit("Check the accounts.")
            taken = 1000 * (time.perf_counter() - began)
            assert run.wait(60).status == "succeeded"
            return taken

        alone, beside = [], []
        for _ in range(_ROUNDS):
            alone += [milliseconds() for _ in range(_SUBMISSIONS)]
            with _streams(url, key, waiting):
                beside += [milliseconds() for _ in range(_SUBMISSIONS)]
    return {"http_submit_ms": median(alone), f"http_submit_beside_{STREAMS}_streams_ms": median(beside)}


@contextmanager
def _streams(url, key, runs):
    with ExitStack() as stack:
        for run in runs:
            stream = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port), 30))
            headers = f"Host: here\r\nAuthorization: Bearer {key}\r\n"
            stream.sendall(f"GET /v1/runs/{run.id}/events HTTP/1.1\r\n{headers}\r\n".encode())
            assert stream.recv(12) == b"HTTP/1.1 200"
        yield
