"""The `route` step: choose the tier of the next call, or accept or reject a draft."""

from dataclasses import replace

from uptier.loop import endings, replies
from uptier.loop.situation import Situation
from uptier.routing import evidence
from uptier.routing.evidence import Demand
from uptier.routing.policy import DOES_NOT_FIT, Choice
from uptier_schemas.decisions import Continue, Outcome, StepInput
from uptier_schemas.messages import AssistantMessage, Reply


def route(situation: Situation) -> Outcome:
    claim = situation.claim
    given = claim.input
    if given.draft:
        return _judge(situation, given.draft, given.tier)
    demands = [
        evidence.from_results(situation.transcript, claim.affinity.tier) if claim.affinity else None,
        Demand(given.tier + 1, DOES_NOT_FIT) if given.overflow else None,
    ]
    choice = situation.standing.choose(demands, situation.prompt_tokens)
    if choice is None or (given.overflow and choice.tier <= given.tier):
        return endings.out_of_context(situation, given.overflow)
    return _ask(choice)


def _judge(situation: Situation, draft: Reply, tier: int) -> Outcome:
    demand = evidence.from_draft(situation.snapshot, situation.agent, situation.transcript, draft, tier)
    choice = situation.standing.choose([demand], situation.prompt_tokens) if demand else None
    if choice and choice.tier > tier:
        return _ask(choice, rejected=draft.message)
    accepted = replies.act_on(situation, draft, tier)
    return replace(accepted, wanted_higher=True) if choice and choice.wanted_higher else accepted


def _ask(choice: Choice, rejected: AssistantMessage | None = None) -> Continue:
    given = StepInput(tier=choice.tier, reason=choice.reason, rejected=rejected)
    return Continue("decide", given, wanted_higher=choice.wanted_higher)
