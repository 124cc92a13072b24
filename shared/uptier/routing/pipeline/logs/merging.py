"""Join the conversations that continue one another, so that each call comes out once and in its session."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from hashlib import sha256
from itertools import accumulate

from uptier.places import Place
from uptier.providers.base import CallReader
from uptier.routing.pipeline.logs.dialects import LoggedCall
from uptier.routing.pipeline.logs.fields import Facts, Fields, as_text
from uptier.routing.pipeline.logs.lines import About, Conversation, LogReader
from uptier.routing.pipeline.logs.repair import repair, sound_call
from uptier.routing.pipeline.tally import Tally
from uptier.transcript import Transcript
from uptier_schemas.config import Config
from uptier_schemas.messages import Message, UserMessage
from uptier_schemas.samples import RecordedCall, Recording
from uptier_schemas.snapshot import Agent, ToolSpec

_MODEL_TRIMMINGS = re.compile(r"^.*/|^(\w+\.)?anthropic\.|([-@]\d{4}-?\d\d-?\d\d)?(-v\d+:\d+)?$")


@dataclass(frozen=True, slots=True, eq=False)
class _Node:
    """A message after certain others, kept once however many lines repeat it."""

    digest: bytes
    message: Message


@dataclass(frozen=True, slots=True, eq=False)
class _Line:
    number: int
    where: str
    about: About
    id: str
    is_exchange: bool
    prompt: str
    path: list[_Node]
    replies: dict[int, Facts]
    faults: list[str]


_Thread = list[_Line]
"""Lines of which each begins with all the messages of the one before."""


def logged_recordings(
    logs: Iterable[Place],
    config: Config,
    since: datetime | None = None,
    user: str | None = None,
    tally: Tally | None = None,
) -> Iterator[Recording]:
    """The threads in these files and folders. Ids do not depend on `since` or `user`."""
    tally = tally or Tally()
    reader = LogReader(tally)
    threads = _threads(_lines(reader.conversations(logs), tally))
    sessions = _sessions(threads)
    local = reader.local_sessions | {
        session for thread, session in zip(threads, sessions, strict=True) if _is_local(thread)
    }
    agent_of, cheapness, claimed = cache(_agent), _cheapness(config), set[_Node]()
    for thread, session, thread_id in zip(threads, sessions, _thread_ids(sessions), strict=True):
        last = thread[-1]
        calls = list(_calls(thread, thread_id, cheapness, claimed))
        if user and all(line.about.user != user for line in thread):
            continue
        if since and any(call.at is None for call in calls):
            tally.skip("calls with no time to compare with --since", last.where)
        if calls := [call for call in calls if not since or (call.at and call.at >= since.astimezone())]:
            for fault in last.faults:
                tally.repair(fault, last.where)
            yield Recording(
                id=thread_id,
                session=session,
                agent=agent_of(last.about.agent, last.prompt, last.about.tools),
                messages=[node.message for node in last.path],
                calls=calls,
                local_only=session in local or config.keeps_local(config.tenant),
            )


def _lines(conversations: Iterable[Conversation], tally: Tally) -> Iterator[_Line]:
    nodes: dict[bytes, _Node] = {}
    seen: set[object] = set()
    shared = cache(lambda text: text)  # one copy of a prompt or a list of tools that every line repeats
    for number, each in enumerate(conversations):
        prompt, messages, replies, faults = repair(each.logged)
        if not replies:
            tally.skip("no reply to a request", each.where)
            continue
        # The system prompt is no part of a digest: one that tells the time differs at every call.
        digest, path = each.about.session.encode(), []
        for message in messages:
            digest = sha256(digest + message.model_dump_json().encode()).digest()
            path.append(nodes.get(digest) or nodes.setdefault(digest, _Node(digest, message)))
        about, prompt = each.about._replace(tools=shared(each.about.tools)), shared(prompt)
        if (identity := (digest, each.id, each.facts, about, prompt)) in seen:
            tally.skip("a repeat of an earlier line", each.where)
            continue
        seen.add(identity)
        if each.is_exchange or len(replies) == 1:
            seq = max(replies)
            replies = {seq: replies[seq].over(each.facts)}
        else:  # a whole conversation's tokens are not any one call's
            replies = {seq: own.over(Facts(each.facts.model, each.facts.at)) for seq, own in replies.items()}
        yield _Line(number, each.where, about, each.id, each.is_exchange, prompt, path, replies, faults)


def _threads(lines: Iterable[_Line]) -> list[_Thread]:
    """In the order of their first lines. Where a conversation forks, the later branch is a new thread."""
    threads: list[_Thread] = []
    ending_at: dict[_Node, list[_Thread]] = defaultdict(list)
    for line in sorted(lines, key=lambda line: len(line.path)):
        if earlier := next(filter(None, map(ending_at.get, reversed(line.path[:-1]))), None):
            thread = earlier.pop()
        else:
            threads.append(thread := [])
        thread.append(line)
        ending_at[line.path[-1]].append(thread)
    return sorted(threads, key=lambda thread: thread[0].number)


def _sessions(threads: list[_Thread]) -> list[str]:
    """The log's own name for each thread's session, or else one made from how it opens."""
    first_to_send: dict[_Node, _Line] = {}
    for first, *_ in threads:
        if first.is_exchange:
            first_to_send.setdefault(_opening(first), first)
    names = []
    for first, *_ in threads:
        forks = first.path[: min(first.replies) - 1] if first.is_exchange else []
        origin = next((first_to_send[node] for node in forks if node in first_to_send), first)
        names.append(origin.about.session or origin.id or f"log-{_opening(origin).digest.hex()[:16]}")
    return names


def _opening(line: _Line) -> _Node:
    """The last message before its first call."""
    return line.path[min(line.replies) - 1]


def _is_local(thread: _Thread) -> bool:
    return any(line.about.local_only for line in thread)


def _thread_ids(sessions: list[str]) -> Iterator[str]:
    counts, taken = Counter[str](), set(sessions)
    for session in sessions:
        counts[session] += 1
        while counts[session] > 1 and f"{session}~{counts[session]}" in taken:
            counts[session] += 1
        yield session if counts[session] == 1 else f"{session}~{counts[session]}"


def _calls(
    thread: _Thread, thread_id: str, cheapness: dict[str, bool], claimed: set[_Node]
) -> Iterator[RecordedCall]:
    """Branches of one session share their first calls, which go to the first branch to claim them."""
    path, known = thread[-1].path, dict[int, Facts]()
    for line in thread:
        for seq, facts in line.replies.items():
            if line.is_exchange or not line.about.session or path[seq] not in claimed:
                known[seq] = known.get(seq, Facts()).over(facts)
    claimed.update(path[seq] for seq in known)
    turns = list(accumulate(int(isinstance(n.message, UserMessage) and not n.message.note) for n in path))
    for seq, facts in sorted(known.items()):
        cheap = cheapness.get(_plain_model(facts.model or ""))
        yield RecordedCall(run=f"{thread_id}#{turns[seq]}", seq=seq, cheap=cheap, **facts._asdict())


def _cheapness(config: Config) -> dict[str, bool]:
    """A model that serves both at the top and below it tells nothing."""
    *lower, top = (_plain_model(tier.model) for tier in config.tiers)
    return {model: model != top for model in set(lower) ^ {top}}


@cache
def _plain_model(model: str) -> str:
    """Without a gateway's prefix or a release date."""
    return _MODEL_TRIMMINGS.sub("", model[:200].casefold())


def _agent(name: str, prompt: str, tools: str) -> Agent:
    listed, specs = json.loads(tools or "[]"), {}
    for each in map(Fields, listed if isinstance(listed, list) else ()):
        tool = each.within("function") if each.has("function") else each
        if tool.name("name"):
            # A schema is held to what a call's name and arguments are, so that it can be sent again.
            schema = as_text(tool.get("parameters", "input_schema"))
            sound = sound_call(CallReader(Transcript()), LoggedCall("", tool.name("name"), schema))
            specs[sound.name] = ToolSpec(
                name=sound.name,
                description=as_text(tool.get("description")),
                parameters=sound.arguments or {"type": "object", "properties": {}},
            )
    return Agent(name=name or "assistant", prompt=prompt, tools=specs)
