"""Submit runs in waves, with a fault after each, and gather everybody's records once the runs have ended."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from math import ceil

from benchmarks.chaos import faults, judges, team
from benchmarks.chaos.cluster import private_cluster
from benchmarks.chaos.person import Person, tenant_rules
from benchmarks.chaos.team import Job
from benchmarks.chaos.tools import read_journal
from tests.deployment import eventually
from tests.simulator import Simulator
from uptier.store.packing import unpack

MIN_RUNS = len(faults.KINDS)
_PROCESSES = ("worker", "worker.2", "tools", "tools.2", "beat")
_RUNS_PER_DECK = 170
_PATIENCE_SECONDS = 180
"""Runs are given up for lost once no step has been finished for this long."""


@dataclass(frozen=True)
class Pace:
    fault_seconds: tuple[float, float] = (2, 4)
    call_seconds: tuple[float, float] = (0.2, 2)
    spell_seconds: float = 1
    share_under_faults: float = 0.95
    """Faults go on until so many of the runs have finished, and every kind has been dealt."""
    settings: dict = field(default_factory=dict)


def weather(folder, seed, runs, pace=None):
    """The records, and figures on what the runs went through."""
    pace, chance = pace or Pace(), random.Random(seed)
    model, jobs = (
        team.Model(seed, pace.call_seconds, pace.spell_seconds),
        [Job(number) for number in range(runs)],
    )
    waves = len(faults.KINDS) * ceil(runs / _RUNS_PER_DECK)
    with (
        Simulator(model, record=False) as simulator,
        private_cluster(
            folder, {**team.settings(simulator.url), "tenants": tenant_rules(), **pace.settings}
        ) as cluster,
        ThreadPoolExecutor(1) as thread,
    ):
        cluster.audit()
        cluster.start(*_PROCESSES)
        person = Person(cluster, {job.tenant for job in jobs})
        workers = person.clients[team.CAPPED_TENANT].config.workers
        inflicted = faults.Faults(cluster, model, workers.silence_seconds)
        eventually(lambda: cluster.logs().count("worker started") == len(_PROCESSES) - 1, 120)
        attending, progress, began = thread.submit(person.attend), _Progress(cluster), time.monotonic()
        try:
            for number, kind in enumerate(faults.deal(chance), 1):
                person.submit(jobs[runs * (number - 1) // waves : runs * number // waves])
                _tend(cluster, chance.uniform(*pace.fault_seconds))
                inflicted.inflict(kind)
                finished = progress.finished()
                if number >= waves and (finished >= pace.share_under_faults * runs or progress.has_stalled):
                    break
            # A frozen worker does its harm only once it has thawed.
            while (progress.finished() < runs or cluster.has_frozen) and not progress.has_stalled:
                _tend(cluster, 0.25)
            _tend(cluster, 0.5)
        finally:
            person.has_left.set()
        attending.result()
        records = _records(cluster, person, jobs, model.payments, workers.lease_seconds)
        return records, {
            "runs": runs,
            "runs_finished_before_the_last_fault": finished,
            "seconds": round(time.monotonic() - began),
            "faults": inflicted.counts,
            "calls_by_model": {
                name: sum(each.model == name for each in records.payments) for name in team.LADDER
            },
            **person.deeds,
            "steps_crashed": cluster.logs().count("step crashed"),
            "requests_refused": len(simulator.rejections),
        }


def _tend(cluster, seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        cluster.tend()
        time.sleep(0.05)


class _Progress:
    def __init__(self, cluster):
        self._cluster, self._steps, self._moved_at = cluster, 0, time.monotonic()

    def finished(self):
        """How many runs have."""
        [(runs, steps)] = self._cluster.sql(
            "SELECT count(finished_at), (SELECT count(*) FROM messages) AS steps FROM runs"
        )
        if steps > self._steps:
            self._steps, self._moved_at = steps, time.monotonic()
        return runs

    @property
    def has_stalled(self):
        return time.monotonic() > self._moved_at + _PATIENCE_SECONDS


def _records(cluster, person, jobs, payments, lease_seconds):
    succeeded = cluster.sql("SELECT id, answer FROM runs WHERE status = 'succeeded' AND cut_short IS NULL")
    messages = (json.loads(unpack(row.body)) for row in cluster.sql("SELECT body FROM messages"))
    calls = cluster.sql("SELECT run_id, agent, model, date_part('epoch', started_at), cost_usd FROM calls")
    return judges.Records(
        jobs=jobs,
        payments=payments,
        journal=read_journal(cluster.folder),
        grants=person.grants,
        harms=cluster.harms,
        lease_seconds=lease_seconds,
        answers={person.jobs[run_id]: answer for run_id, answer in succeeded},
        kept=[stamp for each in messages for stamp in team.stamps_in(str(each.get("parts")))],
        ledger=[judges.Line(person.jobs[run_id], *rest) for run_id, *rest in calls],
        moves=cluster.moves(),
    )
