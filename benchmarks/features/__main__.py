"""Time every feature through the command, the client and HTTP, at a usual size and at ten times that."""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.features.inputs import Inputs
from benchmarks.features.site import open_site
from benchmarks.features.table import FEATURES
from uptier_workers.stack import Servers

GROWTH = 10
WAYS = {
    "cli": lambda site, take: site.command(*take.command),
    "client": lambda site, take: take.call(site.local),
    "http": lambda site, take: take.call(site.remote),
    "page": lambda site, take: site.browser.get(take.page).raise_for_status(),
}
_TAKES, _ENOUGH_SECONDS = 5, 1


def best_ms(site, feature, way, size):
    """Of a few takes, or fewer where they are slow."""
    seconds, deadline = [], math.inf
    while len(seconds) < _TAKES and time.perf_counter() < deadline:
        take = feature.prepare(site, size)
        began = time.perf_counter()
        WAYS[way](site, take)
        seconds.append(time.perf_counter() - began)
        deadline = min(deadline, began + _ENOUGH_SECONDS)
    return 1000 * min(seconds)


def measure(site, feature):
    """For each way, the milliseconds at the usual size and at ten times that."""
    for way in feature.ways:
        if way != "cli":  # what a lasting process loads only once is not counted
            WAYS[way](site, feature.prepare(site, feature.usual))
    sizes = (feature.usual, GROWTH * feature.usual)
    by_size = [[best_ms(site, feature, way, size) for way in feature.ways] for size in sizes]
    return dict(zip(feature.ways, zip(*by_size, strict=True), strict=True))


def report(timings):
    table = Table("ms, usual → tenfold", "usual size", "CLI", "client", "HTTP", caption="! grew over tenfold")
    figures, flagged = {}, []
    for name, ways in timings.items():
        cells = {}
        for way, (usual, large) in ways.items():
            figures |= {f"{name}_{way}_ms": round(usual, 1), f"{name}_{way}_tenfold_ms": round(large, 1)}
            flagged += [f"{name}_{way}"] * (is_steep := large > GROWTH * usual)
            cells["http" if way == "page" else way] = f"{usual:,.0f} → {large:,.0f}{' !' * is_steep}"
        size = f"{FEATURES[name].usual} {FEATURES[name].unit}"
        table.add_row(name, size, *(cells.get(way, "") for way in ("cli", "client", "http")))
    worst = max(large / usual for ways in timings.values() for usual, large in ways.values())
    return table, figures | {"worst_growth": round(worst, 1), "flagged": flagged}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FEATURES, metavar="FEATURE", help=", ".join(FEATURES))
    parser.add_argument("--data", type=Path, help="the folder that holds cuad/; else the text is generated")
    options = parser.parse_args()
    for name in list(os.environ):  # no key or setting of whoever runs this may reach a worker
        if name.startswith(("ANTHROPIC_", "UPTIER_")) and name != "UPTIER_CACHE":
            del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["GOOD_KEY"] = "sk-test-not-a-real-key"

    timings = {}
    with tempfile.TemporaryDirectory() as folder:
        servers = Servers(Path(folder, "servers"))
        try:
            with open_site(servers, Path(folder), Inputs(options.data)) as site:
                for name in options.only or FEATURES:
                    began = time.monotonic()
                    timings[name] = measure(site, FEATURES[name])
                    print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
        finally:
            servers.stop()
    table, figures = report(timings)
    Console(width=110).print(table)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
