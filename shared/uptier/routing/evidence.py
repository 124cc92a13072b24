"""Signs that a tier is not up to its thread. Each is a `Demand`, as any other source of advice would be."""

from typing import NamedTuple

from uptier.transcript import Transcript
from uptier_schemas.messages import Reply, ToolCall
from uptier_schemas.snapshot import Agent, Snapshot

_RECENT_ROUNDS = 3
_REPEAT_ROUNDS = 20


class Demand(NamedTuple):
    """The next call should be made at this tier or above."""

    tier: int
    reason: str


def from_results(transcript: Transcript, last_tier: int) -> Demand | None:
    """Judge the tool results that have just come in, for calls that `last_tier` made."""
    rounds = transcript.rounds[-_RECENT_ROUNDS:]
    problems = [{result.problem for result in each.results} for each in rounds]
    if not problems:
        return None
    if "invalid" in problems[-1]:
        return Demand(last_tier + 1, "invalid tool arguments")
    if "failed" in problems[-1] and any("failed" in earlier for earlier in problems[:-1]):
        return Demand(last_tier + 1, "repeated tool errors")
    return None


def from_draft(
    snapshot: Snapshot, agent: Agent, transcript: Transcript, draft: Reply, tier: int
) -> Demand | None:
    """Judge a reply of `tier` before it enters the thread or any of its tools runs."""
    calls = draft.message.calls
    if draft.stop == "refusal":
        return None  # asking another model until one agrees is not routing
    if not calls and not draft.message.text:
        return Demand(tier + 1, "empty reply")
    minimums = [
        (snapshot.rank(agent.tools[call.name].min_tier), call.name)
        for call in calls
        if call.name in agent.tools
    ]
    if minimums and (highest := max(minimums))[0] > tier:
        return Demand(highest[0], f"minimum tier of {highest[1]}")
    if calls and all(is_repeat(agent, transcript, call) for call in calls):
        return Demand(tier + 1, "repeated call")
    return None


def is_repeat(agent: Agent, transcript: Transcript, call: ToolCall) -> bool:
    """Whether this turn has the call's answer already, and has done nothing since that could change it."""
    if call.name == "now":  # time passes by itself
        return False
    for earlier in reversed(transcript.rounds[-_REPEAT_ROUNDS:]):
        if earlier.seq < transcript.keep_from:  # the model no longer sees that answer
            return False
        pairs = list(earlier.pairs)
        if any(
            (made.name, made.arguments, result.problem) == (call.name, call.arguments, None)
            for made, result in pairs
        ):
            return True
        if any(made.name in agent.tools and not agent.tools[made.name].read_only for made, _ in pairs):
            return False
    return False
