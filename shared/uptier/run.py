"""A handle on a submitted run: follow it, and steer it."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic_core import from_json, to_json

from uptier.actors import actor_of
from uptier.errors import RefusedError
from uptier.feed import Feed, bookmark_after
from uptier.intake import Intake, parse_budget
from uptier.link import Link
from uptier.store import approvals, controls, decisions, reports, webhooks
from uptier.store.approvals import Ruling
from uptier_schemas.base import Amount
from uptier_schemas.decisions import Ready, new_id
from uptier_schemas.events import Event
from uptier_schemas.keys import Actor
from uptier_schemas.routing import PlacedDecision
from uptier_schemas.runs import RunReport, Status
from uptier_schemas.webhooks import Delivery


def plain_arguments(arguments: Mapping[str, Any] | None) -> dict[str, Any] | None:
    try:
        return None if arguments is None else from_json(to_json(dict(arguments)), allow_inf_nan=False)
    except (ValueError, TypeError):
        raise RefusedError("The arguments must be an object that JSON can carry.") from None


class Run:
    """A handle on a submitted run. It holds only the id: the run goes on without it."""

    def __init__(self, link: Link, intake: Intake, tenant: str, run_id: str) -> None:
        self.id = run_id
        self._link, self._intake, self._tenant = link, intake, tenant

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    @property
    def status(self) -> Status:
        return self._link.database.run(reports.status, self._tenant, self.id)

    def show(self) -> RunReport:
        """The run as it stands now."""
        return self._link.database.run(reports.report, self._tenant, self.id)

    def explain(self, first: int = 0, count: int | None = None) -> list[PlacedDecision]:
        """Each choice of a tier so far, with its probability and reason: all, or `count` from `first`."""
        return self._link.database.run(decisions.of_run, self._tenant, self.id, first, count)

    def output(self, step: str) -> str:
        """The whole result of the tool call at this step. A report holds only its start."""
        return self._link.database.run(reports.output, self._tenant, self.id, step)

    def wait(self, timeout_seconds: float | None = None) -> RunReport:
        """Block until the run has ended or waits for a person. A `TimeoutError` leaves it going."""
        began = time.monotonic()
        deadline = began + (math.inf if timeout_seconds is None else timeout_seconds)
        status = self.status
        while status in ("queued", "running"):
            status = self._next_status(began, deadline)
            if status in ("queued", "running") and time.monotonic() >= deadline:
                raise TimeoutError(f"Run {self.id} is still {status} after {timeout_seconds:g} s.")
        return self.show()

    def events(self, after: int | None = None) -> Iterator[Event]:
        """What has happened, or has since the event with that id, and then what happens until it ends."""
        feed, bookmark = Feed(self._link, self._tenant), bookmark_after(after)
        while True:
            pulse = feed.pulses([self.id])
            events, bookmark, has_ended = feed.read(self.id, bookmark)
            yield from events
            if has_ended:
                return
            began = time.monotonic()
            self._pause(began)
            while feed.pulses([self.id]) == pulse:
                self._pause(began)

    def deliveries(self) -> list[Delivery]:
        """How its webhook went, for each time that it has ended."""
        return self._link.database.run(webhooks.of_run, self._tenant, self.id)

    def check_owner(self, user: str) -> None:
        """Raise a `NotFoundError` unless the run is this user's."""
        self._link.database.run(reports.check_owner, self._tenant, user, self.id)

    def cancel(self) -> None:
        """Stop the run and all of its specialists. Tools that are running are killed."""
        self._link.database.run(controls.cancel, self._tenant, self.id)
        self._link.dispatch([])

    def retry(
        self, *, from_step: str | None = None, tier: str | None = None, budget_usd: Amount | None = None
    ) -> "Run":
        """Go on from where the run failed or ran out of money. A cancelled run is given its task again.

        From an earlier step, a fork takes this run's place in its session. Returns the run that goes on.
        """
        if from_step is not None:
            return self._fork(from_step, tier, budget_usd, takes_over=True)
        budget = parse_budget(budget_usd)
        self._steer(controls.retry, budget, self._intake.mend, tier=tier)
        return self

    def fork(
        self, *, from_step: str | None = None, tier: str | None = None, budget_usd: Amount | None = None
    ) -> "Run":
        """A new run that takes this step again, by default the first. Nothing before it is paid for again."""
        return self._fork(from_step, tier, budget_usd, takes_over=False)

    def approve(
        self,
        call: str | None = None,
        *,
        arguments: Mapping[str, Any] | None = None,
        result: str | None = None,
        by: str | Actor | None = None,
    ) -> None:
        """Let a call that waits be run, perhaps with other `arguments`. Or give its `result` instead."""
        if arguments is not None and result is not None:
            raise RefusedError("Give other arguments or a result, not both.")
        plain = plain_arguments(arguments)
        self._steer(approvals.answer, call, Ruling(actor_of(by), plain, result), self._intake.check_project)

    def reject(self, call: str | None = None, *, reason: str = "", by: str | Actor | None = None) -> None:
        """Go on without running a call that waits, and tell the agent why."""
        self._steer(approvals.answer, call, Ruling(actor_of(by), reason=reason), self._intake.check_project)

    def _next_status(self, began: float, deadline: float) -> Status:
        self._pause(began)
        return self.status

    def _pause(self, began: float) -> None:
        """The longer nothing has happened, the less often it is worth looking."""
        self._link.require("any-workers")
        time.sleep(min(max((time.monotonic() - began) / 20, 0.005), 0.5))

    def _fork(self, step: str | None, tier: str | None, budget_usd: Amount | None, takes_over: bool) -> "Run":
        from uptier.store import forks

        wish = forks.Fork(new_id("run"), step, tier, parse_budget(budget_usd), takes_over)
        self._steer(forks.fork, wish, self._intake.mend)
        return Run(self._link, self._intake, self._tenant, wish.run_id)

    def _steer(self, change: Callable[..., list[Ready] | None], *arguments: Any, **options: Any) -> None:
        self._link.require("own-workers")
        woken = self._link.database.run(change, self._tenant, self.id, *arguments, **options)
        self._link.dispatch(woken or [])
