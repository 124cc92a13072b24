"""Long-term memory as the memory worker holds it."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

import structlog

from uptier.errors import MemoryUnavailableError, UptierError
from uptier.memory.embedder import Embedder
from uptier.memory.ranking import Ranking
from uptier.memory.shelves import Shelves
from uptier.memory.statements import Statement
from uptier.store import facts, inquiries
from uptier.store.database import Database
from uptier.store.facts import Owner
from uptier_schemas.config import Config
from uptier_schemas.memory import Answer, Effect, Fact, Inquiry, Kind, excerpt_of

R = TypeVar("R")

_LOADING_SECONDS = 30
_SEARCHES_AT_ONCE = 16
_BURST_TIMEOUTS = 15
_EMBEDDED_CHARS = 500  # of a query: the embedder would read only the start of more
_ATTEND_SECONDS = 2
_FOLLOW_SECONDS = 2
_LATE_COMMITS = timedelta(seconds=30)  # longer than a transaction may stay open

log = structlog.get_logger()


class LongTerm:
    """Threads may share it. torch and Qdrant are imported only once there is a fact to search."""

    def __init__(self, config: Config, database: Database, embedder: Embedder | None = None) -> None:
        self._settings, self._database = config.memory, database
        self._embedder = embedder or Embedder(config.memory.embedder, config.folder)
        self._shelves = Shelves(config, database, self._embedder)
        self._places = threading.Semaphore(_SEARCHES_AT_ONCE)
        self._answered_at = 0.0
        self._closed = threading.Event()

    def remember(
        self,
        tenant: str,
        user: str | None,
        text: str,
        kind: Kind,
        *,
        source_run: str | None,
        local_only: bool,
        replaces: Sequence[str] = (),
    ) -> tuple[Fact, Effect]:
        """Store what `user` has stated: knowledge for the tenant, any other kind for that user.

        Raises a `RefusedError` for a secret, for a run that may not write it or that precedes a `forget`,
        and past a limit. It uses neither the embedder nor the index.
        """
        statement = Statement(self._settings, tenant, user, text, kind, source_run, local_only, replaces)
        return self._database.run(statement.store)

    def search(
        self,
        tenant: str,
        user: str | None,
        query: str,
        *,
        local_only: bool,
        limit: int,
        timeout_seconds: float,
    ) -> list[Fact]:
        """The user's and the tenant's facts that bear on the query, best first."""
        asker, query = Owner(tenant, user or ""), excerpt_of(query)
        if not (limit and query and self._database.run(facts.any_recallable, asker, local_only)):
            return []
        if not self._embedder.is_loaded:
            timeout_seconds = max(timeout_seconds, _LOADING_SECONDS)
        ids = self._within(timeout_seconds, partial(self._find, asker, query, local_only, limit))
        return self._database.run(facts.recallable, asker, ids, local_only)

    def reindex(self, tenant: str) -> int:
        """Embed all of the tenant's facts again. Returns how many there are."""
        owners = self._database.run(facts.owners_in, tenant)
        indexed = sum(self._shelves.mend(owner, afresh=True) for owner in owners)
        if owners:
            self._shelves.save()
        return indexed

    def drop_expired(self) -> int:
        """Delete the facts that have expired, superseded or not. Returns how many."""
        self._database.run(inquiries.drop_abandoned)
        return self._database.run(facts.drop_expired)

    def answer(self, inquiry_id: str) -> None:
        """Do what a client has asked."""
        if (asked := self._database.run(inquiries.take, inquiry_id)) is None:
            return
        outcome = _in_background(partial(self._answer_to, asked))
        while not wait([outcome], _ATTEND_SECONDS).done:
            self._database.run(inquiries.attend, inquiry_id)
        error = outcome.exception()
        self._database.run(
            inquiries.answer, inquiry_id, Answer(error=_why(error)) if error else outcome.result()
        )

    def start(self) -> None:
        """From now on, follow every change in the background, so that searches seldom have to catch up."""
        threading.Thread(target=self._follow, name="memory", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._shelves.close()

    def _answer_to(self, asked: Inquiry) -> Answer:
        if asked.query is None:
            return Answer(indexed=self.reindex(asked.tenant))
        return Answer(ids=self._find(Owner(asked.tenant, asked.user), asked.query, True, asked.limit))

    def _find(self, asker: Owner, query: str, local_only: bool, limit: int) -> list[str]:
        shelves = map(self._shelves.current, dict.fromkeys([asker, asker._replace(user="")]))
        vector = self._embedder.embed([excerpt_of(query, _EMBEDDED_CHARS)], as_query=True)[0]
        compared = {each: self._shelves.similarities(each, vector) for each in shelves if each.entries}
        ranking = Ranking(self._settings.min_similarity, local_only, time.time())
        return ranking.best(query, compared, limit) if compared else []

    def _within(self, timeout_seconds: float, work: Callable[[], R]) -> R:
        """Work that is late goes on, so that the next search finds the model loaded and the index mended."""
        try:
            self._take_place(timeout_seconds)
            outcome = _in_background(work)
            outcome.add_done_callback(lambda _: self._places.release())
            result = outcome.result(timeout_seconds)
        except TimeoutError:
            late = "The search" if self._embedder.is_loaded else "Loading the embedder"
            raise MemoryUnavailableError(f"{late} took more than {timeout_seconds:g} s.") from None
        self._answered_at = time.monotonic()
        return result

    def _take_place(self, timeout_seconds: float) -> None:
        """In a burst of runs the line is long, but it moves. They should not go without their memories."""
        for _ in range(_BURST_TIMEOUTS):
            if self._places.acquire(timeout=timeout_seconds):
                return
            if time.monotonic() > self._answered_at + timeout_seconds:
                break
        raise TimeoutError

    def _follow(self) -> None:
        since, failures = datetime.fromtimestamp(0, UTC), 0
        seen: dict[Owner, int] = {}
        while not self._closed.is_set():
            try:
                changes = self._database.run(facts.changed, since)
                self._catch_up(
                    [owner for owner, version, _ in reversed(changes) if seen.get(owner) != version]
                )
                seen, failures = {owner: version for owner, version, _ in changes}, 0
                since = changes[-1][2] - _LATE_COMMITS if changes else since
            except Exception as error:
                log.warning("memory not indexed", why=_why(error))
                failures += 1
            self._closed.wait(_FOLLOW_SECONDS * min(2**failures, 32))

    def _catch_up(self, owners: list[Owner]) -> None:
        for owner in owners:
            if self._shelves.catch_up(owner) and not self._embedder.is_loaded:
                self._embedder.embed(["Warm up."])
        if owners:
            self._shelves.save()


def _in_background(work: Callable[[], R]) -> Future[R]:
    """Not in an executor, whose threads would keep a worker from stopping during a download."""
    outcome: Future[R] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _why(error: BaseException) -> str:
    """Any other error's message could quote a fact."""
    if isinstance(error, UptierError):
        return str(error)
    return f"The memory worker met an unexpected {type(error).__name__}."
