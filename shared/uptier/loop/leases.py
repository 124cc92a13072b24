"""Keep this process's leases alive, all in one statement, until each step's deadline."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import structlog

from uptier.errors import LeaseLostError
from uptier.store import claims
from uptier.store.database import Database
from uptier_schemas.decisions import StepId

_RENEWALS_PER_LEASE = 4
_COMMIT_SECONDS = 60
_RETRY_SECONDS = 1

log = structlog.get_logger()


@dataclass(slots=True)
class Lease:
    step: StepId
    token: int
    sure_until: float
    """It cannot expire before then."""
    renew: Callable[[list["Lease"]], None]
    deadline: float = 0
    """Until it is set, the step is not claimed yet and there is nothing to renew."""
    lost: bool = False

    def allow(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds + _COMMIT_SECONDS

    def check(self) -> None:
        """For the last moment before an effect. A process that was frozen has not heard of its loss yet."""
        while not self.lost and time.monotonic() > self.sure_until:
            self.renew([self])
        if self.lost:
            raise LeaseLostError("The step was cancelled or given to another worker.")


class Leases:
    def __init__(self, database_url: str, lease_seconds: float) -> None:
        self._database = Database(database_url)  # its own connection: busy steps must not starve renewal
        self._lease_seconds = lease_seconds
        self._held: dict[int, Lease] = {}
        threading.Thread(target=self._renew_for_ever, name="leases", daemon=True).start()

    @contextmanager
    def hold(self, step: StepId) -> Iterator[Lease]:
        lease = Lease(step, random.getrandbits(63), time.monotonic() + self._lease_seconds, self._renew)
        self._held[lease.token] = lease
        try:
            yield lease
        finally:
            del self._held[lease.token]

    def _renew_for_ever(self) -> None:
        pause = interval = self._lease_seconds / _RENEWALS_PER_LEASE
        while True:
            time.sleep(pause)
            pause = interval
            try:
                self._renew(
                    [lease for lease in self._held.copy().values() if time.monotonic() < lease.deadline]
                )
            except Exception as error:
                log.warning("leases not renewed", error=type(error).__name__)
                pause = min(interval, _RETRY_SECONDS)

    def _renew(self, live: list[Lease]) -> None:
        if live:
            sure_until = time.monotonic() + self._lease_seconds
            kept = self._database.run(
                claims.renew, [(each.step, each.token) for each in live], self._lease_seconds
            )
            for lease in live:
                lease.lost, lease.sure_until = lease.token not in kept, sure_until
