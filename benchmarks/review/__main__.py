"""Measure document review on public contracts."""

import argparse
import json
import os
from importlib import import_module
from pathlib import Path

from rich.console import Console
from rich.table import Table

PARTS = ("quotes", "retrieval", "jobs")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.review", description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="the folder with cuad/, contractnli/ and korquad/"
    )
    parser.add_argument(
        "--only", choices=[*PARTS, "local"], help="one part; `local` runs only when it is named"
    )
    arguments = parser.parse_args()
    os.environ.pop("ANTHROPIC_API_KEY", None)

    figures = {}
    for part in [arguments.only] if arguments.only else PARTS:
        measured = import_module(f"benchmarks.review.{part}").measure(arguments.data.resolve())
        figures |= {name: round(value, 4) for name, value in measured.items()}
    table = Table("figure", "value")
    for name, value in figures.items():
        table.add_row(name, f"{value:,g}")
    Console(width=110).print(table)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
