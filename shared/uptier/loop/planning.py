"""The first half of `decide`: whether to call a model at all, and which."""

from dataclasses import dataclass

from uptier.loop import compaction, endings, replies
from uptier.loop.compaction import Summarise
from uptier.loop.situation import Situation
from uptier.routing.evidence import Demand
from uptier.routing.policy import DOES_NOT_FIT
from uptier_schemas.decisions import Cap, Continue, Outcome, StepInput
from uptier_schemas.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from uptier_schemas.snapshot import DELEGATE

_HOPELESS_ROUNDS = 4
_EARLIER_TURNS = 5


@dataclass(frozen=True, slots=True)
class Ask:
    tier: int
    reason: str
    answer_only: bool
    cap: Cap | None
    """Set for the closing call of a run that has reached this cap."""


def plan(situation: Situation) -> Ask | Summarise | Outcome:
    claim, standing = situation.claim, situation.standing
    given = claim.input
    if standing.calls_no_model:
        return _next_in_order(situation)

    cap = given.cap or situation.cap_reached
    if cap and (claim.parent or claim.model_calls >= claim.max_model_calls):
        return endings.stop_at_cap(situation, cap)
    if cap and isinstance(situation.transcript.window[-1], ToolResult):
        note = f"{endings.cap_notice(cap)} Give your best answer now, and say what is missing."
        closing = StepInput(tier=given.tier, reason=given.reason, cap=cap)
        return Continue("decide", closing, UserMessage(text=note, note=True))

    choice = standing.choose([Demand(given.tier, given.reason or "")], situation.prompt_tokens)
    tier = choice.tier if choice else standing.permitted()[-1]
    reason = (
        given.reason if given.reason and tier == given.tier else choice.reason if choice else DOES_NOT_FIT
    )
    then = StepInput(tier=tier, reason=reason, answer_only=given.answer_only, cap=given.cap)
    if compacted := compaction.compact(situation, then, must=choice is None or bool(given.overflow)):
        return compacted
    if choice is None:
        return endings.stop_at_cap(situation, cap) if cap else endings.out_of_context(situation, None)
    if situation.snapshot.tiers[choice.tier].constrained and (report := _last_report(situation)):
        return endings.pass_on(situation, report)  # so small a model would only garble it
    answer_only = bool(cap) or given.answer_only or _is_hopeless(situation, choice.tier)
    return Ask(choice.tier, reason, answer_only, cap)


def _last_report(situation: Situation) -> str | None:
    last = situation.transcript.window[-1]
    return (
        last.text
        if situation.agent.specialists and isinstance(last, ToolResult) and not last.problem
        else None
    )


def _is_hopeless(situation: Situation, tier: int) -> bool:
    """Round after round has gone wrong and no higher tier takes over: time to say how far it got."""
    rounds, affinity = situation.transcript.rounds[-_HOPELESS_ROUNDS:], situation.claim.affinity
    if len(rounds) < _HOPELESS_ROUNDS or affinity is None or affinity.tier < tier:
        return False
    # A capable model may rightly keep trying a tool that fails. A small one goes round in circles.
    problems = ("invalid", "failed") if situation.snapshot.tiers[tier].constrained else ("invalid",)
    return all(result.problem in problems for each in rounds for result in each.results)


def _next_in_order(situation: Situation) -> Outcome:
    """Stand in for the supervisor of a team with a fixed order."""
    order, transcript = situation.snapshot.order, situation.transcript
    reports = [each.results[0] for each in transcript.rounds]
    if len(reports) == len(order) and reports[-1].problem is None:
        return endings.pass_on(situation, reports[-1].text)
    if reports and reports[-1].problem:
        return endings.stop_at_cap(situation, situation.cap_reached or "model_calls")
    brief = [
        *_earlier_turns(transcript.messages),
        *(f"The {agent} reported:\n{report.text}" for agent, report in zip(order, reports, strict=False)),
        endings.GIVE_ANSWER if len(reports) == len(order) - 1 else "Do your part of the request.",
    ]
    arguments = {"agent": order[len(reports)], "brief": "\n\n".join(brief)}
    call = ToolCall(id=f"call_{len(transcript.messages)}", name=DELEGATE, arguments=arguments)
    return replies.fan_out(situation, AssistantMessage(parts=(call,)), 0)


def _earlier_turns(messages: list[Message]) -> list[str]:
    requests = [each.text for each in messages if isinstance(each, UserMessage) and not each.note]
    answers = [each.text for each in messages if isinstance(each, AssistantMessage) and not each.calls]
    turns = [
        f"Earlier, the user asked:\n{asked}\nThe answer was:\n{told}"
        for asked, told in zip(requests, answers, strict=False)
    ]
    return turns[-_EARLIER_TURNS:]
