"""One system, freshly started on a database of its own, and the ways to measure it."""

import pkgutil
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from statistics import median

import psutil
import psycopg

from benchmarks.engine import script
from benchmarks.engine.model import serving
from tests.deployment import Deployment

# By name, so that a peer is imported only if it is asked for.
SYSTEMS = {
    "Uptier": "benchmarks.engine.on_uptier:OnUptier",
    "DBOS": "benchmarks.engine.on_dbos:OnDbos",
    "LangGraph": "benchmarks.engine.on_langgraph:OnLangGraph",
    "DBOS_raw": "benchmarks.engine.on_dbos:OnDbosRaw",
}
SLOW_MODEL_SECONDS = 5

_STALL_SECONDS = 60
_POLL_SECONDS = 0.01
_MEMORY_POLL_SECONDS = 2


@contextmanager
def started(name, setup, servers, scale):
    kind = pkgutil.resolve_name(SYSTEMS[name])
    with (
        tempfile.TemporaryDirectory() as folder,
        serving() as model,
        Deployment(servers, folder) as deployment,
        psycopg.connect(deployment.database_url, autocommit=True) as connection,
        closing(kind(deployment, connection, model.url, setup)) as system,
    ):
        trial = Trial(system, setup, deployment, model, connection, scale)
        trial.run(trial.scaled(60), 5, strict=True)  # imports, connections and prepared statements
        yield trial


class Trial:
    def __init__(self, system, setup, deployment, model, connection, scale):
        self._system, self._setup, self._deployment = system, setup, deployment
        self._model, self._tally, self._connection, self._scale = model, model.tally, connection, scale
        self._submitted = 0

    def scaled(self, count):
        return max(1, round(count * self._scale))

    def throughput(self):
        return self._under_load("throughput", "cpu", self.scaled(200), 10)

    def long_run(self):
        return self._under_load("long_run", "long_run_cpu", self.scaled(20), 100)

    def latency(self):
        """As the model sees it, so that no system is charged for how long its queue takes to notice a run."""

        def ms_per_round(rounds):
            self.run(1, rounds)
            return (self._tally.last_at - self._tally.first_at) * 1000 / rounds

        return {"latency": median(ms_per_round(20) for _ in range(self.scaled(9)))}

    def storage(self):
        runs, stored = self.scaled(3), self._stored_bytes()  # several, as tables grow by whole pages
        self.run(runs, 200)
        return {"storage": (self._stored_bytes() - stored) / runs / 1e6}

    def makespan(self):
        rounds, sizes = 5, []
        ideal_seconds = script.model_calls(rounds, self._setup == "team") * SLOW_MODEL_SECONDS
        began = time.monotonic()

        def sample_memory():
            if time.monotonic() - began >= len(sizes) * _MEMORY_POLL_SECONDS:
                sizes.append(self._worker_bytes())

        seconds = self.run(self.scaled(1000), rounds, sample_memory, delay_seconds=SLOW_MODEL_SECONDS)
        return {"makespan_over_ideal": seconds / ideal_seconds, "makespan_worker_mb": max(sizes) / 1e6}

    def run(self, runs, rounds, meanwhile=lambda: None, **behaviour):
        """Seconds from submitting to the last run's commit."""
        tally, began = self._tally, time.monotonic()
        tally.reset(**behaviour)
        self._submitted += runs
        self._system.submit([script.task(rounds, number) for number in range(runs)])
        while tally.answers < runs or self._system.succeeded() < self._submitted:
            assert not tally.refusals, "the model refused a request"
            assert time.monotonic() - max(began, tally.last_at) < _STALL_SECONDS, self._deployment.logs()
            meanwhile()
            time.sleep(_POLL_SECONDS)
        calls = runs * script.model_calls(rounds, self._setup == "team")
        assert (tally.answers, tally.calls, tally.refusals) == (runs, calls, 0)
        return time.monotonic() - began

    def _under_load(self, name, cpu_name, runs, rounds):
        ours, models, servers = (
            self._cpu_seconds(),
            _cpu_seconds_of([self._model.process]),
            self._servers_work(),
        )
        seconds = self.run(runs, rounds)
        ours, models = self._cpu_seconds() - ours, _cpu_seconds_of([self._model.process]) - models
        figures = {
            name: seconds,
            cpu_name: ours * 1000 / (runs * rounds),
            f"{name}_model_cpu": models * 1000 / (runs * rounds),
        }
        for what, amount in self._servers_work().items():
            figures[f"{name}_{what}"] = (amount - servers[what]) / (runs * rounds)
        if self._setup == "routed":  # a thread at the top tier has no more routing to pay for
            figures[f"{name}_top_tier_share"] = self._tally.top_tier_requests / self._tally.requests
        return figures

    def _servers_work(self):
        """So far: each one's CPU in milliseconds, and Postgres's log in kilobytes."""
        pid = self._deployment.servers.pid
        [logged] = self._connection.execute("SELECT pg_current_wal_lsn() - '0/0'").fetchone()
        cpu = {
            f"{each}_cpu": 1000 * _cpu_seconds_of(_families([pid(each)])) for each in ("postgres", "redis")
        }
        return cpu | {"wal_kb": float(logged) / 1000}

    def _workers(self):
        return _families(each.pid for each in self._deployment.processes.values())

    def _cpu_seconds(self):
        """Of all but the model: this client, the workers, their children, Postgres and Redis."""
        servers = _families(map(self._deployment.servers.pid, ("postgres", "redis")))
        return time.process_time() + _cpu_seconds_of(self._workers() + servers)

    def _worker_bytes(self):
        """Proportional set size, in which a page that several processes share counts once."""
        return _total(lambda process: process.memory_full_info().pss, self._workers())

    def _stored_bytes(self):
        """Tables and indexes, once dead rows are gone."""
        self._connection.execute("VACUUM FULL")
        size = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        return int(self._connection.execute(size).fetchone()[0])


def _families(pids):
    return [each for root in map(psutil.Process, pids) for each in (root, *root.children(recursive=True))]


def _cpu_seconds_of(processes):
    return _total(lambda process: sum(process.cpu_times()[:4]), processes)


def _total(measure, processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total
