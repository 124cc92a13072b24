"""The `route` step: choose the tier of the next call, or accept or reject a draft."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from uptier.errors import RouterError
from uptier.loop import compaction, replies
from uptier.loop.situation import Situation
from uptier.routing import advice, evidence
from uptier.routing.evidence import Demand
from uptier.routing.features import view_of
from uptier.routing.policy import DOES_NOT_FIT, Choice
from uptier.store.commits import Work
from uptier_schemas.decisions import Continue, Outcome, StepInput
from uptier_schemas.messages import AssistantMessage, Reply
from uptier_schemas.routing import Decision, Prediction, Verdict
from uptier_schemas.samples import View

Predict = Callable[[str, View], Prediction | None]


class _Opinion(NamedTuple):
    """What came of asking one bundle."""

    bundle: str | None = None
    prediction: Prediction | None = None
    failure: str | None = None


def no_router(bundle: str, view: View) -> None:
    """For a worker that does not serve the route queue. It gets only the steps that are overdue there."""
    raise RouterError("no router worker took the step in time")


def route(situation: Situation, predict: Predict) -> Work:
    given = situation.claim.input
    live, shadow = _consult(situation, predict)
    choice = _choose(situation, live)
    if choice is None or (given.overflow and choice.tier <= given.tier):
        return Work(compaction.or_give_up(situation, given.overflow))
    shadow_choice = _choose(situation, shadow) if shadow.bundle else None
    tiers, affinity = situation.snapshot.tiers, situation.claim.affinity
    decision = Decision(
        **dict(_verdict(situation, live, choice)),
        about="answer" if given.draft else "call",
        previous_tier=tiers[affinity.tier].name if affinity else None,
        switch_usd=situation.outlook(affinity.tier).switch_usd(tiers[-1]) if affinity else None,
        shadow=_verdict(situation, shadow, shadow_choice) if shadow_choice else None,
    )
    return Work(_act(situation, choice), decision=decision)


def _consult(situation: Situation, predict: Predict) -> tuple[_Opinion, _Opinion]:
    """The live bundle and the shadow."""
    claim, snapshot = situation.claim, situation.snapshot
    live, shadow = claim.bundles
    bundles = {"live": (live, shadow), "shadow": (None, shadow or live), "off": (None, None)}[
        snapshot.router_mode
    ]
    draft = claim.input.draft
    if not any(bundles) or (draft and not _may_be_doubted(situation, draft)):
        return _Opinion(), _Opinion()
    supervisor_tier = (
        situation.standing_of(snapshot.lead).floor if claim.parent and not snapshot.order else None
    )
    view = view_of(situation.agent, situation.transcript, draft.message if draft else None, supervisor_tier)

    def ask(bundle: str | None) -> _Opinion:
        try:
            return _Opinion(bundle, predict(bundle, view)) if bundle else _Opinion()
        except RouterError as error:
            return _Opinion(bundle, failure=str(error))

    return ask(bundles[0]), ask(bundles[1])


def _may_be_doubted(situation: Situation, draft: Reply) -> bool:
    """Only an answer, and only while the run could still get a better one."""
    is_answer = bool(draft.message.text) and not draft.message.calls and draft.stop != "refusal"
    return is_answer and not situation.cap_reached


def _choose(situation: Situation, opinion: _Opinion) -> Choice | None:
    claim, standing, tiers = situation.claim, situation.standing, situation.snapshot.tiers
    given, prediction = claim.input, opinion.prediction
    if given.draft:
        demands = [
            evidence.from_draft(
                situation.snapshot, situation.agent, situation.transcript, given.draft, given.tier
            ),
            advice.on_answer(prediction, tiers) if prediction else None,
        ]
        choice = standing.choose(demands, situation.prompt_tokens) if any(demands) else None
        if choice and choice.tier > given.tier:
            return choice
        return Choice(given.tier, "accepted", wanted_higher=bool(choice and choice.wanted_higher))
    highest = standing.permitted()[-1]
    current = min(standing.floor, highest)
    demands = [
        evidence.from_results(situation.transcript, claim.affinity.tier) if claim.affinity else None,
        Demand(given.tier + 1, DOES_NOT_FIT) if given.overflow else None,
        advice.before_call(prediction, situation.outlook(current), tiers, current, highest)
        if prediction
        else None,
        Demand(highest, advice.ROUTER_DOWN) if opinion.failure and not claim.affinity else None,
    ]
    return standing.choose(demands, situation.prompt_tokens)


def _act(situation: Situation, choice: Choice) -> Outcome:
    given = situation.claim.input
    if given.draft is None:
        return _ask(choice)
    if choice.tier > given.tier:
        return _ask(choice, rejected=given.draft.message)
    accepted = replies.act_on(situation, given.draft, given.tier)
    return replace(accepted, wanted_higher=True) if choice.wanted_higher else accepted


def _ask(choice: Choice, rejected: AssistantMessage | None = None) -> Continue:
    given = StepInput(tier=choice.tier, reason=choice.reason, rejected=rejected)
    return Continue("decide", given, wanted_higher=choice.wanted_higher)


def _verdict(situation: Situation, opinion: _Opinion, choice: Choice) -> Verdict:
    prediction = opinion.prediction
    return Verdict(
        tier=situation.snapshot.tiers[choice.tier].name,
        reason=choice.reason,
        bundle=opinion.bundle,
        probability=prediction.probability if prediction else None,
        threshold=prediction.threshold if prediction else None,
        failed_open=opinion.failure,
    )
