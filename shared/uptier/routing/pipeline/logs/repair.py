"""Make logged messages a sound thread: a user speaks first, and each tool call has one result, in order.

What is made of a conversation's start does not depend on what follows it, so that a longer log of the same
conversation begins with the same messages.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from uptier.providers.base import CallReader
from uptier.routing.pipeline.logs.dialects import Logged, LoggedCall, LoggedResult, Said
from uptier.routing.pipeline.logs.fields import Facts
from uptier.transcript import Transcript
from uptier_schemas.messages import (
    AssistantMessage,
    Message,
    Problem,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)


class Repaired(NamedTuple):
    prompt: str
    messages: list[Message]
    replies: dict[int, Facts]
    """The places of the messages that a model wrote."""
    faults: list[str]


@dataclass(slots=True)
class _Slot:
    call: LoggedCall
    place: int = 0
    """Which reply made the call."""
    result: LoggedResult | None = None


@dataclass(slots=True)
class _Request:
    texts: list[str]
    note: bool = False


@dataclass(slots=True)
class _Reply:
    facts: Facts | None
    """None if the log lacks it, and it is here only to ask for the results that the log has."""
    texts: list[str] = field(default_factory=list)
    slots: list[_Slot] = field(default_factory=list)
    has_logged_calls: bool = False
    has_results: bool = False


def repair(logged: list[Logged]) -> Repaired:
    thread = _Thread(logged)
    for each in logged:
        thread.add(each)
    return thread.finish()


def sound_call(reader: CallReader, call: LoggedCall) -> ToolCall:
    """Names in another script would all come out as underscores, so a digest keeps them apart."""
    name = call.name if call.name.isascii() else f"tool_{sha256(call.name.encode()).hexdigest()[:8]}"
    return reader.read(call.id, name, call.arguments)


class _Thread:
    def __init__(self, logged: list[Logged]) -> None:
        self._prompt: list[str] = []
        self._entries: list[_Request | _Reply] = []
        self._faults: set[str] = set()
        self._asked = {call.id for each in logged if isinstance(each, Said) for call in each.calls} - {""}
        self._named = {self._call_id(each) for each in logged if isinstance(each, LoggedResult)} - {""}
        self._by_id: dict[str, deque[_Slot]] = defaultdict(deque)
        self._by_name: dict[str, deque[_Slot]] = defaultdict(deque)
        """The latest reply's calls that no result names, under their tool's name and all under ""."""

    def add(self, each: Logged) -> None:
        if isinstance(each, LoggedResult):
            self._add_result(each)
        elif each.role == "system" and not self._entries:
            self._prompt.append(each.text)
        elif each.role in ("system", "user"):
            self._add_request(each)
        elif each.text or each.calls:
            self._add_reply(each)
        else:
            self._faults.add("an empty reply, left out")

    def _call_id(self, result: LoggedResult) -> str:
        return result.call_id or (result.own_id if result.own_id in self._asked else "")

    def _add_request(self, said: Said) -> None:
        # A simulated user may have tools of its own. The agent sees neither the calls nor their results.
        self._by_id.update((call.id, deque([_Slot(call)])) for call in said.calls if call.id)
        if said.calls and not said.text:
            return
        last, note = self._entries[-1] if self._entries else None, said.role == "system"
        if isinstance(last, _Request) and last.note == note:
            last.texts.append(said.text)
        else:
            self._entries.append(_Request([said.text], note))

    def _add_reply(self, said: Said) -> None:
        reply = self._entries[-1] if self._entries else None
        if not isinstance(reply, _Reply) or not self._goes_on(reply, said):
            self._entries.append(reply := _Reply(Facts()))
            self._by_name.clear()
        if said.text and reply.texts:
            self._faults.add("two replies in a row, joined")
        reply.facts = (reply.facts or Facts()).over(said.facts)
        if said.text:
            reply.texts.append(said.text)
        for call in said.calls:
            reply.slots.append(slot := _Slot(call, len(self._entries)))
            reply.has_logged_calls = True
            if call.id in self._named:
                waiting = self._by_id[call.id]
                if waiting and waiting[0].place != slot.place:  # some servers use one id again and again
                    waiting.clear()
                waiting.append(slot)
            else:
                self._by_name[call.name].append(slot)
                self._by_name[""].append(slot)

    def _goes_on(self, reply: _Reply, said: Said) -> bool:
        """Whether this is a further piece of the same reply, as when each block has a record of its own."""
        if reply.has_results:
            return False
        return not reply.slots or said.role == "call" or reply.slots[-1].call.id in self._named

    def _add_result(self, result: LoggedResult) -> None:
        last, call_id = self._entries[-1] if self._entries else None, self._call_id(result)
        slot = self._slot_for(call_id, result.name)
        if not slot and (call_id in self._asked or (isinstance(last, _Reply) and last.has_logged_calls)):
            self._faults.add("a result that answers no call, left out")
            return
        if not slot:
            self._faults.add("a result whose call was not logged, given one")
            if not isinstance(last, _Reply):
                self._entries.append(last := _Reply(None))
            last.slots.append(slot := _Slot(LoggedCall(call_id, result.name or "tool", "")))
        slot.result = result
        if isinstance(last, _Reply) and last.slots:
            last.has_results = True

    def _slot_for(self, call_id: str, name: str) -> _Slot | None:
        """By id, else the latest reply's next call to that tool, else its next call."""
        if call_id in self._asked:
            waiting = self._by_id[call_id]
            return waiting.popleft() if waiting else None
        for unnamed in (self._by_name[name], self._by_name[""]):
            while unnamed and unnamed[0].result:
                unnamed.popleft()
            if unnamed and not (call_id and unnamed[0].call.id):
                return unnamed.popleft()
        return None

    def finish(self) -> Repaired:
        entries = self._entries
        if entries and isinstance(first := entries[0], _Reply):
            if first.slots:
                self._faults.add("no request before the first tool call, given an empty one")
                entries = [_Request([]), *entries]
            else:
                self._faults.add("a greeting before the first request, left out")
                entries = entries[1:]
        messages: list[Message] = []
        replies, reader = {}, CallReader(Transcript())
        for entry in entries:
            if isinstance(entry, _Request):
                text = _joined(entry.texts)
                note = entry.note and bool(messages)
                messages.append(UserMessage(text=text if text.strip() else "[empty]", note=note))
                continue
            if entry.facts is not None:
                replies[len(messages)] = entry.facts
            messages += self._round(entry, reader, is_last=entry is entries[-1])
        return Repaired(_joined(self._prompt), messages, replies, sorted(self._faults))

    def _round(self, reply: _Reply, reader: CallReader, *, is_last: bool) -> list[Message]:
        calls = [sound_call(reader, slot.call) for slot in reply.slots]
        if any(call.malformed for call in calls):
            self._faults.add("tool arguments that are no JSON object, marked malformed")
        text = _joined(reply.texts)
        messages: list[Message] = [AssistantMessage(parts=(Text(text=text), *calls) if text else (*calls,))]
        if is_last and not reply.has_results:
            return messages
        for call, slot in zip(calls, reply.slots, strict=True):
            if slot.result:
                problem: Problem | None = "failed" if slot.result.failed else None
                messages.append(ToolResult(call_id=call.id, text=slot.result.text, problem=problem))
            else:
                self._faults.add("a tool call with no result, given one that says so")
                messages.append(ToolResult(call_id=call.id, text="No result was logged.", problem="stopped"))
        return messages


def _joined(texts: list[str]) -> str:
    return "\n\n".join(filter(None, texts))
