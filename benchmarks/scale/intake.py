"""How quickly the command starts, and how long ten thousand jobs take to go in."""

import json
import resource
import subprocess
import sys
import time
from contextlib import closing
from statistics import median

from tests.serving import Web

JOBS = 10_000

_STARTS = 9


def starts(world):
    """Each command against importing SQLAlchemy and pydantic, by the clock and in CPU time."""
    world.configure()
    commands = {
        "imports": [sys.executable, "-c", "import sqlalchemy, pydantic"],
        "help": world.command("--help"),
        "submit": world.command("submit", "Check the accounts."),
    }
    # The first round compiles the modules.
    _, *rounds = (
        {name: _seconds(world, each) for name, each in commands.items()} for _ in range(_STARTS + 1)
    )
    figures = {}
    for index, suffix in enumerate(("", "_cpu")):
        medians = {name: median(each[name][index] for each in rounds) for name in commands}
        figures |= {f"{name}{suffix}_s": seconds for name, seconds in medians.items()}
        figures |= {
            f"{name}{suffix}_ratio": medians[name] / medians["imports"] for name in ("help", "submit")
        }
    return figures


def bulk(world):
    """No worker is running, so that the time is that of submitting alone."""
    jobs = [
        {"task": f"Check the accounts of firm {each}.", "user": f"user-{each % 100}"} for each in range(JOBS)
    ]
    (file := world.folder / "jobs.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in jobs))
    figures = {}
    with closing(Web(world)) as web, web.local:
        remote = web.client()
        ways = {
            "cli": lambda: _seconds(world, world.command("submit", "--from", file)),
            "client": lambda: web.local.submit_many(jobs),
            "http": lambda: remote.submit_many(jobs),
        }
        for name, submit in ways.items():
            before, began = _stored(world), time.perf_counter()
            submit()
            figures[f"submit_{JOBS}_{name}_s"] = time.perf_counter() - began
            assert _stored(world) == before + JOBS
    return figures


def _stored(world):
    return world.sql("SELECT count(*) AS runs FROM runs")[0].runs


def _seconds(world, command):
    began, cpu = time.perf_counter(), _children_cpu_seconds()
    environment = world.deployment.environment
    subprocess.run(command, cwd=world.folder, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began, _children_cpu_seconds() - cpu


def _children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
