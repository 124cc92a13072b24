"""A thread's messages in memory, with what can be worked out once because threads only grow."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from uptier_schemas.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolResult,
    UserMessage,
    parse_message,
)

BYTES_PER_TOKEN = 4


@dataclass(slots=True)
class Round:
    """A reply that called tools, and their results."""

    reply: AssistantMessage
    results: list[ToolResult] = field(default_factory=list)

    @property
    def pairs(self) -> Iterator[tuple[ToolCall, ToolResult]]:
        return zip(self.reply.calls, self.results, strict=True)


class Transcript:
    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.messages: list[Message] = []
        self.call_ids: set[str] = set()
        self.request = ""
        """The user message that began the current turn."""
        self.rounds: list[Round] = []
        """Those of the current turn."""
        self.replies = 0
        self._bytes_before = [0]
        self._encoded: dict[str, list[bytes]] = {}
        self.extend(message.model_dump_json() for message in messages)

    def extend(self, bodies: Iterable[str]) -> None:
        for body in bodies:
            message = parse_message(body)
            self.messages.append(message)
            self._bytes_before.append(self._bytes_before[-1] + len(body.encode()))
            self.replies += message.role == "assistant"
            match message:
                case UserMessage(note=False):
                    self.request, self.rounds = message.text, []
                case AssistantMessage() if calls := message.calls:
                    self.call_ids.update(call.id for call in calls)
                    self.rounds.append(Round(message))
                case ToolResult():
                    self.rounds[-1].results.append(message)

    def bytes_from(self, seq: int) -> int:
        return self._bytes_before[-1] - self._bytes_before[seq]

    def encoded(self, wire: str, encode: Callable[[Message, Message | None], bytes]) -> list[bytes]:
        """Each message in a provider's form, given the one before it. Kept, so also stable for the cache."""
        if wire not in self._encoded:
            self._encoded = {wire: []}  # a thread never returns to a tier that it has left
        pieces = self._encoded[wire]
        for seq in range(len(pieces), len(self.messages)):
            pieces.append(encode(self.messages[seq], self.messages[seq - 1] if seq else None))
        return pieces


class Transcripts:
    """The threads that this process has seen lately, so that a step reads only the messages that are new."""

    def __init__(self, max_bytes: int = 64_000_000) -> None:
        self._kept: OrderedDict[str, Transcript] = OrderedDict()
        self._free_bytes = max_bytes
        self._lock = threading.Lock()

    @contextmanager
    def borrow(self, thread_id: str) -> Iterator[Transcript]:
        """For one step's sole use. A second borrower of the same thread starts from nothing."""
        with self._lock:
            transcript = self._forget(thread_id) or Transcript()
        try:
            yield transcript
        finally:
            with self._lock:
                if transcript.messages:
                    self._forget(thread_id)
                    self._kept[thread_id] = transcript
                    self._free_bytes -= self._weight(transcript)
                while self._free_bytes < 0:
                    self._forget(next(iter(self._kept)))

    def _forget(self, thread_id: str) -> Transcript | None:
        if transcript := self._kept.pop(thread_id, None):
            self._free_bytes += self._weight(transcript)
        return transcript

    @staticmethod
    def _weight(transcript: Transcript) -> int:
        """Roughly its memory: the text twice, as objects and encoded, and each object's overhead."""
        return 2 * transcript.bytes_from(0) + 1500 * len(transcript.messages)
