"""The three things that a worker asks of Postgres for every step. Under load its threads ask together."""

import threading

from uptier.batching import Batcher
from uptier.errors import LeaseLostError
from uptier.sharing.gate import Departure
from uptier.store import admission, budgets, claims, commits, lines
from uptier.store.budgets import Shortage
from uptier.store.claims import Attempt, Claimed
from uptier.store.commits import Committed, Work
from uptier.store.database import Database
from uptier.store.ledger import Reservation
from uptier.store.lines import Arrival, Turn
from uptier_schemas.decisions import Claim, Ready, Retry

_TRANSACTIONS = 4  # of eight connections, or the shared statements would wait behind every run that ends


class StepStore:
    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database = database
        self._transactions = threading.Semaphore(_TRANSACTIONS)
        # One statement can change a row only once, so a batch holds one step of any run.
        self._claim = Batcher[Attempt, Claimed | None](
            lambda attempts: database.run(claims.claim, attempts, lease_seconds),
            lambda each: each.step.run_id,
        )
        self.reserve = Batcher[Reservation, bool | Shortage](
            lambda reservations: database.run(budgets.reserve, reservations),
            lambda each: each.claim.id.run_id,
        )
        self._advance = Batcher[tuple[Claim, Work], Committed](
            lambda finished: database.run(commits.advance, finished), lambda each: each[0].id.run_id
        )
        # Only for models that have limits or are in trouble. A gate's row then takes one connection, not all.
        self.arrive = Batcher[Arrival, Turn](lambda arrivals: database.run(lines.arrive, arrivals), id)
        self._depart = Batcher[tuple[Departure, bool], list[Ready]](
            lambda departures: database.run(lines.depart, departures), id
        )

    def claim(self, attempt: Attempt) -> Claimed:
        if (claimed := self._claim(attempt)) is None:
            raise LeaseLostError("The step is taken, finished or not due.")
        return claimed

    def commit(self, claim: Claim, work: Work) -> list[Ready]:
        if work.is_one_statement:
            follow_ups = self._advance((claim, work))
        else:
            with self._transactions:
                follow_ups = self._database.run(commits.commit, claim, work)
        woken = self._leave_gates(claim, work, can_announce=follow_ups is not None)
        if follow_ups is None:
            raise LeaseLostError("The step was taken away before its outcome was recorded.")
        if isinstance(work.outcome, Retry) and work.outcome.at_once:
            follow_ups = self._database.run(admission.resend, claim.id.run_id)
        return woken + follow_ups

    def _leave_gates(self, claim: Claim, work: Work, can_announce: bool) -> list[Ready]:
        """Whatever a step that had a place has done, the line must move on without it."""
        departures = [work.departure] if work.departure else []
        if claim.waited_at and all(each.gate != claim.waited_at for each in departures):
            departures.append(Departure(claim.waited_at))
        return [step for each in departures for step in self._depart((each, can_announce))]
