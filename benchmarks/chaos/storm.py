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

MIN_RUNS = len(faults.KINDS)
_PROCESSES = ("worker", "worker.2", "tools", "tools.2", "beat")
_RUNS_PER_DECK = 170
_PATIENCE_SECONDS = 180
"""Runs are given up for lost once no step has been finished for this long."""


@dataclass(frozen=True)
class Pace:
    fault_seconds: tuple[float, float] = (2, 4)
    call_seconds: tuple[float, float] = (0.2, 2)
    troubled_requests: int = 20
    settings: dict = field(default_factory=dict)


def weather(folder, seed, runs, pace=None):
    """The records, and figures on what the runs went through."""
    pace, chance = pace or Pace(), random.Random(seed)
    model, jobs = team.Model(seed, pace.call_seconds), [Job(number) for number in range(runs)]
    cards = faults.deal(chance, ceil(runs / _RUNS_PER_DECK))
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
        inflicted = faults.Faults(cluster, model, workers.silence_seconds, pace.troubled_requests)
        eventually(lambda: cluster.logs().count("worker started") == len(_PROCESSES) - 1, 120)
        attending, began = thread.submit(person.attend), time.monotonic()
        try:
            for number, kind in enumerate(cards):
                person.submit(jobs[runs * number // len(cards) : runs * (number + 1) // len(cards)])
                _tend(cluster, chance.uniform(*pace.fault_seconds))
                inflicted.inflict(kind)
            [(started,)] = cluster.sql("SELECT count(*) FROM runs WHERE started_at IS NOT NULL")
            _wait_for_the_end(cluster, attending)
        finally:
            person.has_left.set()
        attending.result()
        records = _records(cluster, person, jobs, model.payments, workers.lease_seconds)
        return records, {
            "runs": runs,
            "runs_begun_before_the_last_fault": started,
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


def _wait_for_the_end(cluster, attending):
    """And for frozen workers to thaw, as the harm that they could do comes after that."""
    progress = """SELECT (SELECT count(*) FROM runs WHERE finished_at IS NULL) AS unfinished,
        (SELECT count(*) FROM steps WHERE state = 'done')"""
    last, since = None, time.monotonic()
    while time.monotonic() < since + _PATIENCE_SECONDS and not attending.done():
        [(unfinished, _)] = now = cluster.sql(progress)
        is_over = not (unfinished or cluster.has_frozen)
        _tend(cluster, 0.5)
        if is_over:
            return
        if now != last:
            last, since = now, time.monotonic()


def _records(cluster, person, jobs, payments, lease_seconds):
    succeeded = cluster.sql("SELECT id, answer FROM runs WHERE status = 'succeeded' AND cut_short IS NULL")
    messages = (json.loads(row.body) for row in cluster.sql("SELECT body FROM messages"))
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
