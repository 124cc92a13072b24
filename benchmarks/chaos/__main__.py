"""Put runs through faults, time an urgent run behind a backlog, and time the steps of a very long run."""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.chaos import backlog, judges, long_run, storm


def under_faults(folder, seed, runs):
    records, figures = storm.weather(folder, seed, runs)
    return judges.verdict(records) | figures


def main():
    parts = {
        "faults": lambda folder: under_faults(folder, options.seed, options.runs),
        "backlog": lambda folder: backlog.measure(folder, options.seed),
        "long-run": long_run.measure,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", choices=parts, help="one part")
    parser.add_argument("--data", help="accepted like every benchmark's, and not needed by this one")
    options = parser.parse_args()
    if options.runs < storm.MIN_RUNS:
        parser.error(f"--runs must be at least {storm.MIN_RUNS}, one for each kind of fault")

    print(f"Seed {options.seed}", file=sys.stderr)
    figures = {"seed": options.seed}
    for name in [options.only] if options.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            figures |= parts[name](Path(folder))

    table = Table("figure", "value")
    for name, value in figures.items():
        for detail, each in value.items() if isinstance(value, dict) else [("", value)]:
            table.add_row(f"{name} {detail}".strip(), str(each))
    Console(width=110).print(table)
    print(json.dumps(figures))
    has_failed = any(figures.get(name) for name in judges.MUST_BE_ZERO)
    return int(has_failed or not all(figures.get("faults", {}).values()))


if __name__ == "__main__":
    sys.exit(main())
