"""What went wrong, by the simulator's records and the tools' journal as well as by Uptier's own."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from math import ceil, inf
from typing import NamedTuple

from benchmarks.chaos.cluster import Harm, Move
from benchmarks.chaos.team import CAPPED_TENANT, LADDER, Job, Payment, stamps_in
from benchmarks.chaos.tools import result_of

MUST_BE_ZERO = (
    *("lost_runs", "double_commits", "repeated_side_effects", "tier_downgrades", "budget_overruns"),
    *("runs_missing_from_ledger", "calls_paid_twice_uninterrupted"),
)


class Line(NamedTuple):
    """Of Uptier's ledger."""

    job: Job
    agent: str
    model: str
    began: float
    usd: Decimal


@dataclass(frozen=True)
class Records:
    jobs: list[Job]
    payments: list[Payment]
    """The simulator's, in order of arrival."""
    journal: list[tuple[str, str]]
    """The tools' effects, with their idempotency keys."""
    grants: dict[Job | str, list[tuple[float, Decimal]]]
    harms: list[Harm]
    lease_seconds: float
    answers: dict[Job, str]
    """This and the rest are Uptier's. Only of the runs that succeeded and were not cut short."""
    kept: list[int]
    """The replies in its threads."""
    ledger: list[Line]
    moves: list[Move]


def verdict(records):
    waits, twice = recoveries(records), paid_twice(records)
    return {
        "lost_runs": lost_runs(records),
        "double_commits": double_commits(records),
        "repeated_side_effects": repeated_side_effects(records),
        "tier_downgrades": tier_downgrades(records),
        "budget_overruns": budget_overruns(records),
        "runs_missing_from_ledger": runs_missing_from_ledger(records),
        "recovery_p95_s": round(p95(waits), 1) if waits else None,
        "recovery_max_s": round(max(waits), 1) if waits else None,
        "steps_recovered": len(waits),
        "model_calls": len(records.payments),
        "calls_paid_twice": len(twice),
        "calls_paid_twice_uninterrupted": sum(not _is_interrupted(records, each) for each in twice),
    }


def p95(values):
    return sorted(values)[ceil(0.95 * len(values)) - 1]


def lost_runs(records):
    """Those without an answer that the model gave, that reports every tool call, with each effect made."""
    effects = dict(records.journal)

    def is_done(job):
        answer = records.answers.get(job, "")
        authors = [records.payments[stamp].place[:2] for stamp in stamps_in(answer)]
        return authors == [(job, "supervisor")] and all(
            result_of(label) in answer and (label in effects or label.startswith("look_up"))
            for label in job.labels
        )

    return sum(not is_done(job) for job in records.jobs)


def double_commits(records):
    """Places that got two replies, calls that got two keys, and steps that were finished twice."""
    threads = [records.kept, *(each.history for each in records.payments)]
    repeated = {records.payments[stamp].place for each in threads for stamp in _repeated(each)}
    forked = _repeated(
        records.payments[stamp].place for stamp in {stamp for each in threads for stamp in each}
    )
    rekeyed = _repeated(label for label, _ in set(records.journal))
    finished = _repeated(move.step for move in records.moves if move.state == "done")
    return len(repeated | forked) + len(rekeyed) + len(finished)


def repeated_side_effects(records):
    return len(_repeated(label for label, _ in records.journal if label.startswith("send")))


def tier_downgrades(records):
    """Calls below a tier that the agent had used before.

    The simulator's are taken by place, not by time: a thawed worker may send a call that is long overtaken.
    """
    billed = sorted((each.place, LADDER.index(each.model)) for each in records.payments)
    by_time = sorted(records.ledger, key=lambda line: line.began)
    return _falls((place[:2], rank) for place, rank in billed) + _falls(
        (line[:2], LADDER.index(line.model)) for line in by_time
    )


def _falls(ranks):
    highest, falls = defaultdict(int), 0
    for agent, rank in ranks:
        falls += rank < highest[agent]
        highest[agent] = max(highest[agent], rank)
    return falls


def budget_overruns(records):
    """Runs and tenants whose spending, by the bill or the ledger, was ever above the budget of the time."""
    bill = [(each.began, each.place.job, each.usd) for each in records.payments]
    ledger = [(line.began, line.job, line.usd) for line in records.ledger]
    overrun = set()
    for spending in (bill, ledger):
        spent = Counter()
        for moment, job, usd in sorted(spending):
            for whose in (job, CAPPED_TENANT) if job.tenant == CAPPED_TENANT else (job,):
                spent[whose] += usd
                if spent[whose] > max(granted for since, granted in records.grants[whose] if since <= moment):
                    overrun.add(whose)
    return len(overrun)


def runs_missing_from_ledger(records):
    """Those that were billed for more than their ledger says."""
    unrecorded = Counter()
    for each in records.payments:
        unrecorded[each.place.job] += each.usd
    for line in records.ledger:
        unrecorded[line.job] -= line.usd
    return len(+unrecorded)


def recoveries(records):
    """For each step that a worker held at its death, the seconds until it was taken up again."""
    deaths = {harm.worker: harm.began for harm in records.harms if harm.is_death}
    by_step, waits = defaultdict(list), []
    for move in records.moves:
        by_step[move.step].append(move)
    for moves in by_step.values():
        for position, (move, following) in enumerate(pairwise([*moves, Move("", "", "", inf)])):
            died = deaths.get(move.worker, inf)
            if move.state == "running" and following.worker != move.worker and following.at > died:
                taken = (later.at for later in moves[position + 1 :] if later.state == "running")
                waits.append(next(taken, inf) - died)
    return waits


def paid_twice(records):
    """All but one of the payments to a model for one place. A reply that was kept is that one."""
    kept, alike = set(records.kept), defaultdict(list)
    for stamp, each in enumerate(records.payments):
        alike[each.place, each.model].append((stamp in kept, not _is_interrupted(records, each), stamp))
    return [records.payments[stamp] for group in alike.values() for *_, stamp in sorted(group)[:-1]]


def _is_interrupted(records, payment):
    """Its stream was cut, or the process that sent it was killed or frozen within a lease of the call."""
    slack = records.lease_seconds
    return payment.is_cut or any(
        harm.worker == payment.worker
        and harm.began - slack < payment.ended
        and payment.began < harm.ended + slack
        for harm in records.harms
    )


def _repeated(values):
    return {value for value, count in Counter(values).items() if count > 1}
