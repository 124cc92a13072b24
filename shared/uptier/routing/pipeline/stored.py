"""A stored session's threads as recordings: each reply matched with the call in the ledger that made it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any

from uptier.loop.endings import cap_notice
from uptier.store.packing import read_message
from uptier.store.recordings import SessionRows
from uptier_schemas.decisions import StepInput
from uptier_schemas.messages import AssistantMessage, Message, ToolResult, Usage
from uptier_schemas.samples import RecordedCall, Recording
from uptier_schemas.snapshot import Snapshot

Spot = tuple[str, int]
"""A thread's id, and a place in it."""


class StoredSession:
    def __init__(self, name: str, snapshot: Snapshot, rows: SessionRows, *, local_only: bool) -> None:
        self._name, self._snapshot, self._rows, self._local_only = name, snapshot, rows, local_only
        self._messages = {(row.thread_id, row.seq): read_message(row.body) for row in rows.messages}
        self._unfilled = {(row.thread_id, row.seq) for row in rows.steps if row.state != "done"}
        self._answered: dict[str, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for call in rows.calls:
            if call.answered:
                self._answered[call.thread_id][call.seq].append(call)
        self._replacing: dict[Spot, list[StepInput]] = defaultdict(list)
        self._nudged: dict[Spot, AssistantMessage] = {}
        for step in rows.steps:
            given = StepInput.model_validate_json(step.input or "{}")
            if given.rejected and step.hop:
                self._replacing[step.thread_id, step.seq].append(given)
            elif given.rejected:  # an empty reply: a note took its place, and this step came after the note
                self._nudged[step.thread_id, step.seq - 1] = given.rejected

    def recordings(self, skipped: Counter[str]) -> Iterator[Recording]:
        skipped.update("a model call that failed" for call in self._rows.calls if not call.answered)
        for thread in self._rows.threads:
            answered = self._answered[thread.id]
            calls = [call for seq, made in answered.items() for call in self._calls_at(thread, seq, made)]
            if lost := sum(map(len, answered.values())) - len(calls):
                skipped["a model call whose reply was not kept"] += lost
            if calls:
                yield Recording(
                    id=thread.id,
                    session=self._name,
                    agent=self._snapshot.agents[thread.agent],
                    messages=self._messages_of(thread.id),
                    calls=calls,
                    local_only=self._local_only,
                    supervisor_tier=self._supervisor_tier(thread),
                )

    def _messages_of(self, thread_id: str) -> list[Message]:
        """Up to the first result that is still to come."""
        spots = takewhile(self._messages.__contains__, ((thread_id, seq) for seq in count()))
        return [self._messages[spot] for spot in spots]

    def _calls_at(self, thread: Any, seq: int, made: list[Any]) -> Iterator[RecordedCall]:
        """After a crash a step calls again. The reply that it committed is that of its last call."""
        for step in self._replacing.get((thread.id, seq), ()):
            before = [call for call in made if self._came_before(call, step)]
            if before:
                yield self._recorded(before[-1], step.rejected)
            made = made[len(before) :]
        empty_reply = self._nudged.get((thread.id, seq))
        if made and (empty_reply or self._is_reply_of(made[-1], thread)):
            yield self._recorded(made[-1], empty_reply)

    def _came_before(self, call: Any, step: StepInput) -> bool:
        rank = self._snapshot.rank(call.tier)
        return rank < step.tier or (rank == step.tier and call.reason != step.reason)

    def _is_reply_of(self, call: Any, thread: Any) -> bool:
        """Whether the message in its place is the model's. Uptier writes one when a turn ends otherwise."""
        spot = (thread.id, call.seq)
        message = self._messages.get(spot)
        if not isinstance(message, AssistantMessage) or spot in self._unfilled:
            return False
        if message.calls:
            return True
        if isinstance(report := self._messages.get((thread.parent_id, thread.parent_seq)), ToolResult):
            return report.problem is None
        return not (call.cut_short and message.text.startswith(cap_notice(call.cut_short)))

    def _recorded(self, call: Any, rejected: AssistantMessage | None) -> RecordedCall:
        usage = Usage(**{name: getattr(call, name) for name in Usage.model_fields})
        return RecordedCall(
            run=call.run_id,
            seq=call.seq,
            model=call.model,
            cheap=call.tier != self._snapshot.tiers[-1].name,
            at=call.started_at,
            prompt_tokens=None if call.estimated else usage.prompt_tokens,
            output_tokens=None if call.estimated else usage.output_tokens,
            rejected=rejected,
        )

    def _supervisor_tier(self, thread: Any) -> int | None:
        """None for a lead, and under a fixed order, where no call delegates."""
        if thread.parent_id is None:
            return None
        seq = thread.parent_seq - 1
        while not isinstance(self._messages.get((thread.parent_id, seq)), AssistantMessage):
            seq -= 1
        made = self._answered[thread.parent_id].get(seq)
        return self._snapshot.rank(made[-1].tier) if made else None
