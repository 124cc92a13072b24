"""Send the deliveries that are due, on threads of their own.

A lane is one tenant's deliveries to one host. Each has a few threads, so a dead receiver fills only its own.
"""

import time
from collections import Counter
from threading import Lock, Thread

import structlog

from uptier.errors import frames_of
from uptier.store import webhooks
from uptier.store.database import Database
from uptier.store.webhooks import Attempt
from uptier.webhooks.signing import new_secret, signed_headers
from uptier_schemas.config import Config

THREADS_PER_LANE = 8
_HOUR = 3600
_BACKOFF_SECONDS = dict(enumerate((5, 60, 300, 1800, 2 * _HOUR, 4 * _HOUR, 8 * _HOUR, 10 * _HOUR), 1))
_LEASE_SECONDS = 60
_HEADERS = {"content-type": "application/json", "user-agent": "Uptier"}

log = structlog.get_logger()


class Courier:
    def __init__(self, config: Config, database: Database) -> None:
        self._config, self._database = config, database
        self._threads, self._lock = Counter[str](), Lock()

    def tick(self) -> None:
        """Returns at once."""
        for lane, due in self._database.run(webhooks.due_by_lane).items():
            with self._lock:
                for _ in range(min(due, THREADS_PER_LANE - self._threads[lane])):
                    Thread(target=self._drain, args=(lane,), name="webhook", daemon=True).start()
                    self._threads[lane] += 1

    def _drain(self, lane: str) -> None:
        try:
            while attempt := self._database.run(webhooks.claim, lane, _LEASE_SECONDS):
                self._deliver(attempt)
        except Exception as error:
            log.error("webhook interrupted", error=type(error).__name__, frames=frames_of(error))
        finally:
            with self._lock:
                self._threads[lane] -= 1

    def _deliver(self, attempt: Attempt) -> None:
        problem = self._config.webhooks.objection_to(attempt.url) or self._send(attempt)
        if problem is None:
            self._database.run(webhooks.delivered, attempt)
        else:
            self._database.run(webhooks.failed, attempt, problem, _BACKOFF_SECONDS.get(attempt.number))
            log.warning("webhook failed", run=attempt.run.id, attempt=attempt.number, why=problem)

    def _send(self, attempt: Attempt) -> str | None:
        from uptier.webhooks.sending import post  # most workers never need its HTTP client

        is_private = attempt.run.local_only or self._config.keeps_local(attempt.tenant)
        body = attempt.run.model_dump_json(
            # An error's message may quote either of the two.
            exclude={"task": True, "answer": True, "error": {"message"}} if is_private else None
        ).encode()
        secrets = self._database.run(webhooks.secrets_of, attempt.tenant, new_secret())
        return post(attempt.url, _HEADERS | signed_headers(secrets, attempt.id, int(time.time()), body), body)
