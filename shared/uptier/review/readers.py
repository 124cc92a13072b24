"""The snapshot of a review's runs: a lead that calls no model, and a reader for each look."""

from collections.abc import Iterable

from uptier.errors import RefusedError
from uptier.ladder import build_ladder
from uptier.review import prompts
from uptier.review.rungs import Layout, Rung
from uptier.routing.policy import Standing
from uptier.teams import minimum_rank, rank_of
from uptier_schemas.base import digest
from uptier_schemas.config import Config
from uptier_schemas.reviews import Question
from uptier_schemas.snapshot import Agent, Rates, Snapshot, Tier

LEAD = "review"
READERS = ("reader", "second reader")
"""Each has its own lock, so a second look does not take the other questions up with it."""


def standing_for(config: Config, tier: str | None, local_only: bool, economy: bool) -> Standing:
    tiers = build_ladder(config)
    pin = rank_of(tiers, tier) if tier else None
    lowest = minimum_rank(tiers, config.review.min_tier, "[review]") if pin is None else 0
    snapshot = Snapshot(
        team=LEAD,
        tiers=tuple(map(_batched, tiers)) if economy else tiers,
        agents={
            name: Agent(name=name, prompt=prompts.INSTRUCTIONS * (name != LEAD), tools={}, min_tier=lowest)
            for name in (LEAD, *READERS)
        },
        lead=LEAD,
        lock_scope="agent",
        page_chars=0,
        questions_per_call=config.review.questions_per_call,
    )
    standing = Standing(snapshot, LEAD, {}, pin, local_only)
    if economy and not any(snapshot.tiers[rank].batched for rank in ranks(standing)):
        raise RefusedError('Economy needs a tier with provider = "anthropic": no other has Message Batches.')
    return standing


def mended(snapshot: Snapshot, ladder: Iterable[Tier]) -> Snapshot:
    """For retrying a failed run: take up a corrected address or key. Another model makes another review."""
    current = {(tier.name, tier.model): tier for tier in ladder}

    def mend(tier: Tier) -> Tier:
        corrected = current.get((tier.name, tier.model))
        return tier if corrected is None else _batched(corrected) if tier.batched else corrected

    return snapshot.model_copy(update={"tiers": tuple(map(mend, snapshot.tiers))})


def ranks(standing: Standing) -> list[int]:
    """The tier of the first look, and of the second if there is one above it."""
    permitted = standing.permitted()
    return [rank for rank in permitted if rank >= standing.floor][: len(READERS)] or permitted[-1:]


def rungs(standing: Standing, questions: list[Question]) -> list[Rung]:
    tiers, most = standing.snapshot.tiers, standing.snapshot.questions_per_call
    return [Rung(rank, tiers[rank], Layout(tiers[rank], questions, most)) for rank in ranks(standing)]


def identity(standing: Standing) -> str:
    """Cells are shared between reviews that have the same models and instructions."""
    return digest(prompts.INSTRUCTIONS, [standing.snapshot.tiers[rank].model for rank in ranks(standing)])


def key_of(question: Question) -> str:
    return digest(question.wording, question.type, question.choices)[:16]


def _batched(tier: Tier) -> Tier:
    if tier.provider != "anthropic" or tier.local:
        return tier
    halved = (
        Rates(**{name: price if name == "above_tokens" else price / 2 for name, price in rates})
        for rates in tier.rates
    )
    return tier.model_copy(update={"batched": True, "rates": tuple(halved)})
