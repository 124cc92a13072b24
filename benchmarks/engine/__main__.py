"""Time the same agent on each system in turn, and print the medians."""

import argparse
import json
import os
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median

import psutil
import psycopg
from rich.console import Console
from rich.table import Table

from benchmarks.engine import model as scripted
from benchmarks.engine.on_dbos import OnDbos
from benchmarks.engine.on_uptier import OnUptier
from tests.deployment import Deployment
from uptier_workers.stack import Servers

# Each figure's description, and its key in the JSON. A ratio above 1 means that Uptier is ahead.
FIGURES = {
    "throughput": "200 runs of 10 rounds, seconds",
    "cpu": "the same, CPU ms a round",
    "long_run": "20 runs of 100 rounds, seconds",
    "latency": "one run of 20 rounds alone, ms a round",
    "storage": "one run of 200 rounds, MB stored",
}
_TIMEOUT_SECONDS = 120


class Trial:
    """One system, freshly started on a database of its own."""

    def __init__(self, system, deployment, model, connection):
        self.system, self.deployment, self.model, self.connection = system, deployment, model, connection

    def measure(self):
        self.run(60, 5)  # imports, connections and prepared statements
        cpu_seconds = self.cpu_seconds()
        figures = {"throughput": self.run(200, 10)}
        figures["cpu"] = (self.cpu_seconds() - cpu_seconds) * 1000 / (200 * 10)
        figures["long_run"] = self.run(20, 100)
        figures["latency"] = median(self.ms_per_round(20) for _ in range(9))
        stored = self.stored_bytes()
        for _ in range(3):  # several, as tables grow by whole pages
            self.run(1, 200)
        figures["storage"] = (self.stored_bytes() - stored) / 3 / 1e6
        return figures

    def run(self, runs, rounds):
        """Seconds from submitting to the last run's commit."""
        self.model.reset()
        began = time.monotonic()
        self.system.submit([scripted.task(rounds, number) for number in range(runs)])
        while self.model.answers < runs or self.connection.execute(self.system.unfinished).fetchone()[0]:
            assert time.monotonic() - began < _TIMEOUT_SECONDS, f"{self.system.name} did not finish"
            time.sleep(0.01)
        assert (self.model.answers, self.model.requests) == (runs, runs * (rounds + 1))
        return time.monotonic() - began

    def ms_per_round(self, rounds):
        """As the model sees it, so that no system is charged for how long its queue takes to notice a run."""
        self.run(1, rounds)
        return self.model.busy_seconds * 1000 / rounds

    def cpu_seconds(self):
        """Of all but the simulator: this client, the workers, their children, Postgres and Redis."""
        servers = self.deployment.servers
        roots = [each.pid for each in self.deployment.processes.values()] + [
            servers.pid("postgres"),
            servers.pid("redis"),
        ]
        processes = [
            each for root in map(psutil.Process, roots) for each in (root, *root.children(recursive=True))
        ]
        return time.process_time() + sum(sum(each.cpu_times()[:4]) for each in processes)

    def stored_bytes(self):
        """Tables and indexes, once dead rows are gone."""
        self.connection.execute("VACUUM FULL")
        size = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
            WHERE relkind = 'r' AND relnamespace = %s::regnamespace"""
        return int(self.connection.execute(size, [self.system.schema]).fetchone()[0])


def measure_all(repeats):
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, scripted.serving() as model:
        servers = Servers(Path(folder, "servers"))
        try:
            for repeat in range(repeats):
                for kind in (OnUptier, OnDbos)[:: -1 if repeat % 2 else 1]:
                    with (
                        Deployment(servers, Path(folder, kind.name)) as deployment,
                        closing(kind(deployment, model.url)) as system,
                        psycopg.connect(deployment.database_url, autocommit=True) as connection,
                    ):
                        for name, value in Trial(system, deployment, model, connection).measure().items():
                            samples[kind.name, name].append(value)
        finally:
            servers.stop()
    return samples


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--data", help="accepted like every benchmark's, and not needed by this one")
    os.environ.pop("ANTHROPIC_API_KEY", None)
    samples = measure_all(parser.parse_args().repeats)

    table, figures = Table("median (range)", "Uptier", "DBOS", "DBOS / Uptier"), {}
    for name, description in FIGURES.items():
        ours, theirs = samples["Uptier", name], samples["DBOS", name]
        ratio = round(median(theirs) / median(ours), 2)
        cells = (f"{median(each):.2f} ({min(each):.2f} to {max(each):.2f})" for each in (ours, theirs))
        table.add_row(description, *cells, f"{ratio:.2f}")
        figures |= {
            f"{name}_ratio": ratio,
            f"uptier_{name}": round(median(ours), 3),
            f"dbos_{name}": round(median(theirs), 3),
        }
    Console(width=110).print(table)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
