"""What was spent, and on what."""

from uptier_schemas.base import Contract, Money
from uptier_schemas.messages import Usage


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
