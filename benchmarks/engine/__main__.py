"""Time the same agent on each system in turn, and print the medians."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from rich.console import Console

from benchmarks.engine.report import TITLES, peers_setup, summarise
from benchmarks.engine.trial import SYSTEMS, started
from uptier_workers.stack import Servers

REPEATED = ("throughput", "long_run", "latency")
FIGURES = (*REPEATED, "storage", "makespan")  # the last two hardly vary, and are measured once
REPEATS = {"plain": 3, "routed": 3, "team": 1}  # so that the whole takes under ten minutes


def trials(options):
    """Each setup and system with the figures to measure on it, in an order that every repeat reverses."""
    pairs = dict.fromkeys(
        (setup if system == "Uptier" else peers_setup(setup), system)
        for setup in options.setups
        for system in options.systems
    )
    for repeat in range(options.repeats or max(REPEATS.values())):
        due = REPEATED if repeat else (*REPEATED, "storage")
        figures = [each for each in due if each in options.figures]
        for setup, system in reversed(pairs) if repeat % 2 else pairs:
            if figures and repeat < (options.repeats or REPEATS[setup]):
                yield setup, system, figures
    if "makespan" in options.figures:  # on fresh workers, whose memory is then this load's alone
        yield from ((setup, system, ["makespan"]) for setup, system in pairs if system == "Uptier")


def measure(options):
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        servers = Servers(Path(folder, "servers"))
        try:
            for setup, system, figures in trials(options):
                began, found = time.monotonic(), {}
                with started(system, setup, servers, options.scale) as trial:
                    for figure in figures:
                        found |= getattr(trial, figure)()
                for name, value in found.items():
                    samples[setup, system, name].append(value)
                values = ", ".join(f"{name} {value:.2f}" for name, value in found.items())
                print(f"{system}, {setup}, in {time.monotonic() - began:.0f} s: {values}", file=sys.stderr)
        finally:
            servers.stop()
    return samples


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("--repeats", type=int, help="by default 3, and 1 for the team")
    spelling = {name.lower(): name for name in SYSTEMS}
    parser.add_argument("--systems", nargs="+", choices=spelling, default=list(spelling))
    parser.add_argument("--setups", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--figures", nargs="+", choices=FIGURES, default=FIGURES)
    parser.add_argument("--scale", type=float, default=1, help="this share of the runs, for a quick look")
    parser.add_argument("--data", help="accepted like every benchmark's, and not needed by this one")
    options = parser.parse_args()
    options.systems = [spelling[name] for name in options.systems]
    return options


def main():
    options = parse_options()
    for name in list(os.environ):  # no key, tracing or setting of whoever runs this may reach a worker
        if name.startswith(("ANTHROPIC_", "LANGCHAIN_", "LANGSMITH_", "UPTIER_")) and name != "UPTIER_CACHE":
            del os.environ[name]
    os.environ["LANGSMITH_TRACING"] = "false"
    samples, console, figures = measure(options), Console(width=170), {}
    for setup in options.setups:
        table, found = summarise(samples, setup, options.systems)
        console.print(table)
        figures |= found
    if options.scale != 1:
        console.print(f"The numbers of runs were {options.scale:g} times those stated.")
        figures["scale"] = options.scale
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
