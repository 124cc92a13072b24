"""Time lists, sweeps and reports with few steps stored and with many, submitting, and the local stack."""

import argparse
import json
import os
import tempfile
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.scale import growth, intake, stack
from uptier_workers.stack import Servers

FEW_STEPS = 10_000


def show_growth(servers, folder, options):
    (few, many), timings = growth.measure(servers, folder, (FEW_STEPS, options.steps))
    table = Table("median ms", f"{few:,} steps", f"{many:,} steps", "ratio")
    figures = {"few_steps": few, "many_steps": many}
    for name, (small, large) in timings.items():
        table.add_row(name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.2f}")
        figures |= {f"{name}_few_ms": small, f"{name}_many_ms": large, f"{name}_ratio": large / small}
    return table, figures


def show_intake(servers, folder, options):
    with growth.empty_world(servers, folder / "intake") as world:
        figures = intake.starts(world) | intake.bulk(world)
    return _listed(figures)


def show_stack(servers, folder, options):
    return _listed(stack.measure(folder / "stack"))


def _listed(figures):
    table = Table("figure", "value")
    for name, value in figures.items():
        table.add_row(name, f"{value:.2f}")
    return table, figures


def main():
    parts = {"intake": show_intake, "stack": show_stack, "growth": show_growth}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000, help="in the large database")
    parser.add_argument("--only", choices=parts, help="one part")
    parser.add_argument("--data", help="accepted like every benchmark's, and not needed by this one")
    options = parser.parse_args()
    if options.steps < FEW_STEPS:
        parser.error(f"--steps must be at least {FEW_STEPS}")
    for name in list(os.environ):  # no key or setting of whoever runs this may reach a worker
        if name.startswith(("ANTHROPIC_", "UPTIER_")) and name != "UPTIER_CACHE":
            del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed command does not compile itself anew
    os.environ["GOOD_KEY"] = "sk-test-not-a-real-key"

    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        servers = Servers(Path(folder, "servers"))
        try:
            for name in [options.only] if options.only else parts:
                table, found = parts[name](servers, Path(folder), options)
                Console(width=110).print(table)
                figures |= found
        finally:
            servers.stop()
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
