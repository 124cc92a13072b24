"""A run's threads as they were just before one of its steps. It is pure."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from uptier.errors import RefusedError
from uptier_schemas.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from uptier_schemas.runs import step_name


class Recorded(NamedTuple):
    """A thread, with the messages that one run has put in it, by their places."""

    id: str
    agent: str
    length: int
    parent_seq: int | None
    parent_call_id: str | None
    messages: dict[int, Message]


class Rewound(NamedTuple):
    thread: Recorded
    length: int
    undone: int | None
    """The place of the one result that is dropped."""
    pending: dict[int, ToolCall]
    """The calls that have no result, by its place."""
    is_finished: bool


class Place(NamedTuple):
    thread_id: str
    seq: int


def rewind(threads: Sequence[Recorded], step: str | None, executed: Container[Place]) -> list[Rewound]:
    """The lead's thread comes first. What ran beside the step, such as another specialist, is kept."""
    lead, *specialists = threads
    thread, seq = _find(threads, step, executed)
    lead_seq = seq if thread is lead else thread.parent_seq
    assert lead_seq is not None
    rewound = [_before(lead, lead_seq)]
    for each in specialists:
        if each is thread:
            rewound.append(_before(each, seq))
        elif (each.parent_seq or 0) < rewound[0].length:
            is_finished = each.parent_seq not in rewound[0].pending
            rewound.append(
                Rewound(each, each.length, None, _unanswered(each, each.length, None), is_finished)
            )
    return rewound


def _find(threads: Sequence[Recorded], step: str | None, executed: Container[Place]) -> tuple[Recorded, int]:
    lead = threads[0]
    if not lead.messages:
        raise RefusedError("That run never began. Submit its task again.")
    if step is None:
        return lead, _first_reply(lead)
    places = {step_name(each.id, seq): (each, seq) for each in threads for seq in _steps(each)}
    if step not in places:
        raise RefusedError(f"That run has no step {step!r}. `uptier show` names its steps.")
    thread, seq = places[step]
    if thread is lead and (specialist := next((each for each in threads if each.parent_seq == seq), None)):
        return specialist, _first_reply(specialist)
    result = thread.messages.get(seq)
    was_refused = isinstance(result, ToolResult) and result.problem in ("invalid", "stopped")
    if was_refused and Place(thread.id, seq) not in executed:
        raise RefusedError(f"The call of step {step} was refused. Go back to the model call that made it.")
    return thread, seq


def _first_reply(thread: Recorded) -> int:
    """Its place, or where it would have gone. The note that answered a rejected one stands there instead."""
    replies = (
        seq
        for seq, each in thread.messages.items()
        if not isinstance(each, UserMessage) or (each.note and not each.recall and not each.segment)
    )
    return next(replies, max(thread.messages) + 1)


def _steps(thread: Recorded) -> list[int]:
    """Every place but a request's, and the next one if a model was about to fill it."""
    last = max(thread.messages)
    unanswered = _unanswered(thread, thread.length, None)
    is_open = not unanswered and thread.messages[last].role != "assistant"
    filled = (seq for seq, each in thread.messages.items() if not isinstance(each, UserMessage) or each.note)
    return [*filled, *unanswered, *[last + 1] * is_open]


def _last_round(thread: Recorded, before: int) -> dict[int, ToolCall]:
    """The calls of the last reply before this place, by the places of their results."""
    for seq, message in reversed(thread.messages.items()):
        if seq < before and isinstance(message, AssistantMessage):
            return dict(enumerate(message.calls, seq + 1))
    return {}


def _unanswered(thread: Recorded, before: int, undone: int | None) -> dict[int, ToolCall]:
    calls = _last_round(thread, before)
    return {seq: call for seq, call in calls.items() if seq == undone or seq not in thread.messages}


def _before(thread: Recorded, seq: int) -> Rewound:
    if seq in (calls := _last_round(thread, seq)):
        return Rewound(thread, max(calls) + 1, seq, _unanswered(thread, seq, seq), is_finished=False)
    return Rewound(thread, seq, None, {}, is_finished=False)
