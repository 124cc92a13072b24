"""What an attempt at a model call came to, for the ledger and for its thread's affinity."""

from dataclasses import replace
from decimal import Decimal

from uptier.errors import ModelError
from uptier.loop.situation import Situation
from uptier.providers.base import Prompt
from uptier.routing import pricing
from uptier.transcript import BYTES_PER_TOKEN
from uptier_schemas.base import storable
from uptier_schemas.decisions import Affinity, Settlement
from uptier_schemas.messages import Usage
from uptier_schemas.snapshot import Tier


def of_reply(
    situation: Situation, rank: int, prompt: Prompt, at_most: Settlement, usage: Usage | None, seconds: float
) -> Settlement:
    tier = situation.snapshot.tiers[rank]
    ttl_seconds = pricing.ONE_HOUR if prompt.cached_for_an_hour else pricing.FIVE_MINUTES
    tokens, messages = usage.prompt_tokens if usage else 0, len(prompt.transcript.messages)
    affinity = Affinity(rank, tier.model, tokens, messages, ttl_seconds, situation.long_waits)
    if usage is None:
        return replace(at_most, affinity=affinity, cached_seconds=ttl_seconds - seconds)
    bill = tier.bill(usage)
    return Settlement(
        at_most.call_id,
        usage,
        sum(bill, Decimal(0)),
        affinity=affinity,
        cached_seconds=ttl_seconds - seconds,
        bill=bill,
        baseline_usd=_baseline_usd(situation, rank, usage),
    )


def of_error(tier: Tier, at_most: Settlement, error: ModelError) -> Settlement:
    usage, said = error.usage or Usage(), storable(str(error))
    if not error.maybe_billed:
        return Settlement(at_most.call_id, usage, tier.cost_usd(usage), error=said, bill=tier.bill(usage))
    longest = usage.model_copy(update={"output_tokens": tier.max_output_tokens})
    cost_usd = tier.cost_usd(longest) if error.usage else at_most.cost_usd
    return Settlement(at_most.call_id, usage, cost_usd, estimated=True, error=said)


def _baseline_usd(situation: Situation, rank: int, usage: Usage) -> Decimal | None:
    claim, tiers = situation.claim, situation.snapshot.tiers
    lowest = min(rank, claim.affinity.tier) if claim.affinity else rank
    if lowest == len(tiers) - 1 or claim.purpose in ("label", "judge"):
        return None
    if (
        claim.input.rejected
    ):  # the top tier would have needed one call here, and the draft has counted as that
        return Decimal(0)
    shared_tokens = situation.agent.prefix_bytes // BYTES_PER_TOKEN
    return pricing.baseline_usd(tiers[-1], usage, situation.warm_tokens, shared_tokens)
