"""When a thread starts a new segment, and which tier writes its summary."""

from dataclasses import dataclass

from uptier.loop import endings
from uptier.loop.situation import Situation
from uptier.memory import shortterm
from uptier.memory.shortterm import Cut
from uptier.providers.base import Prompt
from uptier.routing.policy import DOES_NOT_FIT
from uptier.transcript import BYTES_PER_TOKEN
from uptier_schemas.decisions import Continue, Fail, Report, StepInput
from uptier_schemas.messages import Reply
from uptier_schemas.orders import ERRANDS
from uptier_schemas.snapshot import Tier

_FULL = 0.8


@dataclass(frozen=True, slots=True)
class Summarise:
    cut: Cut
    tier: int
    then: StepInput
    """The call that is to follow."""


def or_give_up(situation: Situation, overflow: str | None) -> Continue | Fail | Report:
    """For a thread that fits no tier, by our count or as a provider has said."""
    if _cut(situation, must=True) is None:
        return endings.out_of_context(situation, overflow)
    tier = situation.standing.permitted()[-1]
    return Continue("decide", StepInput(tier=tier, reason=DOES_NOT_FIT, overflow=overflow))


def compact(situation: Situation, then: StepInput, must: bool) -> Summarise | Continue | None:
    """None while the thread should stay as it is.

    A new segment loses the cache. So it comes late and frees much, but sooner if the cache is lost anyway.
    """
    tokens, is_cold = situation.prompt_tokens, not situation.outlook(then.tier).warm_tokens
    if not must and (situation.cap_reached or tokens <= _limit_tokens(situation) // (2 if is_cold else 1)):
        return None
    cut = _cut(situation, must)
    if cut is None or (not must and 3 * cut.freed_tokens < tokens):
        return None
    tier = _summariser(situation, then.tier)
    return truncate(situation, cut, then) if tier is None else Summarise(cut, tier, then)


def _cut(situation: Situation, must: bool) -> Cut | None:
    if situation.claim.purpose in ERRANDS:
        return None
    transcript, limit_tokens = situation.transcript, _limit_tokens(situation)
    keeps_recent = situation.snapshot.short_term.strategy != "summary"
    if not must:
        return shortterm.find_cut(transcript, limit_tokens, keeps_recent)
    limit_tokens = min(limit_tokens, situation.prompt_tokens)
    return shortterm.find_cut(transcript, limit_tokens, keeps_recent) or shortterm.find_cut(
        transcript, limit_tokens, keeps_recent=False
    )


def _limit_tokens(situation: Situation) -> int:
    """Below the budget, a thread that outgrows one tier moves to a larger one instead."""
    budget, tiers = situation.snapshot.short_term.max_tokens, situation.snapshot.tiers
    rooms = (_room_tokens(tiers[rank]) for rank in situation.standing.permitted())
    return min(budget, max(int(_FULL * room) if room else budget for room in rooms))


def _room_tokens(tier: Tier) -> int | None:
    return tier.context_tokens and tier.context_tokens - tier.max_output_tokens


def _summariser(situation: Situation, own: int) -> int | None:
    """The cheapest tier that the agent could have begun on, that holds it all and can write a summary."""
    claim, tiers = situation.claim, situation.snapshot.tiers
    if situation.snapshot.short_term.strategy == "truncate" or situation.cap_reached:
        return None
    lower = (
        range(situation.agent.min_tier, own) if claim.pin is None and not claim.input.summarise_here else ()
    )
    able = [rank for rank in lower if tiers[rank].holds(2 * situation.prompt_tokens)]
    permitted = (rank for rank in (*able, own) if tiers[rank].local or not claim.local_only)
    return next((rank for rank in permitted if not tiers[rank].constrained), None)


def prompt_for(situation: Situation, summarise: Summarise) -> Prompt:
    room_tokens = _room_tokens(situation.snapshot.tiers[summarise.tier]) or 2 * situation.prompt_tokens
    if situation.claim.input.overflow:  # the server has just refused a prompt of this size
        room_tokens = min(room_tokens, situation.prompt_tokens)
    thread = shortterm.to_summarise(situation.transcript, summarise.cut, room_tokens)
    tokens = thread.bytes_from(0) // BYTES_PER_TOKEN
    return Prompt(shortterm.SUMMARISER, thread, "summary", tokens=tokens, ttl_seconds=0)


def on_summary(situation: Situation, summarise: Summarise, reply: Reply | None) -> Continue:
    """Without a summary from a cheaper tier, the thread's own is asked. Without one from that, it is cut."""
    if reply and reply.message.text and reply.stop != "refusal":
        return Continue("decide", summarise.then, shortterm.summary_note(summarise.cut, reply.message.text))
    if summarise.tier != summarise.then.tier:
        again = {"summarise_here": True, "rejected": None}  # this step keeps a rejected draft on record
        return Continue("decide", situation.claim.input.model_copy(update=again))
    return truncate(situation, summarise.cut, summarise.then)


def truncate(situation: Situation, cut: Cut, then: StepInput) -> Continue:
    return Continue("decide", then, shortterm.truncation_note(situation.transcript, cut))
