"""What the router sees of a thread. Training and serving both call `view_of`."""

from uptier.transcript import Transcript
from uptier_schemas.messages import AssistantMessage, ToolResult
from uptier_schemas.samples import Draft, View
from uptier_schemas.snapshot import Agent

SERIALISATION = 1
"""Raise it with any change to what `view_of` returns. Samples and bundles record it."""

COUNT_GROUPS = {
    "recipe counts": (
        "tool_roundtrip_depth",
        "turn_tool_call_count_before",
        "latest_tool_result_count",
        "latest_tool_result_char_length",
    ),
}
DRAFT_GROUPS = {"answer": ("answer_chars",)}


def view_of(
    agent: Agent,
    transcript: Transcript,
    draft: AssistantMessage | None = None,
    supervisor_tier: int | None = None,
) -> View:
    """The thread before its next call; with a `draft`, also that call's would-be final answer."""
    rounds = transcript.rounds
    latest = rounds[-1].results if rounds else []
    values = (
        len(rounds),
        sum(len(each.results) for each in rounds),
        len(latest),
        sum(len(r.text) for r in latest),
    )
    return View(
        trigger="TOOL_RESULT" if isinstance(transcript.messages[-1], ToolResult) else "USER",
        query=transcript.request[:2000],
        context="\n".join(each.text[:500] for each in latest)[-2000:],
        counts=dict(zip(COUNT_GROUPS["recipe counts"], values, strict=True)),
        draft=draft and Draft(text=draft.text[:2000], counts={"answer_chars": len(draft.text)}),
    )
