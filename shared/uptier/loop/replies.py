"""The second half of `decide`: what a model's reply leads to."""

from uptier.errors import unknown
from uptier.loop import endings
from uptier.loop.situation import Situation
from uptier.memory.notes import note_of
from uptier.routing import evidence
from uptier_schemas.base import storable
from uptier_schemas.decisions import Cap, Continue, Delegation, Fail, FanOut, Finish, Report, StepInput
from uptier_schemas.messages import AssistantMessage, Problem, Reply, ToolCall, ToolResult, UserMessage
from uptier_schemas.orders import ERRANDS
from uptier_schemas.snapshot import DELEGATE

_NUDGE = UserMessage(text="Your reply was empty. Go on with the task, or give your answer.", note=True)

Action = Continue | FanOut | Report | Finish | Fail


def on_reply(situation: Situation, reply: Reply, tier: int, answer_only: bool, cap: Cap | None) -> Action:
    if situation.claim.purpose in ERRANDS:
        return Finish(endings.say(reply.model_dump_json(exclude_none=True)))
    if answer_only and reply.message.calls:  # not every server honours a request for no tools
        text = reply.message.text
        reply = Reply(message=endings.say(text) if text else AssistantMessage(parts=()), stop=reply.stop)
    if cap:
        has_answer = reply.message.text and reply.stop != "refusal"
        return (
            endings.answer(situation, reply.message, cap)
            if has_answer
            else endings.stop_at_cap(situation, cap)
        )
    if situation.standing.can_rise_from(tier) and (
        not reply.message.calls
        or evidence.from_draft(situation.snapshot, situation.agent, situation.transcript, reply, tier)
    ):
        return Continue("route", StepInput(draft=reply, tier=tier))
    return act_on(situation, reply, tier)


def act_on(situation: Situation, reply: Reply, tier: int) -> Action:
    """Take a reply as it is, since no higher tier will be asked in its place."""
    message, model = reply.message, situation.snapshot.tiers[tier]
    if reply.stop == "refusal":
        return endings.give_up(
            situation, "refusal", f"{model.model} declined the request. {message.text}".strip()
        )
    if calls := message.calls:
        if model.constrained and all(
            evidence.is_repeat(situation.agent, situation.transcript, call) for call in calls
        ):
            return Continue(
                "decide", StepInput(tier=tier, reason="repeated call", rejected=message, answer_only=True)
            )
        return fan_out(situation, message, tier)
    if message.text:
        return endings.answer(situation, message, "output_tokens" if reply.stop == "length" else None)
    if situation.transcript.window[-1] != _NUDGE:
        return Continue("decide", StepInput(tier=tier, reason="empty reply", rejected=message), _NUDGE)
    fix = (
        "Raise the tier's max_output_tokens."
        if reply.stop == "length"
        else "Check the model and its server's tool-call parser."
    )
    return endings.give_up(situation, "empty_reply", f"{model.model} gave an empty reply twice. {fix}")


def fan_out(situation: Situation, message: AssistantMessage, tier: int) -> FanOut:
    work = tuple(_work_for(situation, call, tier) for call in message.calls)
    return FanOut(message, work, situation.standing.next_step)


def _work_for(situation: Situation, call: ToolCall, tier: int) -> ToolCall | Delegation | ToolResult:
    tools = situation.agent.tools
    if call.malformed:
        return _refuse(call, f"The call was not run, as its arguments could not be read: {call.malformed}.")
    if call.name not in tools:
        return _refuse(call, unknown("tool", call.name, tools))
    if situation.snapshot.rank(minimum := tools[call.name].min_tier) > tier:
        return _refuse(call, f"{call.name} needs the {minimum} tier, which this run may not use.", "stopped")
    return _delegation(situation, call) if call.name == DELEGATE else call


def _delegation(situation: Situation, call: ToolCall) -> Delegation | ToolResult:
    snapshot = situation.snapshot
    agent, brief = call.arguments.get("agent"), call.arguments.get("brief")
    specialists = [name for name in snapshot.agents if name != snapshot.lead]
    if not isinstance(agent, str) or agent not in specialists:
        return _refuse(call, unknown("specialist", str(agent), specialists))
    if not isinstance(brief, str) or not brief.strip():
        return _refuse(call, "A delegation needs a `brief`: the text that tells the specialist what to do.")
    request = situation.transcript.request
    text = (
        request
        if brief.strip() == request.strip()
        else f"The user's request:\n{request}\n\nYour brief:\n{brief}"
    )
    first = situation.standing_of(agent).next_step
    recall = situation.transcript.memories
    memories = note_of(recall.model_copy(update={"withdraws": False})) if recall and recall.facts else None
    return Delegation(call.id, agent, UserMessage(text=storable(text)), first, memories)


def _refuse(call: ToolCall, why: str, problem: Problem = "invalid") -> ToolResult:
    return ToolResult(call_id=call.id, text=storable(why), problem=problem)
