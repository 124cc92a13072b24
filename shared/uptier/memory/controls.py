"""`Client.memory`: add, search, list and forget long-term facts."""

import time
from collections.abc import Sequence

from uptier.errors import MemoryUnavailableError, NotFoundError, RefusedError
from uptier.link import Link
from uptier.memory.statements import Statement, kind_of
from uptier.memory.versions import Subjects, bears_on
from uptier.store import facts, inquiries, promotions
from uptier.store.facts import Owner
from uptier.store.query import Connection
from uptier_schemas.base import storable
from uptier_schemas.config import Config
from uptier_schemas.decisions import new_id
from uptier_schemas.memory import Answer, Effect, Fact, Inquiry, Kind, excerpt_of

MAX_RESULTS = 1000

_MAX_NAME_CHARS = 200
_SEARCH_SECONDS = 900  # the first may have to download the embedder


class MemoryControls:
    """A `user` of None stands for the tenant's knowledge base. Only `search` and `reindex` need a worker."""

    def __init__(self, config: Config, link: Link, tenant: str) -> None:
        self._config = config
        self._link = link
        self._tenant = tenant

    def add(
        self,
        text: str,
        *,
        user: str | None,
        kind: Kind | None = None,
        replaces: str | Sequence[str] = (),
        days: float | None = None,
        local_only: bool = False,
    ) -> tuple[Fact, Effect]:
        """Remember a fact, or refresh the one that it repeats. A secret is refused before it is sent."""
        is_kind_chosen = kind is not None
        kind = kind or ("knowledge" if user is None else kind_of(text))
        if (kind == "knowledge") != (user is None):
            raise RefusedError('The knowledge base holds the kind "knowledge", and a user every other kind.')
        ids = [storable(each).strip() for each in ([replaces] if isinstance(replaces, str) else replaces)]
        local_only = local_only or self._config.keeps_local(self._tenant)
        statement = Statement(
            self._config.memory, *self._owner(user), text, kind, None, local_only, ids, days, is_kind_chosen
        )
        return self._link.database.run(statement.store)

    def similar(self, fact: Fact) -> Fact | None:
        """The other current fact that this one is most likely a new version of. Only its owner can say."""
        about = Subjects.of(fact.text)
        others = (each for each in self.list(user=fact.user) if each.id != fact.id)
        alike = (each for each in others if about.resembles(Subjects.of(each.text)))
        related = (each for each in alike if bears_on(fact.text, each.text))
        return max(related, key=lambda each: about.likeness(Subjects.of(each.text)), default=None)

    def search(self, query: str, *, user: str | None, limit: int = 10) -> list[Fact]:
        """The user's and the tenant's facts that bear on the query, best first, `local_only` ones too."""
        asker, query = self._owner(user), excerpt_of(query)
        if not 0 < limit <= MAX_RESULTS:
            raise RefusedError(f"The limit must be from 1 to {MAX_RESULTS:,}.")
        if not (query and self._link.database.run(facts.any_recallable, asker, True)):
            return []
        answer = self._ask(Inquiry(**asker._asdict(), query=query, limit=limit), _SEARCH_SECONDS)
        return self._link.database.run(facts.recallable, asker, answer.ids, True)

    def list(
        self, *, user: str | None, history: bool = False, first: int = 0, count: int | None = None
    ) -> list[Fact]:
        """Newest first: all, or `count` from `first`. The history adds those that have been superseded."""
        owner = self._owner(user)
        return self._link.database.run(facts.listed, owner, history, first, count)

    def forget(self, fact_id: str, *, user: str | None) -> int:
        """Delete a fact and all that it superseded. Returns how many facts that was."""
        owner = self._owner(user)
        if gone := self._link.database.run(_forget, owner, storable(fact_id).strip()):
            return gone
        raise NotFoundError(f"{user or 'The knowledge base'} has no fact {fact_id!r}.")

    def forget_all(self, *, user: str | None) -> int:
        owner = self._owner(user)
        return self._link.database.run(_forget, owner, None)

    def reindex(self) -> int:
        """Embed all of the tenant's facts again. Returns how many there are."""
        return self._ask(Inquiry(tenant=self._tenant), float("inf")).indexed

    def _owner(self, user: str | None) -> Owner:
        if user is not None and not 0 < len(user) <= _MAX_NAME_CHARS:
            raise RefusedError(f"A user's name has from 1 to {_MAX_NAME_CHARS} characters.")
        return Owner(self._tenant, storable(user or ""))

    def _ask(self, inquiry: Inquiry, timeout_seconds: float) -> Answer:
        self._link.require("memory-worker")
        self._link.broker.check()
        inquiry_id = new_id("inquiry")
        try:
            self._link.database.run(inquiries.ask, inquiry_id, inquiry)
            self._link.broker.inquire(inquiry_id)
            answer = self._await(inquiry_id, timeout_seconds)
        finally:
            self._link.database.run(inquiries.withdraw, inquiry_id)
        if answer.error:
            raise MemoryUnavailableError(answer.error)
        return answer

    def _await(self, inquiry_id: str, timeout_seconds: float) -> Answer:
        began = time.monotonic()
        while (waited := time.monotonic() - began) < timeout_seconds:
            is_attended, answer = self._link.database.run(inquiries.poll, inquiry_id)
            if answer:
                return answer
            if not is_attended and waited > self._config.memory.timeout_seconds:
                raise MemoryUnavailableError(
                    "No memory worker answers. Start one with `uptier worker --queues memory`."
                )
            time.sleep(min(max(waited / 20, 0.005), 0.5))
        raise MemoryUnavailableError(f"The memory worker gave no answer within {timeout_seconds:g} s.")


def _forget(connection: Connection, owner: Owner, fact_id: str | None) -> int:
    with connection.transaction():
        gone = facts.forget(connection, owner, fact_id)
        if gone or fact_id is None:
            promotions.withdraw_errands(connection, owner)
    return gone
