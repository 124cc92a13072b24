"""The work that is done under faults, and the model that plays it and records all that it is asked."""

import random
import re
import time
from collections import Counter, deque
from dataclasses import replace
from decimal import Decimal
from itertools import cycle
from typing import NamedTuple

from benchmarks.chaos import tools
from tests.harness import HAIKU, SONNET, is_supervisor
from tests.simulator import Call, Fault, Reply

LADDER = (HAIKU, SONNET)
CAPPED_TENANT = "capped"
_SPECIALISTS = ("clerk", "auditor")
_TOOL_ROUNDS = (("look_up", "upsert"), ("send",))
_STAMP = re.compile(r"\[reply (\d+)\]")
# Replies come close to their limit, as a budget is easy to keep when far more is reserved than spent.
_MAX_OUTPUT_TOKENS, _MUSING = 600, "Let me see. " * 120


def tiers(url, **more):
    return [
        {"name": name, "provider": "anthropic", "model": model, "base_url": url, **more}
        for name, model in zip(("STANDARD", "ADVANCED"), LADDER, strict=True)
    ]


def settings(url):
    return {
        "tools": [tools.__name__],
        "tiers": tiers(url, max_output_tokens=_MAX_OUTPUT_TOKENS),
        "agents": {name: {"prompt": f"You are the {name}.", "tools": ["*"]} for name in _SPECIALISTS},
        "teams": {"default": {"agents": list(_SPECIALISTS)}},
    }


class Job(int):
    """Its number decides what is particular to it."""

    task = property(lambda self: f"Settle account {self:d}.")
    tenant = property(lambda self: CAPPED_TENANT if self % 5 == 0 else "free")
    is_tight = property(lambda self: self % 7 == 1, doc="Its first budget is too small.")
    elevates = property(lambda self: self % 3 == 0, doc="The cheap model fails the clerk's first visit.")

    @property
    def visits(self):
        """Who works in each of the supervisor's rounds. A second visit shows whether the lock has held."""
        return [_SPECIALISTS, _SPECIALISTS[:1]] if self.elevates else [_SPECIALISTS]

    @property
    def labels(self):
        """Of every tool call that it takes."""
        return [
            Place(self, agent, visit, round_).label(tool)
            for visit, agents in enumerate(self.visits)
            for agent in agents
            for round_, names in enumerate(_TOOL_ROUNDS)
            for tool in names
        ]


class Place(NamedTuple):
    """What a reply is for. An agent's places are in order."""

    job: Job
    agent: str
    visit: int
    round: int

    def label(self, tool):
        return f"{tool} {self.job:d} {self.agent} {self.visit}"


class Payment(NamedTuple):
    """A billed call. Its position in the record is the number with which its reply is stamped."""

    place: Place
    model: str
    worker: str
    history: list[int]
    """The replies that the request held."""
    began: float
    ended: float
    is_cut: bool
    usd: Decimal


def stamps_in(text):
    return [int(number) for number in _STAMP.findall(text)]


class Model:
    def __init__(self, seed, call_seconds, spell_seconds):
        self.troubles = Counter()
        self._random, self._call_seconds = random.Random(seed), call_seconds
        self._coming, self._answered = deque(), []
        self._spell, self._spell_ends, self._spell_seconds = None, 0, spell_seconds
        self._cuts = cycle(("abort", "clean", "overloaded"))

    @property
    def payments(self):
        """The simulator prices a request only after the script has answered it."""
        return [payment._replace(usd=request.cost) for payment, request in self._answered]

    def trouble(self, kind):
        """For a spell, which begins with the first request that meets it."""
        if kind not in self._coming:
            self._coming.append(kind)

    def _trouble_now(self):
        if time.monotonic() > self._spell_ends:
            self._spell = self._coming.popleft() if self._coming else None
            self._spell_ends = time.monotonic() + self._spell_seconds if self._spell else 0
        return self._spell

    def __call__(self, request):
        trouble = self._trouble_now()
        self.troubles[trouble] += 1
        if trouble == "provider_429":
            return Fault(429, retry_after=1)
        if trouble == "provider_529":
            return Fault(529)
        place, seconds = _place_of(request), self._random.uniform(*self._call_seconds)
        replies = [each["content"] for each in request.body["messages"] if each["role"] == "assistant"]
        worker, now = request.headers["x-api-key"], time.time()
        reply = _reply(request, place, f"[reply {len(self._answered)}]")
        payment = Payment(
            place,
            request.model,
            worker,
            stamps_in(str(replies)),
            now,
            now + seconds,
            bool(trouble),
            Decimal(0),
        )
        self._answered.append((payment, request))
        return replace(reply, delay_seconds=seconds, cut=next(self._cuts) if trouble else None)


def _place_of(request):
    job = Job(re.search(r"account (\d+)", request.user_texts[0])[1])
    if is_supervisor(request):
        return Place(job, "supervisor", 0, request.rounds)
    agent, visit = re.search(r"(\w+), visit (\d)", request.user_texts[0]).groups()
    return Place(job, agent, int(visit), request.rounds)


def _reply(request, place, stamp):
    if place.job.elevates and place[1:] == ("clerk", 0, 1) and request.model == HAIKU:
        return Reply("")
    if calls := _calls(place):
        return Reply(f"{stamp} {_MUSING}", calls)
    return Reply(" ".join([stamp, *(_STAMP.sub("", result.text).strip() for result in request.results)]))


def _calls(place):
    rounds = place.job.visits if place.agent == "supervisor" else _TOOL_ROUNDS
    return [
        Call("delegate", {"agent": name, "brief": f"{name}, visit {place.round}"})
        if place.agent == "supervisor"
        else Call(name, {"label": place.label(name)})
        for name in (rounds[place.round] if place.round < len(rounds) else ())
    ]
