"""Somebody who looks after the runs that wait: checks the tools' journal, and gives more money."""

import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

from benchmarks.chaos.team import CAPPED_TENANT
from benchmarks.chaos.tools import read_journal, result_of
from uptier.errors import RefusedError

_FIRST_USD = Decimal("0.001")  # less than any run costs
_RAISE = 2
_LOOK_SECONDS = 0.25


def tenant_rules():
    """Its day is half gone, so that midnight does not come to its rescue."""
    time_zone = f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"
    return {CAPPED_TENANT: {"daily_budget_usd": float(_FIRST_USD), "time_zone": time_zone}}


class Person:
    def __init__(self, cluster, tenants):
        self.clients = {tenant: cluster.client(tenant) for tenant in tenants}
        self.jobs = {}
        """By run."""
        self.grants = {CAPPED_TENANT: [(0, _FIRST_USD)]}
        """For each job and for the capped tenant: from when each budget held."""
        self.deeds = Counter()
        self.has_left = threading.Event()
        self._folder = cluster.folder

    def submit(self, jobs):
        for job in jobs:
            client = self.clients[job.tenant]
            self.grants[job] = [(0, _FIRST_USD if job.is_tight else client.config.caps.budget_usd)]
            self.jobs[client.submit(job.task, budget_usd=self.grants[job][0][1]).id] = job

    def attend(self):
        while not self.has_left.wait(_LOOK_SECONDS):
            for client in self.clients.values():
                for run in client.runs(status="waiting", limit=10_000):
                    if run.id in self.jobs:
                        with suppress(RefusedError):  # it has stopped waiting, or Postgres lost its answer
                            self._help(client, client.run(run.id))

    def _help(self, client, run):
        report = run.show()
        for question in report.waiting_for:
            if question.reason == "outcome_unknown":
                self._settle(run, question)
            elif question.reason == "daily_budget":
                self._raise_the_day(client, question)
        if any(question.reason == "budget" for question in report.waiting_for):
            run.retry(budget_usd=self._grant(self.jobs[run.id], report.budget_usd, "run_budgets_raised"))

    def _settle(self, run, question):
        label = question.arguments["label"]
        has_happened = label in dict(read_journal(self._folder))
        run.approve(question.id, result=result_of(label) if has_happened else None)
        self.deeds["unknown_outcomes_confirmed" if has_happened else "unknown_outcomes_run_again"] += 1

    def _raise_the_day(self, client, question):
        limit_usd = self.grants[CAPPED_TENANT][-1][1]
        if f"${limit_usd} " in question.message:  # or else it has been raised since
            client.budget(self._grant(CAPPED_TENANT, limit_usd, "daily_budgets_raised"))

    def _grant(self, whose, budget_usd, deed):
        self.grants[whose].append((time.time(), _RAISE * budget_usd))
        self.deeds[deed] += 1
        return _RAISE * budget_usd
