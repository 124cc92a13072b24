"""The beat job for calls at half price: send them in batches, fetch the results, and wake their steps.

Everything that it knows is in rows, so any worker can go on where another was killed.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import TYPE_CHECKING

import structlog

from uptier.errors import ModelError, RetryLaterError
from uptier.loop import settlements
from uptier.providers.base import Completion
from uptier.store import batches, ledger
from uptier.store.batches import Batch, Entry, Result
from uptier.store.database import Database
from uptier_schemas.base import storable
from uptier_schemas.config import Config
from uptier_schemas.decisions import Settlement
from uptier_schemas.messages import Usage
from uptier_schemas.snapshot import Tier

if TYPE_CHECKING:
    from uptier.providers.batches import Batches

_RESULTS_AT_ONCE = 200

log = structlog.get_logger()


class Economy:
    def __init__(self, config: Config, database: Database) -> None:
        self._database = database
        self._every_seconds = config.review.batch_seconds
        self._timeout_seconds = config.workers.model_timeout_seconds
        self._busy = threading.Lock()

    def tick(self) -> None:
        if not self._busy.acquire(blocking=False):
            return
        try:
            run = self._database.run
            run(batches.withdraw)
            for tier in run(batches.unsent_tiers):
                while self._send(tier):
                    pass
            for batch in run(batches.take_due, self._every_seconds / 2):
                self._follow(batch)
            run(batches.wake)
        finally:
            self._busy.release()

    @contextmanager
    def _api(self, tier: Tier) -> Iterator["Batches"]:
        from uptier.providers.batches import Batches  # the SDK takes seconds to import

        with closing(Batches(tier, self._timeout_seconds)) as api:
            yield api

    def _send(self, stored_tier: str) -> bool:
        batch_id, calls = self._database.run(batches.pack, stored_tier, 2 * self._timeout_seconds)
        if not calls:
            return False
        tier = Tier.model_validate_json(stored_tier)
        try:
            with self._api(tier) as api:
                self._database.run(batches.accept, batch_id, api.create(calls))
        except ModelError as error:
            log.warning("batch not sent", batch=batch_id, why=str(error))
            if not error.maybe_billed:
                self._close(batch_id, tier, error)
            return False
        self._database.run(ledger.note_answer, tier.account)
        return True

    def _follow(self, batch: Batch) -> None:
        from uptier.providers.batches import LostBatchError

        tier = Tier.model_validate_json(batch.tier)
        try:
            with self._api(tier) as api:
                if batch.provider_id is None:
                    self._look_for(api, batch, tier)
                elif (status := api.status(batch.provider_id)) == "ended":
                    self._record(batch.id, tier, api.results(batch.provider_id))
                    self._close(
                        batch.id, tier, RetryLaterError("Its batch ended without it.", maybe_billed=True)
                    )
                elif status == "in_progress" and not batch.is_wanted:
                    api.cancel(batch.provider_id)
        except LostBatchError as error:
            self._close(batch.id, tier, error)
        except ModelError as error:
            log.warning("batch not fetched", batch=batch.id, why=str(error))

    def _look_for(self, api: "Batches", batch: Batch, tier: Tier) -> None:
        """It may or may not have been accepted, and only its results can tell it from another of its size."""
        ours, is_decided = self._database.run(batches.outstanding, batch.id), True
        for candidate in api.of_size(batch.size, batch.created_at):
            if api.status(candidate) != "ended":
                is_decided = False
            elif any(call_id in ours for call_id, _ in islice(api.results(candidate), 1)):
                self._database.run(batches.accept, batch.id, candidate)
                return
        if is_decided:
            self._close(batch.id, tier, RetryLaterError("Its batch never reached the provider."))

    def _close(self, batch_id: str, tier: Tier, error: ModelError) -> None:
        """The error is for the calls that still have no result."""
        left = self._database.run(batches.outstanding, batch_id)
        self._record(batch_id, tier, ((call_id, error) for call_id in left))
        self._database.run(batches.close, batch_id)

    def _record(
        self, batch_id: str, tier: Tier, fetched: Iterable[tuple[str, Completion | ModelError]]
    ) -> None:
        wanted = self._database.run(batches.outstanding, batch_id)
        results = (
            _result(tier, wanted[call_id][0], Settlement(call_id, Usage(), wanted[call_id][1], True), each)
            for call_id, each in fetched
            if call_id in wanted
        )
        while some := list(islice(results, _RESULTS_AT_ONCE)):
            self._database.run(batches.record, some)


def _result(tier: Tier, run_id: str, at_most: Settlement, fetched: Completion | ModelError) -> Result:
    if isinstance(fetched, ModelError):
        entry = Entry(None, fetched.code, storable(str(fetched)))
        return Result(run_id, settlements.of_error(tier, at_most, fetched), entry)
    entry = Entry(fetched.reply.model_dump_json(exclude_none=True), None, None)
    return Result(run_id, settlements.of_usage(tier, at_most, fetched.usage), entry)
