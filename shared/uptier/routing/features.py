"""What the router sees of a thread. Training and serving both call `view_of`.

The work is bounded, however long the thread or any message. The tools' specs are not used, because logs
often lack them, and a router trained on logs must see the same when it serves.
"""

from collections.abc import Sequence

from uptier.routing.signals import answer, tools, wording
from uptier.routing.signals.request import Request
from uptier.routing.signals.text import clip, values_in
from uptier.transcript import Transcript
from uptier_schemas.messages import AssistantMessage, Message, ToolResult, UserMessage
from uptier_schemas.samples import Draft, View
from uptier_schemas.snapshot import Agent

SERIALISATION = 1
"""Raise it with any change to what `view_of` returns. Samples and bundles record it."""

TEXT_CHARS = 2000
"""The most that a view holds of the query, of the context and of a draft."""
_MESSAGE_CHARS = 600
_CONTEXT_MESSAGES = 12
_SEARCHED_MESSAGES = 200
_REQUEST_HEADING, _BRIEF_HEADING = "The user's request:\n", "\n\nYour brief:\n"

COUNT_GROUPS = {
    "recipe counts": (
        "tool_roundtrip_depth",
        "turn_tool_call_count_before",
        "latest_tool_result_count",
        "latest_tool_result_char_length",
    ),
    "request": (
        "request_chars",
        "request_lines",
        "request_parts",
        "request_asks",
        "request_changes",
        "request_conditions",
        "request_comparisons",
        "request_quantities",
        "request_every",
        "request_reasoning",
        "request_negations",
        "request_figures",
        "request_spelled_numbers",
        "request_relations",
        "request_literals",
        "request_symbols",
        "request_repetition",
        "request_line_likeness",
        "request_word_chars",
        "request_letter_share",
    ),
    "earlier turns": ("has_earlier_turn", "references", "assents", "complains", "is_follow_up"),
    "tool errors": ("tool_errors", "unresolved_errors", "latest_failed", "empty_results", "latest_empty"),
    "retries": ("retries", "repeated_calls"),
    "tool weight": (
        "distinct_tools",
        "most_calls_of_a_tool",
        "changes_made",
        "argument_chars",
        "result_chars",
    ),
    "supervisor": ("supervisor_tier",),
}
DRAFT_GROUPS = {
    "answer size": ("answer_chars", "answer_lines", "answer_figures"),
    "stopping early": (
        "gives_up",
        "apologises",
        "asks_back",
        "offers",
        "promises",
        "ends_with_question",
        "breaks_off",
        "unmade_call",
        "hedges",
        "repeated_lines",
        "other_language",
    ),
    "coverage": (
        "asks_untouched",
        "changes_undone",
        "no_change_made",
        "changes_unasked",
        "literals_unused",
        "figures_unused",
        "calls_per_ask",
        "tools_per_part",
        "request_covered",
        "least_covered_ask",
        "request_covered_by_calls",
    ),
    "grounding": (
        "placeholders",
        "changed_unread",
        "figures_ungrounded",
        "arguments_ungrounded",
        "figures_grounded_share",
    ),
    "arithmetic": (
        "sums",
        "sums_wrong",
        "results_dropped",
        "ends_unworked",
        "odd_fractions",
        "ends_in_fraction",
        "negative_figures",
        "ends_in_given_figure",
        "last_figure_mentions",
    ),
}


def view_of(
    agent: Agent,
    transcript: Transcript,
    draft: AssistantMessage | None = None,
    supervisor_tier: int | None = None,
) -> View:
    """The thread before its next call; with a `draft`, also that call's would-be final answer."""
    messages = transcript.messages
    query, task = _query_and_task(transcript.request)
    request = Request(_lower(task), len(transcript.request))
    recipe = tools.recipe_counts(transcript.rounds)
    turn_messages = recipe["tool_roundtrip_depth"] + recipe["turn_tool_call_count_before"]
    earlier = _earlier_request(messages, len(messages) - int(turn_messages))
    references = request.reference_counts(has_earlier_turn=earlier is not None)
    if earlier and references["is_follow_up"]:
        query = f"{clip(earlier, TEXT_CHARS - len(query) - 1)}\n{query}"
    uses = tools.recent_uses(transcript.rounds)
    counts = recipe | request.counts() | references | tools.use_counts(uses)
    if supervisor_tier is not None:
        counts["supervisor_tier"] = supervisor_tier
    latest = messages[-3 * _CONTEXT_MESSAGES :]
    recent = [each for each in latest if not _is_from_memory(each)]
    context = _context(recent[-_CONTEXT_MESSAGES:])
    given = [agent.prompt, "\n".join(_text_of(each) for each in latest if _is_from_memory(each))]
    known = "\n".join([*(clip(each, TEXT_CHARS) for each in given), query, context if earlier else ""])
    return View(
        trigger="TOOL_RESULT" if recent and isinstance(recent[-1], ToolResult) else "USER",
        query=query,
        context=context,
        counts=_floats(counts),
        draft=draft and _draft(draft.text, request, uses, known),
    )


def _draft(whole: str, request: Request, uses: Sequence[tools.Use], known: str) -> Draft:
    text = clip(whole, TEXT_CHARS)
    lowered = _lower(text)
    counts = (
        {"answer_chars": len(whole), "answer_lines": text.count("\n") + 1}
        | wording.wording_counts(request, lowered)
        | answer.coverage_counts(request, uses, lowered)
        | answer.grounding_counts(known, uses, lowered)
        | answer.arithmetic_counts(request, lowered)
    )
    return Draft(text=text, counts=_floats(counts))


def _query_and_task(request: str) -> tuple[str, str]:
    """A specialist's query holds the user's request too, but its task is only the brief."""
    text = clip(request, 10 * TEXT_CHARS)
    if text.startswith(_REQUEST_HEADING) and _BRIEF_HEADING in text:
        asked, _, brief = text.removeprefix(_REQUEST_HEADING).rpartition(_BRIEF_HEADING)
        brief = clip(brief, TEXT_CHARS * 2 // 3)
        return f"{clip(asked, TEXT_CHARS - len(brief) - 1)}\n{brief}", brief
    query = clip(text, TEXT_CHARS)
    return query, query


def _earlier_request(messages: Sequence[Message], end: int) -> str | None:
    """The request of the turn before, or "" if it is too far back. This turn began before `end`."""
    start = max(end - _SEARCHED_MESSAGES, 0)
    requests = [each.text for each in messages[start:end] if isinstance(each, UserMessage) and not each.note]
    if len(requests) > 1:
        return requests[-2]
    return "" if requests and start else None


def _is_from_memory(message: Message) -> bool:
    """Recalled memories, or a summary. Logs have neither, and neither is a move in the conversation."""
    return isinstance(message, UserMessage) and (message.recall is not None or message.segment is not None)


def _context(recent: Sequence[Message]) -> str:
    """The latest messages, without a request that has only just been made: that is the query."""
    if recent and isinstance(recent[-1], UserMessage) and not recent[-1].note:
        recent = recent[:-1]
    lines = list[str]()
    for each in reversed(recent):
        lines.insert(0, f"{each.role}: {clip(_text_of(each), _MESSAGE_CHARS)}")
        if sum(map(len, lines)) >= TEXT_CHARS:
            break
    return "\n".join(lines)[-TEXT_CHARS:]


def _text_of(message: Message) -> str:
    if not isinstance(message, AssistantMessage):
        return message.text
    calls = [f"{call.name}({', '.join(values_in(call.arguments, 8))})" for call in message.calls[:4]]
    return " ".join([clip(message.text, _MESSAGE_CHARS), *calls]).strip()


def _lower(text: str) -> str:
    return text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _floats(counts: dict[str, float]) -> dict[str, float]:
    return {name: round(float(value), 4) for name, value in counts.items()}
