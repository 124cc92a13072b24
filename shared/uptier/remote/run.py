"""A run, through the HTTP API."""

from collections.abc import Mapping
from typing import Any

from uptier.actors import name_of
from uptier.intake import parse_budget
from uptier.remote.server import Server, path
from uptier.run import Run, plain_arguments
from uptier.store.controls import not_found
from uptier_schemas.api import RunStatus
from uptier_schemas.base import Amount, storable
from uptier_schemas.keys import Actor
from uptier_schemas.routing import PlacedDecision
from uptier_schemas.runs import RunReport, Status


class RemoteRun(Run):
    def __init__(self, server: Server, run_id: str) -> None:
        self.id, self._server = run_id, server

    @property
    def status(self) -> Status:
        return self._server.get(RunStatus, path("runs", self.id, "status")).status

    def show(self) -> RunReport:
        return self._server.get(RunReport, path("runs", self.id))

    def explain(self) -> list[PlacedDecision]:
        return list(self._server.pages(PlacedDecision, path("runs", self.id, "decisions")))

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

    def _need_workers(self) -> None:
        """They are the server's to start."""

    def _post(self, action: str, **body: object) -> Run:
        report = self._server.send(RunReport, "POST", path("runs", self.id, action), body)
        return RemoteRun(self._server, report.id)
