"""The three things that a worker asks of Postgres for every step. Under load its threads ask together."""

from uptier.batching import Batcher
from uptier.errors import LeaseLostError
from uptier.store import budgets, claims, commits
from uptier.store.budgets import Shortage
from uptier.store.claims import Attempt, Claimed
from uptier.store.commits import Committed, Work
from uptier.store.database import Database
from uptier.store.ledger import Reservation
from uptier_schemas.decisions import Claim, Ready


class StepStore:
    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database = database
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

    def claim(self, attempt: Attempt) -> Claimed:
        if (claimed := self._claim(attempt)) is None:
            raise LeaseLostError("The step is taken, finished or not due.")
        return claimed

    def commit(self, claim: Claim, work: Work) -> list[Ready]:
        follow_ups = (
            self._advance((claim, work))
            if work.is_one_statement
            else self._database.run(commits.commit, claim, work)
        )
        if follow_ups is None:
            raise LeaseLostError("The step was taken away before its outcome was recorded.")
        return follow_ups
