"""A thread's messages in memory, with what can be worked out once because threads only grow."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import cast

from uptier.keeping import Kept
from uptier.memory.notes import note_of
from uptier_schemas.memory import Recall
from uptier_schemas.messages import (
    AssistantMessage,
    Message,
    Segment,
    ToolCall,
    ToolResult,
    UserMessage,
    parse_message,
)

BYTES_PER_TOKEN = 4
WHOLE_MESSAGES = 64
"""So many of the latest stay whole even when no model is shown them: the router reads them."""
ABRIDGED_CHARS = 4000
"""What stays of an older tool result: enough for the answer of a run that is cut short."""


@dataclass(slots=True)
class Round:
    """A reply that called tools, and their results."""

    reply: AssistantMessage
    seq: int
    results: list[ToolResult] = field(default_factory=list)

    @property
    def pairs(self) -> Iterator[tuple[ToolCall, ToolResult]]:
        return zip(self.reply.calls, self.results, strict=True)


class Transcript:
    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.messages: list[Message] = []
        """Those of earlier segments are abridged, so that memory depends on the current one."""
        self.call_ids: set[str] = set()
        self.replies = 0
        self.request = ""
        """The user message that began the current turn."""
        self.memories: Recall | None = None
        """What was recalled for it."""
        self.rounds: list[Round] = []
        """Those of the current turn."""
        self.window: list[Message] = []
        """What a model is shown: the current segment."""
        self.shown: list[int] = []
        """The place in the thread of each of those."""
        self.keep_from = 0
        self.last_note: UserMessage | None = None
        """The note that began the current segment."""
        self._segment_seq = 0
        self._opening: list[int] = []
        self._window_bytes = 0
        self._bytes_before = [0]
        self._abridged = 0
        self._abridged_bytes = 0
        self._encoded: dict[str, list[bytes]] = {}
        self.extend(message.model_dump_json(exclude_none=True) for message in messages)

    def extend(self, bodies: Iterable[str]) -> None:
        for body in bodies:
            message, seq, size = parse_message(body), len(self.messages), len(body.encode())
            self.messages.append(message)
            self._bytes_before.append(self._bytes_before[-1] + size)
            self.replies += message.role == "assistant"
            match message:
                case UserMessage(segment=Segment(keep_from=keep_from)):
                    self._begin_segment(message, seq, keep_from)
                    continue
                case UserMessage(note=False):
                    self.request, self.memories, self.rounds, self._opening = message.text, None, [], [seq]
                case UserMessage(recall=Recall() as recall):
                    self.memories = recall
                    self._opening.append(seq)
                case AssistantMessage() if calls := message.calls:
                    self.call_ids.update(call.id for call in calls)
                    self.rounds.append(Round(message, seq))
                case ToolResult():
                    self.rounds[-1].results.append(message)
            self.window.append(message)
            self.shown.append(seq)
            self._window_bytes += size

    def dropped_by(self, keep_from: int) -> list[int]:
        """What a new segment would no longer show. The current request and its memories always stay."""
        replaced = self._segment_seq if self.last_note else None
        return [
            seq for seq in self.shown if (seq < keep_from and seq not in self._opening) or seq == replaced
        ]

    def _begin_segment(self, note: UserMessage, note_seq: int, keep_from: int) -> None:
        kept = sorted(set(self.shown) - set(self.dropped_by(keep_from)))
        self.shown = [
            *(seq for seq in kept if seq < keep_from),
            note_seq,
            *(seq for seq in kept if seq >= keep_from),
        ]
        self.window = [_self_contained(self.messages[seq]) for seq in self.shown]
        self._window_bytes = _bytes_of(self.window)
        self.keep_from, self.last_note, self._segment_seq, self._encoded = keep_from, note, note_seq, {}
        self._abridge(min(keep_from, note_seq - WHOLE_MESSAGES))

    def _abridge(self, stop: int) -> None:
        start, messages = self._abridged, self.messages
        if stop <= start:
            return
        messages[start:stop] = abridged = [_abridged(each) for each in messages[start:stop]]
        self._abridged, self._abridged_bytes = stop, self._abridged_bytes + _bytes_of(abridged)
        # The round before `start` may have results after it.
        first = max(bisect_left(self.rounds, start, key=lambda each: each.seq) - 1, 0)
        for each in self.rounds[first:]:
            reply, *results = messages[each.seq : each.seq + 1 + len(each.results)]
            each.reply, each.results = cast(AssistantMessage, reply), cast(list[ToolResult], results)

    @property
    def weight(self) -> int:
        """Roughly its memory: the text, the window again as it is encoded, and each object's overhead."""
        count = len(self.messages)
        text_bytes = self._abridged_bytes + self.bytes_of(range(self._abridged, count))
        return text_bytes + self._window_bytes + 1500 * count

    def continues(self, length: int) -> bool:
        """Whether the window still begins with what it was when the thread had this length."""
        return length > self._segment_seq

    def bytes_of(self, places: range) -> int:
        return self._bytes_before[places.stop] - self._bytes_before[places.start]

    def bytes_from(self, seq: int) -> int:
        """What the window has gained since the thread had this length."""
        return self.bytes_of(range(seq, len(self.messages))) if self.continues(seq) else self._window_bytes

    def encoded(self, wire: str, encode: Callable[[Message, Message | None], bytes]) -> list[bytes]:
        """The window in a provider's form, given each message and the last. Kept, so stable for the cache."""
        if wire not in self._encoded:
            self._encoded = {wire: []}  # a thread never returns to a tier that it has left
        pieces, window = self._encoded[wire], self.window
        for place in range(len(pieces), len(window)):
            pieces.append(encode(window[place], window[place - 1] if place else None))
        return pieces


def _bytes_of(messages: Iterable[Message]) -> int:
    return sum(len(each.model_dump_json(exclude_none=True).encode()) for each in messages)


def _abridged(message: Message) -> Message:
    if isinstance(message, ToolResult):
        return message.model_copy(update={"text": message.text[:ABRIDGED_CHARS]})
    return message.without_reasoning() if isinstance(message, AssistantMessage) else message


def _self_contained(message: Message) -> Message:
    """For a new segment, in which what came before it is gone."""
    if isinstance(message, AssistantMessage):
        return message.without_reasoning()
    return note_of(message.recall) if isinstance(message, UserMessage) and message.recall else message


class Transcripts:
    """The threads that this process has seen lately, so that a step reads only the messages that are new."""

    def __init__(self, max_bytes: int = 64_000_000) -> None:
        self._kept = Kept[Transcript](max_bytes)

    @contextmanager
    def borrow(self, thread_id: str) -> Iterator[Transcript]:
        """For one step's sole use. A second borrower of the same thread starts from nothing."""
        transcript = self._kept.take(thread_id) or Transcript()
        try:
            yield transcript
        finally:
            if transcript.messages:
                self._kept.put(thread_id, transcript, transcript.weight)
