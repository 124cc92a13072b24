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
from uptier_schemas.orders import ERRANDS
from uptier_schemas.snapshot import Tier


def of_reply(
    situation: Situation, rank: int, prompt: Prompt, at_most: Settlement, usage: Usage | None, seconds: float
) -> Settlement:
    tier = situation.snapshot.tiers[rank]
    ttl_seconds = prompt.ttl_seconds
    counted, messages = usage or Usage(), len(prompt.transcript.messages)
    affinity = Affinity(
        rank,
        tier.model,
        counted.prompt_tokens,
        messages,
        counted.output_tokens,
        ttl_seconds,
        situation.long_waits,
    )
    return replace(
        of_usage(tier, at_most, usage),
        affinity=affinity,
        cached_seconds=ttl_seconds - seconds,
        baseline_usd=_baseline_usd(situation, rank, usage) if usage else None,
    )


def at_deployment(deployment: Tier, settlement: Settlement, usage: Usage | None) -> Settlement:
    """At the price of the deployment that has answered, where the thread is now warm."""
    billed = of_usage(deployment, settlement, usage)
    affinity = settlement.affinity and settlement.affinity._replace(gate=deployment.gate)
    return replace(settlement, cost_usd=billed.cost_usd, bill=billed.bill, affinity=affinity)


def of_usage(tier: Tier, at_most: Settlement, usage: Usage | None) -> Settlement:
    if usage is None:
        return at_most
    bill = tier.bill(usage)
    return Settlement(at_most.call_id, usage, sum(bill, Decimal(0)), bill=bill)


def of_error(tier: Tier, at_most: Settlement, error: ModelError) -> Settlement:
    usage, said = error.usage or Usage(), storable(str(error))
    if not error.maybe_billed:
        return replace(of_usage(tier, at_most, usage), error=said)
    longest = usage.model_copy(update={"output_tokens": tier.max_output_tokens})
    cost_usd = tier.cost_usd(longest) if error.usage else at_most.cost_usd
    return Settlement(at_most.call_id, usage, cost_usd, estimated=True, error=said)


def _baseline_usd(situation: Situation, rank: int, usage: Usage) -> Decimal | None:
    claim, tiers = situation.claim, situation.snapshot.tiers
    lowest = min(rank, claim.affinity.tier) if claim.affinity else rank
    if lowest == len(tiers) - 1 or claim.purpose in ERRANDS:
        return None
    last = claim.affinity
    if last and all(each.role != "assistant" for each in situation.transcript.messages[last.messages :]):
        # The last reply was rejected. Its call has counted as the one that the top tier needs, so only the
        # length of the reply is put right.
        return tiers[-1].cost_usd(Usage(output_tokens=usage.output_tokens - last.output_tokens))
    shared_tokens = situation.agent.prefix_bytes // BYTES_PER_TOKEN
    return pricing.baseline_usd(tiers[-1], usage, situation.warm_tokens, shared_tokens)
