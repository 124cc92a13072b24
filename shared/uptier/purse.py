"""Carry out many small plans, each a series of ordinary runs, without ever passing one budget.

A run cannot spend more than its own budget. So the purse counts a busy run at its whole budget and any other
at its cost, and submits a run, or raises a budget, only if the sum stays within its own.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeVar

from uptier.errors import RefusedError
from uptier.intake import Intake
from uptier.link import Link
from uptier.store import controls, orders
from uptier.store.database import Database
from uptier.store.orders import RunState
from uptier_schemas.decisions import Purpose, new_id
from uptier_schemas.orders import Order

T = TypeVar("T")
Plan = Generator[Order, RunState, T]
"""Yields an order, and goes on once its run has stopped. A key that has a run already costs nothing."""

INTERRUPTED = "Interrupted. Run the same command again to go on: nothing is paid for twice."
_DAY_IS_SPENT = (
    "The daily budget is spent. Run the same command again tomorrow, or after `uptier budget USD`."
)
_PLANS_AT_ONCE = 32
_POLL_SECONDS = (0.01, 0.5)
# To try these again would be to ask until the agent gets lucky. Any other failure is a fault of the setup.
_AGENTS_OWN_FAILURES = ("refusal", "empty_reply", "context_overflow", "refused")


@dataclass(slots=True)
class _Account:
    before_usd: Decimal
    """What earlier commands had spent on this run."""
    held_usd: Decimal = Decimal(0)


class Purse:
    def __init__(self, link: Link, intake: Intake, tenant: str, budget_usd: Decimal) -> None:
        self.intake = intake
        self.budget_usd = budget_usd
        self.spent_usd = Decimal(0)
        """Runs that are under way count at the most that they can cost."""
        self._link = link
        self._tenant = tenant
        self._accounts: dict[str, _Account] = {}
        self._costs_usd: dict[tuple[Purpose, str], Decimal] = {}
        self._faults: list[str] = []
        self._has_worked = False

    @property
    def database(self) -> Database:
        return self._link.database

    def cost_of(self, purpose: Purpose) -> Decimal:
        """What the runs that plans have used came to, whichever command paid for them."""
        return sum((usd for (each, _), usd in self._costs_usd.items() if each == purpose), Decimal(0))

    def carry_out(self, plans: Iterable[Plan[None]], on_progress: Callable[[], None]) -> str | None:
        """Earlier plans have first call on the money. Returns why some are left undone, if any are."""
        try:
            return self._carry_out(iter(plans), on_progress)
        except KeyboardInterrupt:
            return INTERRUPTED

    def _carry_out(self, plans: Iterator[Plan[None]], on_progress: Callable[[], None]) -> str | None:
        active: dict[Plan[None], Order] = {}
        stopped, idle_since, has_found_more = None, time.monotonic(), True
        while True:
            while len(active) < _PLANS_AT_ONCE and (plan := next(plans, None)):
                if order := next(plan, None):
                    active[plan] = order
            if not active:
                return stopped
            runs = self._look_up(active.values())
            busy = {key for key, run in runs.items() if run.is_busy}
            if self._deliver(active, runs):
                idle_since, has_found_more = time.monotonic(), True
                on_progress()
                continue
            if any(run.waits_for_the_day for run in runs.values()):
                return _DAY_IS_SPENT
            unfunded = {each.key: each for each in active.values() if each.key not in busy}
            obstacle = stopped or self._breakdown() or self._fund(unfunded.values(), runs)
            if obstacle and not busy:
                if stopped and not has_found_more:
                    return stopped
                # Later plans may have been paid for by an earlier command, so they are still looked at.
                stopped, has_found_more, active = obstacle, False, {}
            else:
                self._link.require("any-workers")
                shortest, longest = _POLL_SECONDS
                time.sleep(min(max((time.monotonic() - idle_since) / 10, shortest), longest))

    def _look_up(self, wanted: Iterable[Order]) -> dict[str, RunState]:
        runs = self.database.run(orders.states, self._tenant, {each.key for each in wanted})
        for key, run in runs.items():
            if key in self._accounts and not run.is_busy:
                self._hold(self._accounts[key], run.cost_usd)
        return runs

    def _hold(self, account: _Account, run_usd: Decimal) -> None:
        self.spent_usd += run_usd - account.before_usd - account.held_usd
        account.held_usd = run_usd - account.before_usd

    def _deliver(self, active: dict[Plan[None], Order], runs: dict[str, RunState]) -> bool:
        """Hand each run that is over to its plan. Returns whether there was any."""
        over = [
            (plan, run)
            for plan, order in active.items()
            if (run := runs.get(order.key)) and not run.is_busy and not self._can_go_on(order, run)
        ]
        for plan, run in over:
            self._costs_usd[active[plan].purpose, run.id] = run.cost_usd
            self._has_worked |= not _is_fault(run)
            if not self._has_worked:
                self._faults.append(run.error or "")
            try:
                active[plan] = plan.send(run)
            except StopIteration:
                del active[plan]
        return bool(over)

    def _can_go_on(self, order: Order, run: RunState) -> bool:
        if run.wants_money:
            return run.budget_usd < order.ceiling_usd
        return _is_fault(run) and order.key not in self._accounts  # so once for each command

    def _breakdown(self) -> str | None:
        if self._has_worked or len(self._faults) < _PLANS_AT_ONCE:
            return None
        return f"Every run so far has failed: {self._faults[-1]} Mend that, and run the same command again."

    def _fund(self, wanted: Iterable[Order], runs: dict[str, RunState]) -> str | None:
        """Set going as many as the money allows, in order. If that is none, returns why."""
        funded, shortage = [], None
        for order in wanted:
            run = runs.get(order.key)
            cost_usd, budget_usd = run.cost_usd if run else Decimal(0), _next_budget(order, run)
            if self.spent_usd + budget_usd - cost_usd > self.budget_usd:
                shortage = (
                    f"${self.spent_usd:.4f} of the ${self.budget_usd} budget is spent, and the next run "
                    f"needs ${budget_usd - cost_usd:.4f} set aside. Run the same command again, with a "
                    "--budget for the rest: nothing is paid for twice."
                )
                break
            self._hold(self._accounts.setdefault(order.key, _Account(cost_usd)), budget_usd)
            funded.append(order.model_copy(update={"budget_usd": budget_usd}))
        if not funded:
            return shortage
        self._start(funded, runs)
        return None

    def _start(self, funded: list[Order], runs: dict[str, RunState]) -> None:
        self._link.require("own-workers")
        database, resumed = self.database, []
        if new := [order for order in funded if order.key not in runs]:
            database.run(self.intake.store, new, [new_id("run") for _ in new])
        for order in funded:
            if run := runs.get(order.key):
                with suppress(RefusedError):  # another command, or a person, got there first
                    resumed += database.run(
                        controls.retry, self._tenant, run.id, order.budget_usd, lambda snapshot: snapshot
                    )
        self._link.dispatch(resumed)


def _is_fault(run: RunState) -> bool:
    return run.status == "failed" and run.error_code not in _AGENTS_OWN_FAILURES


def _next_budget(order: Order, run: RunState | None) -> Decimal:
    if run is None:
        return min(order.instalment_usd, order.ceiling_usd)
    so_far_usd = run.budget_usd if run.wants_money else run.cost_usd
    return max(min(so_far_usd + order.instalment_usd, order.ceiling_usd), run.cost_usd)
