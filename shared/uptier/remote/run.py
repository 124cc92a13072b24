"""A run, through the HTTP API."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from uptier.actors import name_of
from uptier.feed import bookmark_after
from uptier.intake import parse_budget
from uptier.remote.events import follow
from uptier.remote.server import Server, path
from uptier.run import Run, plain_arguments
from uptier.store.controls import not_found
from uptier.store.windows import check_window
from uptier_schemas.api import RunStatus
from uptier_schemas.base import Amount, storable
from uptier_schemas.events import Event
from uptier_schemas.keys import Actor
from uptier_schemas.routing import PlacedDecision
from uptier_schemas.runs import Output, RunReport, Status
from uptier_schemas.webhooks import Delivery

_LONG_POLL_SECONDS = 25  # proxies commonly give up on a silent request after 30


class RemoteRun(Run):
    def __init__(self, server: Server, run_id: str) -> None:
        self.id, self._server = run_id, server

    @property
    def status(self) -> Status:
        return self._server.get(RunStatus, path("runs", self.id, "status")).status

    def show(self) -> RunReport:
        return self._server.get(RunReport, path("runs", self.id))

    def explain(self, first: int = 0, count: int | None = None) -> list[PlacedDecision]:
        check_window(first, count)
        return list(
            self._server.pages(PlacedDecision, path("runs", self.id, "decisions"), count, cursor=first)
        )

    def events(self, after: int | None = None) -> Iterator[Event]:
        return follow(self._server, self.id, bookmark_after(after).after)

    def deliveries(self) -> list[Delivery]:
        return list(self._server.pages(Delivery, path("runs", self.id, "deliveries")))

    def output(self, step: str) -> str:
        return self._server.get(Output, path("runs", self.id, "outputs", step)).text

    def check_owner(self, user: str) -> None:
        if self.show().user != user:
            raise not_found(self.id)

    def cancel(self) -> None:
        self._post("cancel")

    def retry(
        self, *, from_step: str | None = None, tier: str | None = None, budget_usd: Amount | None = None
    ) -> Run:
        return self._post("retry", from_step=from_step, tier=tier, budget_usd=parse_budget(budget_usd))

    def fork(
        self, *, from_step: str | None = None, tier: str | None = None, budget_usd: Amount | None = None
    ) -> Run:
        return self._post("fork", from_step=from_step, tier=tier, budget_usd=parse_budget(budget_usd))

    def approve(
        self,
        call: str | None = None,
        *,
        arguments: Mapping[str, Any] | None = None,
        result: str | None = None,
        by: str | Actor | None = None,
    ) -> None:
        result = result and storable(result)
        self._post("approve", call=call, arguments=plain_arguments(arguments), result=result, by=name_of(by))

    def reject(self, call: str | None = None, *, reason: str = "", by: str | Actor | None = None) -> None:
        self._post("reject", call=call, reason=storable(reason), by=name_of(by))

    def _next_status(self, began: float, deadline: float) -> Status:
        seconds = min(max(deadline - time.monotonic(), 0), _LONG_POLL_SECONDS)
        return self._server.get(RunStatus, path("runs", self.id, "wait"), seconds=seconds).status

    def _post(self, action: str, **body: object) -> Run:
        report = self._server.send(RunReport, "POST", path("runs", self.id, action), body)
        return RemoteRun(self._server, report.id)
