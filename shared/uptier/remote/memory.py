"""Long-term memory, through the HTTP API."""

from collections.abc import Sequence

from uptier.memory.controls import MemoryControls
from uptier.remote.server import Server, path
from uptier.store.windows import check_window
from uptier_schemas.api import AddedFact, Count, Page
from uptier_schemas.base import storable
from uptier_schemas.memory import Effect, Fact, Kind, excerpt_of


class RemoteMemory(MemoryControls):
    """With a user's key, a `user` of None stands for that user."""

    def __init__(self, server: Server) -> None:
        self._server = server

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
        ids = [replaces] if isinstance(replaces, str) else replaces
        what = {"text": storable(text), "user": user, "kind": kind, "replaces": ids}
        added = self._server.send(
            AddedFact, "POST", "memories", what | {"days": days, "local_only": local_only}
        )
        return added.fact, added.effect

    def search(self, query: str, *, user: str | None, limit: int = 10) -> list[Fact]:
        asked = {"query": excerpt_of(query), "user": user, "limit": limit}
        return self._server.send(Page[Fact], "POST", "memories/search", asked).items

    def list(
        self, *, user: str | None, history: bool = False, first: int = 0, count: int | None = None
    ) -> list[Fact]:
        check_window(first, count)
        return [*self._server.pages(Fact, "memories", count, cursor=first, user=user, history=history)]

    def forget(self, fact_id: str, *, user: str | None) -> int:
        return self._server.send(Count, "DELETE", path("memories", fact_id), user=user).count

    def forget_all(self, *, user: str | None) -> int:
        return self._server.send(Count, "DELETE", "memories", user=user, knowledge=user is None).count

    def reindex(self) -> int:
        return self._server.send(Count, "POST", "memories/reindex").count
