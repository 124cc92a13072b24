"""The ways in which an agent's turn ends: with an answer, at a cap, or by giving up."""

from uptier.loop.situation import Situation
from uptier_schemas.base import storable
from uptier_schemas.decisions import Cap, Deliver, Fail, Finish, Report
from uptier_schemas.messages import AssistantMessage, Problem, Text, ToolResult
from uptier_schemas.snapshot import DELEGATE

GIVE_ANSWER = "Give the user the final answer."
_RECENT_RESULTS = 5
_EXCERPT_CHARS = 4000
_CUT_OFF = "\n[This report was cut off at its length limit.]"


def say(text: str) -> AssistantMessage:
    return AssistantMessage(parts=(Text(text=text),))


def cap_notice(cap: Cap) -> str:
    return f"The run has reached its cap on {cap.replace('_', ' ')}."


def answer(situation: Situation, message: AssistantMessage, cut_short: Cap | None = None) -> Finish | Report:
    if situation.claim.parent is None:
        return Finish(message, cut_short)
    return report(situation, message, message.text + (_CUT_OFF if cut_short else ""), None)


def pass_on(situation: Situation, text: str) -> Finish | Report:
    """A specialist's report is the answer."""
    cut_short: Cap | None = "output_tokens" if text.endswith(_CUT_OFF) else None
    return answer(situation, say(text.removesuffix(_CUT_OFF)), cut_short)


def stop_at_cap(situation: Situation, cap: Cap) -> Finish | Report:
    """End with what the agent has gathered, when no model call can put it into words."""
    rounds = situation.transcript.rounds
    pairs = (pair for each in rounds for pair in each.pairs)
    results = [result.text for call, result in pairs if result.problem is None or call.name == DELEGATE]
    said = [each.reply.text for each in rounds if each.reply.text]
    gathered = [text[:_EXCERPT_CHARS] for text in (*said[-1:], *results[-_RECENT_RESULTS:])]
    text = "\n\n".join(
        [cap_notice(cap) + (" So far:" if gathered else " There is no answer yet."), *gathered]
    )
    if situation.claim.parent is None:
        return Finish(say(text), cap)
    return report(situation, say(text), text, "stopped")


def give_up(situation: Situation, code: str, why: str, *, wanted_higher: bool = False) -> Fail | Report:
    """A supervisor is told, and may find another way. Without one, the run fails."""
    if situation.claim.parent is None or situation.snapshot.order:
        return Fail(code, why, wanted_higher)
    return report(situation, say(why), why, "failed", wanted_higher)


def out_of_context(situation: Situation, said: str | None) -> Fail | Report:
    barred = situation.claim.local_only and not situation.snapshot.tiers[-1].local
    why = (
        f"The {situation.claim.agent}'s thread, of about {situation.prompt_tokens:,} tokens, fits no tier "
        f"that it may use. {said + ' ' if said else ''}"
        "Start a new session, split the task, or add a tier with a larger context."
    )
    return give_up(situation, "context_overflow", why, wanted_higher=barred)


def report(
    situation: Situation,
    message: AssistantMessage,
    text: str,
    problem: Problem | None,
    wanted_higher: bool = False,
) -> Report:
    parent = situation.claim.parent
    assert parent
    result = ToolResult(call_id=parent.call_id, text=storable(text), problem=problem)
    return Report(
        message, Deliver(result, situation.standing_of(situation.snapshot.lead).next_step), wanted_higher
    )
