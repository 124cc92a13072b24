"""The client that `Client(url=…, api_key=…)` gives."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from uptier.client import Client
from uptier.errors import ConfigError, ForbiddenError
from uptier.intake import checked_limit, checked_moment, parse_budget, parse_jobs
from uptier.remote.jobs import bodies_of
from uptier.remote.run import RemoteRun
from uptier.remote.server import Server, path
from uptier.remote.uploads import RemoteUploads
from uptier.remote.webhooks import RemoteWebhooks
from uptier.run import Run
from uptier.webhooks.controls import Webhooks
from uptier_schemas.api import Submitted
from uptier_schemas.base import Amount, storable
from uptier_schemas.costs import Costs, DayBudget, Spending
from uptier_schemas.health import Health
from uptier_schemas.keys import Key
from uptier_schemas.runs import Approval, Job, RunSummary, SessionReport, Status

if TYPE_CHECKING:
    from uptier.memory.controls import MemoryControls
    from uptier.review.controls import Reviews
    from uptier.scheduling.controls import Schedules


def _only_for_operators(what: str) -> NoReturn:
    raise ForbiddenError(f"{what} is for the server's operator, with a client that has no url.")


class RemoteClient(Client):
    """It needs no config, and reaches neither Postgres nor the broker."""

    def __init__(
        self, config: object = None, *, tenant: str | None = None, url: str, api_key: str | None = None
    ) -> None:
        if config is not None or tenant is not None:
            raise ConfigError("With a url, the config is the server's and the tenant is the key's.")
        self._server = Server(url, api_key)

    @cached_property
    def tenant(self) -> str:  # type: ignore[override]
        return self._server.get(Key, "key").tenant

    def submit_many(self, jobs: Iterable[Job | Mapping[str, Any]]) -> list[Run]:
        bodies = bodies_of(self._server, parse_jobs(jobs))
        return [
            self.run(each) for each in self._server.send(Submitted, "POST", "batches", {"jobs": bodies}).ids
        ]

    def run(self, run_id: str) -> Run:
        return RemoteRun(self._server, storable(run_id).strip())

    def runs(
        self,
        *,
        status: Status | None = None,
        user: str | None = None,
        session: str | None = None,
        review: str | None = None,
        before: str | None = None,
        limit: int = 20,
    ) -> list[RunSummary]:
        which = {"status": status, "user": user, "session": session, "review": review, "cursor": before}
        return list(self._server.pages(RunSummary, "runs", checked_limit(limit), **which))

    def session(self, name: str, *, user: str | None = None) -> SessionReport:
        return self._server.get(SessionReport, path("sessions", name), user=user)

    def approvals(
        self, *, user: str | None = None, after: str | None = None, limit: int = 20
    ) -> list[Approval]:
        return list(self._server.pages(Approval, "approvals", checked_limit(limit), user=user, cursor=after))

    def costs(self, *, user: str | None = None, since: datetime | None = None) -> Costs:
        return self._server.get(Costs, "costs", user=user, since=since and checked_moment(since).isoformat())

    def spending(self, *, user: str | None = None, days: int = 30, time_zone: str = "UTC") -> Spending:
        return self._server.get(Spending, "spending", user=user, days=days, time_zone=time_zone)

    def budget(self, today_usd: Amount | None = None) -> DayBudget:
        if today_usd is None:
            return self._server.get(DayBudget, "budget")
        return self._server.send(DayBudget, "PUT", "budget", {"today_usd": parse_budget(today_usd)})

    def health(self) -> Health:
        return self._server.get(Health, "health")

    @property
    def memory(self) -> "MemoryControls":
        from uptier.remote.memory import RemoteMemory

        return RemoteMemory(self._server)

    @property
    def uploads(self) -> RemoteUploads:
        return RemoteUploads(self._server)

    @property
    def reviews(self) -> "Reviews":
        from uptier.remote.reviews import RemoteReviews

        return RemoteReviews(self._server)

    @property
    def schedules(self) -> "Schedules":
        from uptier.remote.schedules import RemoteSchedules

        return RemoteSchedules(self._server)

    @property
    def webhooks(self) -> Webhooks:
        return RemoteWebhooks(self._server)

    def erase(self, user: str) -> dict[str, int]:
        return self._server.send(dict[str, int], "DELETE", path("users", user))

    def check_config(self) -> None:
        """That the url answers, and takes the key."""
        self._server.get(Key, "key")

    def close(self) -> None:
        self._server.close()

    @property
    def feed(self) -> NoReturn:
        _only_for_operators("Polling many runs at once")

    @property
    def keys(self) -> NoReturn:
        _only_for_operators("Managing keys")

    @property
    def monitor(self) -> NoReturn:
        _only_for_operators("Watching the servers")

    @property
    def router(self) -> NoReturn:
        _only_for_operators("Managing the router")

    def purse(self, budget_usd: Amount) -> NoReturn:
        _only_for_operators("Labelling or evaluating")

    def for_tenant(self, tenant: str) -> NoReturn:
        _only_for_operators("Changing the tenant")
