"""Find the conversations in log files: a line each, a request with its response, or many flat records."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from uptier.errors import RefusedError
from uptier.files import json_values, read_text
from uptier.places import Place, fetched
from uptier.routing.pipeline.logs.dialects import Logged, Said, read_message, role_of, text_of
from uptier.routing.pipeline.logs.fields import Facts, Fields, UnreadableError, decoded, facts_in, is_set
from uptier.routing.pipeline.tally import Tally
from uptier_schemas.base import storable

MAX_LOG_BYTES = 500_000_000
_LOG_NAME = re.compile(r"(?i).*\.(jsonl?|ndjson|log|out|gz)")
_REQUEST = ("request", "request_body", "body", "params", "model_input", "input", "input_body_json")
_RESPONSE = ("response", "response_body", "completion")
_WRAPPED = (*_RESPONSE, "body", "model_output", "output", "output_body_json", "result", "message")
_MAX_WRAPPERS = 4


class About(NamedTuple):
    """What a line says of its conversation as a whole."""

    session: str = ""
    user: str = ""
    agent: str = ""
    local_only: bool = False
    tools: str = ""
    """As JSON, since most lines repeat the same ones."""


@dataclass(frozen=True, slots=True)
class Conversation:
    where: str
    about: About
    logged: list[Logged]
    facts: Facts = field(default_factory=Facts)
    id: str = ""
    """The line's own, which may be a request's."""
    is_exchange: bool = False
    """Only its last message is known to be a call. Earlier replies have their own lines, or are examples."""


class _Record(NamedTuple):
    seq: Decimal | None
    where: str
    about: About
    logged: list[Logged]


class LogReader:
    def __init__(self, tally: Tally) -> None:
        self.local_sessions: set[str] = set()
        """Those that any line marks `local_only`, even a line that is skipped."""
        self._tally = tally
        self._records: dict[str, list[_Record]] = defaultdict(list)
        self._spoiled: set[str] = set()
        self._halves: dict[str, tuple[str, dict[str, Any]]] = {}

    def conversations(self, logs: Iterable[Place]) -> Iterator[Conversation]:
        for where, value in _values(logs):
            try:
                if conversation := self._read(where, value):
                    yield conversation
            except UnreadableError as error:
                self._tally.skip(str(error), where)
            except RecursionError:
                self._tally.skip("JSON that is nested too deep", where)
        for where, _ in self._halves.values():
            self._tally.skip("half of a batch's request and response", where)
        for session in list(self._records):
            records = self._records.pop(session)
            if session not in self._spoiled and (conversation := self._assemble(records)):
                yield conversation

    def _read(self, where: str, value: Any) -> Conversation | None:
        line = Fields(value)
        if line.has("serialisation") or all(map(line.has, ("agent", "messages", "calls", "session"))):
            raise UnreadableError("the output of an earlier export")
        if line.has("custom_id") and not line.has("messages") and not (_request_in(line) and _reply_in(line)):
            if not (both_halves := self._pair(where, line.name("custom_id"), decoded(value))):
                return None
            line = both_halves
        request = None if line.has("role") and not line.has("messages") else _request_in(line)
        about = _about(line, request)
        if about.local_only and about.session:
            self.local_sessions.add(about.session)
        if request:
            return _conversation(where, about, line, request)
        if not line.has("role"):
            raise UnreadableError("no `messages` and no `role`")
        if not about.session:
            raise UnreadableError("a record with no `session_id`")
        try:
            self._records[about.session].append(_Record(_seq(line), where, about, read_message(line)))
        except (UnreadableError, RecursionError):
            self._spoiled.add(about.session)  # the rest of it would read as another conversation
            raise
        return None

    def _pair(self, where: str, batch_id: str, half: dict[str, Any]) -> Fields | None:
        """A batch keeps its requests in one file and its responses in another."""
        first_where, first = self._halves.setdefault(batch_id, (where, half))
        if first == half:
            return None
        if bool(_request_in(Fields(first))) == bool(_request_in(Fields(half))):
            raise RefusedError(
                f"{where}: its custom_id is also at {first_where}. Export each batch by itself."
            )
        del self._halves[batch_id]
        return Fields(first | half)

    def _assemble(self, records: list[_Record]) -> Conversation | None:
        numbered = [each for each in records if each.seq is not None]
        if numbered and len(numbered) < len(records):
            where = next(each.where for each in records if each.seq is None)
            self._tally.skip("a session in which only some records have a `seq`", where)
            return None
        places = groupby(sorted(numbered, key=lambda each: each.seq or 0), key=lambda each: each.seq)
        logged: list[Logged] = []
        for same_seq in ([*group] for _, group in places) if numbered else ([each] for each in records):
            distinct = dict.fromkeys(tuple(each.logged) for each in same_seq)
            if len(distinct) > 1 and not _are_parallel([each for record in distinct for each in record]):
                self._tally.skip("a session in which two messages have one `seq`", same_seq[-1].where)
                return None
            logged += (_numbered(each, same_seq[0].seq) for record in distinct for each in record)
        about = About._make(max(said) for said in zip(*(each.about for each in records), strict=True))
        return Conversation(records[0].where, about, logged)


def _numbered(each: Logged, seq: Decimal | None) -> Logged:
    if seq is None or not isinstance(each, Said):
        return each
    return replace(each, facts=each.facts._replace(logged_seq=float(seq)))


def _values(logs: Iterable[Place]) -> Iterator[tuple[str, Any]]:
    for log in logs:
        with fetched(log) as path:
            for file in _files(path):
                name = f"{str(log).rstrip('/')}/{file.relative_to(path)}" if path.is_dir() else log
                text = read_text(file, MAX_LOG_BYTES, gzipped=file.suffix.lower() == ".gz")
                for line, value in json_values(text, name, json.JSONDecoder()):
                    yield storable(f"{name}, line {line}"), value


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    named = (each for each in path.rglob("*") if _LOG_NAME.fullmatch(each.name) and each.is_file())
    return sorted(each for each in named if not any(part[0] == "." for part in each.relative_to(path).parts))


def _request_in(line: Fields) -> Fields | None:
    """The object that has the `messages`: the line, or one within it."""
    for _ in range(_MAX_WRAPPERS):
        if line.has("messages"):
            return line
        line = line.within(*_REQUEST)
    return None


def _reply_in(line: Fields) -> tuple[Fields, Fields] | None:
    """The response, and the message in it."""
    response = line
    for _ in range(_MAX_WRAPPERS):
        if isinstance(choices := response.get("choices"), list) and choices:
            message = Fields(choices[0]).within("message")
            return (response, message) if message.has("role") else None
        if response is not line and response.has("role"):
            return response, response
        response = response.within(*_WRAPPED)
    return None


def _about(line: Fields, request: Fields | None) -> About:
    holders = [line, request] if request and request is not line else [line]
    holders += [each.within("metadata") for each in holders]

    def first(*names: str) -> str:
        return next(filter(None, (each.name(*names) for each in holders)), "")

    tools = (request or line).get("tools", "functions") or line.get("tools")
    return About(
        first("session_id", "session", "conversation_id", "thread_id"),
        first("user_id", "user"),
        first("agent", "agent_name"),
        any(is_set(each.get("local_only")) for each in holders),
        json.dumps(decoded(tools)) if tools else "",
    )


def _conversation(where: str, about: About, line: Fields, request: Fields) -> Conversation:
    messages = decoded(request.get("messages"))
    if not isinstance(messages, list):
        raise UnreadableError("`messages` that are not a list")
    logged: list[Logged] = [Said("system", text_of(request.get("system", "system_prompt")))]
    for message in map(Fields, messages):
        logged += read_message(message)
        if is_set(message.get("local_only")):
            about = about._replace(local_only=True)
    own_id = line.name("custom_id", "record_id", "id", "request_id")
    whole = Conversation(where, about, logged, facts_in(line).over(facts_in(request)), own_id)
    if reply := _reply_in(line):
        response, message = reply
        answer = read_message(message)
        facts = Facts(at=whole.facts.at).over(facts_in(response)).over(whole.facts)
        whole = replace(whole, facts=facts, id=own_id or response.name("id"))
        if _is_same(logged[-1], answer[-1]):
            logged.pop()  # the application had added the reply to its messages before it logged them
    elif not line.has(*_RESPONSE) or (messages and role_of(Fields(messages[-1])) == "assistant"):
        return whole
    else:
        text = decoded(line.get(*_RESPONSE))
        is_plain = isinstance(text, str) and not text.startswith(("data:", "event:"))
        answer = [Said("assistant", text_of(text).strip())] if is_plain else []
    if not any(isinstance(each, Said) and (each.text or each.calls) for each in answer):
        raise UnreadableError("a response that is an error, empty, or in streamed pieces")
    return replace(whole, logged=logged + answer, is_exchange=True)


def _is_same(one: Logged, other: Logged) -> bool:
    return isinstance(one, Said) and isinstance(other, Said) and replace(one, facts=other.facts) == other


def _seq(record: Fields) -> Decimal | None:
    seq = record.name("seq", "sequence", "seq_no")
    if seq and not re.fullmatch(r"[+-]?[0-9]+(\.[0-9]+)?", seq):
        raise UnreadableError("a `seq` that is not a number")
    return Decimal(seq) if seq else None


def _are_parallel(logged: list[Logged]) -> bool:
    """Whether they are one reply's calls, or its results, which may share a number."""
    said = [each for each in logged if isinstance(each, Said)]
    if len(said) < len(logged):
        return not said
    return all(each.role in ("assistant", "call") for each in said) and sum(not e.calls for e in said) <= 1
