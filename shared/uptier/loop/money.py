"""What a step does when a budget has no room for its call."""

from decimal import Decimal

from uptier.store.budgets import Shortage
from uptier_schemas.decisions import Claim, Retry, Wait

_LONGEST_RETRY_SECONDS = 60


def out_of_money(claim: Claim, shortage: Shortage, greatest_usd: Decimal) -> Retry | Wait:
    scope, budget_usd, spent_usd = shortage
    if spent_usd + greatest_usd <= budget_usd:
        # Calls under way are settled within seconds, unless they are in a batch: so the pause grows slowly.
        after_seconds = 0 if scope == "run" else min(claim.excused / 10, _LONGEST_RETRY_SECONDS)
        return Retry(after_seconds, "The rest of the budget is reserved for calls under way.", excused=True)
    whose = {"run": "", "review": f" of review {claim.review_id}", "day": " for today"}[scope]
    return Wait(
        "daily_budget" if scope == "day" else "budget",
        f"The next call could cost ${greatest_usd:.4f}, "
        f"and ${spent_usd:.4f} of the ${budget_usd} budget{whose} is spent.",
    )
