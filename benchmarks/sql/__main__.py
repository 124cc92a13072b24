"""Run Defog's questions through the analyst with `uptier eval`, checked against the gold SQL's results."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.sql import defog
from tests.deployment import Deployment, write_toml
from tests.harness import HAIKU, SONNET, call, in_turn
from tests.simulator import Simulator
from uptier_workers import stack

_SAMPLE = 12
# As many rows and columns as the right result has, with one row's values gone.
_SPOILT = """(SELECT * FROM ({0}) gold OFFSET 1)
    UNION ALL SELECT gold.* FROM (SELECT) one LEFT JOIN ({0}) gold ON false"""


def evaluate(folder, settings, environment):
    """The report of the real command, which finds its config and the suite in `folder`."""
    write_toml(folder / "uptier.toml", settings)
    command = [sys.executable, "-m", "uptier_workers", "eval", "suite.json", "--json", "--budget", "100"]
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def on_the_local_model(folder, settings):
    os.environ["UPTIER_HOME"] = str(folder / "home")
    os.environ.pop("ANTHROPIC_API_KEY", None)  # with which the default tiers would be hosted
    try:
        return evaluate(folder, settings, os.environ)
    finally:
        stack.down()


def simulated(folder, settings, cases):
    """The top tier sends a gold query, and the cheap tier, which the routed arm stays on, a wrong one."""
    by_task = {case["task"]: case for case in cases}

    def model(request):
        case = by_task[request.user_texts[0]]
        query = (_SPOILT if request.model == HAIKU else "{}").format(case["sql"][-1])
        return in_turn(call("query", sql=query, database=case["database"]), "That is all.")(request)

    with Simulator(model, record=False) as simulator:
        tiers = [
            {"name": name, "provider": "anthropic", "model": name, "base_url": simulator.url}
            for name in (HAIKU, SONNET)
        ]
        settings = {**settings, "tiers": tiers, "router": {"mode": "off"}, "workers": {"tool_processes": 2}}
        with Deployment(stack.Servers(folder / "servers"), folder / "deployment", settings) as deployment:
            deployment.start()
            return evaluate(folder, settings, deployment.environment)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sql", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds defog_sql")
    parser.add_argument(
        "--sample", type=int, help=f"so many questions: {_SAMPLE} by default, or all if simulated"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--simulated", action="store_true", help="prove the check, on right and wrong queries"
    )
    options = parser.parse_args()
    data = options.data / "defog_sql" if (options.data / "defog_sql").is_dir() else options.data
    questions = defog.read_questions(data)
    random.Random(options.seed).shuffle(questions)
    sample = questions[: options.sample or (None if options.simulated else _SAMPLE)]

    with tempfile.TemporaryDirectory() as name:
        folder, names = Path(name), sorted({each["db"] for each in sample})
        with defog.databases(data, names, folder / "servers") as urls:
            cases = [defog.case_of(each, urls) for each in sample]
            (folder / "suite.json").write_text(json.dumps(cases))
            settings, began = (
                {"databases": urls, "teams": {"default": {"agents": ["analyst"]}}},
                time.monotonic(),
            )
            report = (
                simulated(folder, settings, cases)
                if options.simulated
                else on_the_local_model(folder, settings)
            )
    arms = (
        {"pinned": "gold", "routed": "wrong"}
        if options.simulated
        else {"pinned": "pinned", "routed": "routed"}
    )
    show(report, arms, {"questions": len(cases), "minutes": round((time.monotonic() - began) / 60, 1)})


def show(report, arms, figures):
    table = Table("question", *arms.values(), "note")
    for case in report["cases"]:
        grades = [case[arm]["grade"] for arm in arms]
        table.add_row(case["id"], *(str(each["quality"]) for each in grades), Text(grades[-1]["note"][:200]))
    for arm, name in arms.items():
        qualities = [case[arm]["grade"]["quality"] for case in report["cases"]]
        figures |= {f"{name}_passed": qualities.count(100), f"{name}_ungraded": qualities.count(None)}
    Console(width=110).print(table)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
