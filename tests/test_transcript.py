"""What a worker keeps of a long thread."""

from tests.test_features import AGENT
from uptier import transcript as transcripts
from uptier.routing.features import view_of
from uptier.transcript import Transcript, Transcripts
from uptier_schemas.messages import AssistantMessage, Reasoning, Segment, ToolCall, ToolResult, UserMessage


def long_thread(rounds):
    """Two large results a round, and a new segment, which keeps only the last round, every seven."""
    messages = [UserMessage(text="Read it all.")]
    for number in range(1, rounds + 1):
        calls = [ToolCall(id=f"c{number}-{n}", name="read", arguments={"page": number}) for n in range(2)]
        messages.append(
            AssistantMessage(parts=(Reasoning(account="a", block={"text": "hm " * 2000}), *calls))
        )
        messages += [ToolResult(call_id=each.id, text=f"{each.id} " * 3000) for each in calls]
        if number % 7 == 0:
            messages.append(
                UserMessage(text="So far.", note=True, segment=Segment(keep_from=len(messages) - 3))
            )
    return messages


def test_earlier_segments_are_abridged_unseen_by_the_model_and_the_router(monkeypatch):
    messages = long_thread(210)
    abridged = Transcript(messages)
    monkeypatch.setattr(transcripts, "WHOLE_MESSAGES", len(messages))
    whole = Transcript(messages)

    assert whole.messages == messages
    assert abridged.weight < whole.weight / 2
    assert (abridged.window, view_of(AGENT, abridged)) == (whole.window, view_of(AGENT, whole))
    in_rounds = [message for each in abridged.rounds for message in (each.reply, *each.results)]
    assert in_rounds == [each for each in abridged.messages if each.role != "user"]


def test_the_thread_in_use_is_kept_however_large_until_another_needs_the_room():
    kept, bodies = Transcripts(max_bytes=1000), [each.model_dump_json() for each in long_thread(1)]
    found = []
    for thread_id in "aabba":
        with kept.borrow(thread_id) as transcript:
            found.append(bool(transcript.messages))
            transcript.extend(bodies)

    assert found == [False, True, False, True, False]
