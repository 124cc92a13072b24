"""What was spent, and on what."""

from datetime import date

from pydantic import Field

from uptier_schemas.base import Contract, Money, TimeZone
from uptier_schemas.messages import Usage

MAX_DAYS = 3660


class DayBudget(Contract):
    budget_usd: Money
    cost_usd: Money
    """Since midnight, with calls under way at the most that they can cost."""
    time_zone: str


class CostLine(Usage):
    tier: str
    model: str
    calls: int
    cost_usd: Money
    estimated_usd: Money
    """The part of `cost_usd` that is an upper bound."""
    input_usd: Money
    """This and the next three are the other parts of `cost_usd`."""
    cache_read_usd: Money
    cache_write_usd: Money
    output_usd: Money
    baseline_usd: Money


class Costs(Contract):
    cost_usd: Money
    baseline_usd: Money
    """An estimate for the same work on the top tier throughout, with caching."""
    saving_usd: Money
    by_model: list[CostLine]


class RunCounts(Contract):
    """A run and all of its decisions count on the day when it was submitted. Errands do not count."""

    runs: int
    elevated_runs: int
    """Those with at least one elevation."""
    decisions: int
    """Of `route` steps."""
    elevations: int
    """Decisions for a tier above that of the agent's last call, or before its first, above the cheapest."""
    failed_open: int
    """Decisions that were made without the router's prediction, as it had failed or was late."""

    @property
    def elevation_rate(self) -> float | None:
        """The share of runs in which an agent was moved up to a higher tier. None if there were no runs."""
        return self.elevated_runs / self.runs if self.runs else None


class Day(RunCounts):
    day: date
    cost_usd: Money
    """Of the calls that began on this day."""
    baseline_usd: Money
    by_tier: dict[str, Money]


class Spending(RunCounts):
    """A period that ends with today."""

    time_zone: str
    days: list[Day]
    """Every one, the oldest first."""
    costs: Costs


class Totals(RunCounts):
    tenant: str
    costs: Costs


class Calendar(Contract):
    """Which days to report on."""

    days: int = Field(ge=1, le=MAX_DAYS)
    time_zone: TimeZone
