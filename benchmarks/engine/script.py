"""What the model says, and how it knows that a request holds its whole thread.

An agent calls one tool a round and then answers. A supervisor shares the rounds out, to one specialist after
the other, and then answers.
"""

import itertools
import re
from dataclasses import dataclass, field

import orjson

from benchmarks.engine.agent import SPECIALISTS, TOOLS
from tests.simulator import Call, Reply
from tests.simulator.script import Request, Usage

ANSWER = "That is everything."

_JOB = re.compile(r"(\d+) rounds for (job|part) \d+")
_CALL_ID = b'"toolu_'
_REPLY_START = b'{"role":"assistant"'
_THREAD_DIGITS = 8


def task(rounds, number):
    return f"{rounds} rounds for job {number}"


def model_calls(rounds, team):
    """Of one run. No two of them overlap."""
    return rounds + 1 + (2 * len(SPECIALISTS) if team else 0)


@dataclass(slots=True)
class Thread:
    number: int
    job: str
    rounds: int
    supervises: bool
    is_lead: bool
    calls: list = field(default_factory=list)  # each with the text that its result must hold
    answered_by: str | None = None
    tokens: int = 0
    # The start of the last request, which need not be read again, and what that request said beside messages.
    checked: bytes | None = None
    checked_rounds: int = 0
    options: dict = field(default_factory=dict)

    def read(self, raw):
        """Check the rounds that are new, or all of them if the request does not begin as the last one did."""
        if self.checked and raw.startswith(self.checked):
            body = self.options | orjson.loads(b'{"messages":[' + raw[len(self.checked) :])
            calls, messages = self.calls[self.checked_rounds :], body.pop("messages")
        else:
            body = orjson.loads(raw)
            calls, (first, *messages) = self.calls, body.pop("messages")
            assert self.job in _text(first["content"]), "the task is missing"
        assert len(messages) == 2 * len(calls), "a round is missing, or a call is made twice"
        for (call, expected), asked, told in zip(calls, messages[::2], messages[1::2], strict=True):
            made, (result,) = asked["content"][-1], told["content"]
            assert (made["id"], made["name"], made["input"]) == (call.id, call.name, call.arguments)
            assert result["tool_use_id"] == call.id
            assert expected in _text(result["content"]), "a result is not what the tool gave"
        assert self.supervises or len(body["tools"]) >= len(TOOLS), "tools are missing"

        # The last two rounds are left out, as cache breakpoints move through them.
        end = raw.rfind(_REPLY_START, 0, max(raw.rfind(_REPLY_START), 0))
        self.checked, self.checked_rounds = raw[:end] if end > 0 else None, len(self.calls) - 2
        self.options = body

    def next_call(self):
        done = len(self.calls)
        call_id = f"toolu_{self.number:0{_THREAD_DIGITS}}{done:04}"
        if done == (len(SPECIALISTS) if self.supervises else self.rounds):
            return None
        if self.supervises:
            brief = f"{len(range(done, self.rounds, len(SPECIALISTS)))} rounds for part {self.number}"
            call, expected = Call("delegate", {"agent": SPECIALISTS[done], "brief": brief}, call_id), ANSWER
        else:
            call = Call(f"lookup_{done % len(TOOLS)}", {"query": self.job, "page": done}, call_id)
            expected = TOOLS[call.name](**call.arguments)
        self.calls.append((call, expected))
        return call


class Script:
    def __init__(self, tally):
        self._tally = tally
        self._threads = {}
        self._numbers = itertools.count()

    def answer(self, raw):
        """The request with its usage, and the reply. Raises if the request is not the one that is due."""
        thread, tally = self._thread_of(raw), self._tally
        thread.read(raw)
        model, tokens = thread.options["model"], len(raw) // 4
        usage = Usage(cache_read=thread.tokens, cache_write_5m=max(tokens - thread.tokens, 0), output=20)
        request = Request("anthropic", model, thread.options.get("stream", False), {}, {}, usage=usage)
        thread.tokens = tokens
        if thread.answered_by:  # a router may doubt an answer, and ask a better model
            assert thread.answered_by != model, "an answer is asked for twice"
            thread.answered_by = model
            return request, Reply(ANSWER)
        tally.calls += 1
        if call := thread.next_call():
            return request, Reply("Let me look.", [call])
        thread.answered_by, thread.checked = model, None
        tally.answers += thread.is_lead
        return request, Reply(ANSWER)

    def _thread_of(self, raw):
        if (start := raw.rfind(_CALL_ID)) >= 0:
            start += len(_CALL_ID)
            return self._threads[int(raw[start : start + _THREAD_DIGITS])]
        body = orjson.loads(raw)
        # A specialist may be shown the user's task as well as its brief.
        job = max(_JOB.finditer(_text(body["messages"][0]["content"])), key=lambda each: each[2] == "part")
        supervises = any(each["name"] == "delegate" for each in body["tools"])
        thread = Thread(next(self._numbers), job[0], int(job[1]), supervises, is_lead=job[2] == "job")
        self._threads[thread.number] = thread
        return thread


def _text(content):
    return content if isinstance(content, str) else "".join(block["text"] for block in content)
