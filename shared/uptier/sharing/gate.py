"""The rules of a gate, which stands before one model on one account: who may call it, and when."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from uptier_schemas.decisions import Settlement, StepId

BURST_SECONDS = 2
"""This much of an allowance may be taken at once. It comes out of the minute's, so no minute has more."""
DOWN_SECONDS = 15
MAX_OVERTAKES = 9

_LONGEST_BACKOFF_SECONDS = 60
_DOUBLINGS = 10
_LONGEST_DOUBLING_SECONDS = 4
_RELAPSE_CALLS = 4
_FIRST_CALL_SECONDS = 60
_FIRST_OUTPUT_TOKENS = 500
_LINE_SECONDS = 10
_DAY_SECONDS = 86_400


def backoff_seconds(failures: int, chance: float) -> float:
    return min(2.0 ** min(failures - 1, 10), _LONGEST_BACKOFF_SECONDS) * (1 + chance) / 2


@dataclass(slots=True)
class Ticket:
    step: StepId
    priority: int
    number: int
    tokens: int
    granted: bool = False
    used: bool = False


class Departure(NamedTuple):
    """A step is done at a gate for now, and gives back what it was charged for and has not used."""

    gate: str
    spare_requests: int = 0
    spare_tokens: int = 0
    """Negative if it has used more."""
    output_tokens: int | None = None

    @classmethod
    def after(cls, gate: str, charged_tokens: int, settlement: Settlement | None) -> Self:
        if settlement is None:
            return cls(gate, 1, charged_tokens)
        if settlement.estimated:
            return cls(gate)
        usage = settlement.usage
        counted = usage.prompt_tokens - usage.cache_read_tokens + usage.output_tokens
        return cls(gate, 0, charged_tokens - counted, None if settlement.error else usage.output_tokens)


@dataclass(slots=True)
class Gate:
    """Times are seconds since the epoch, by the database's clock."""

    id: str
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    concurrent_calls: int | None = None
    requests_until: float = 0
    tokens_until: float = 0
    """When what has been granted will have been earned. A call pays after it goes, so any size fits."""
    output_tokens: int | None = None
    """Of a usual reply."""
    overtaken: int = 0
    """How many calls in a row have gone before the oldest."""
    paused_until: float = 0
    strikes: int = 0
    """Pauses in a row."""
    doubling_seconds: float = 0
    """After a pause, the calls that have been let through double in this time."""
    passed: int = 0
    """Since the pause."""
    down_until: float = 0
    refuses: bool = False
    line_until: float = 0
    """Until then it is taken to have a line. One that is cancelled is not missed before the next call."""
    watched_until: float = 0
    """Until then claims tell of it, and calls come here even if they have no limits."""

    def wait_seconds(self, now: float, under_way: int) -> float:
        """Until another call may go. Infinite if one must end first."""
        if self.concurrent_calls and under_way >= self.concurrent_calls:
            return math.inf
        resumed = self.paused_until + self.doubling_seconds * math.log2(self.passed + 1)
        earned = max(self.requests_until, self.tokens_until) - BURST_SECONDS
        return max(0, resumed - now, earned - now)

    def next_of(self, line: list[Ticket]) -> Ticket:
        """By priority. Now and then the oldest goes instead, so that none starves."""
        if self.overtaken >= MAX_OVERTAKES:
            return min(line, key=lambda each: each.number)
        return min(line, key=lambda each: (-each.priority, each.number))

    def grant(self, line: list[Ticket], now: float) -> Ticket:
        """Take the next out of the line, and charge for it."""
        line.remove(ticket := self.next_of(line))
        self.overtaken = self.overtaken + 1 if any(each.number < ticket.number for each in line) else 0
        if not self.passed and self.doubling_seconds:
            self.paused_until = now  # however late the first call comes, the others follow gradually
        self.passed = min(self.passed + 1, 2**_DOUBLINGS - 1)
        ticket.granted = True
        ticket.tokens += _FIRST_OUTPUT_TOKENS if self.output_tokens is None else self.output_tokens
        self._charge(1, ticket.tokens, now)
        return ticket

    def settle(self, departure: Departure, now: float) -> None:
        self._charge(-departure.spare_requests, -departure.spare_tokens, now)
        if (latest := departure.output_tokens) is not None:
            usual = latest if self.output_tokens is None else self.output_tokens
            self.output_tokens = (3 * usual + latest) // 4

    def _charge(self, requests: int, tokens: int, now: float) -> None:
        def later(until: float, amount: int, per_minute: int | None) -> float:
            return max(until, now) + amount * (60 + BURST_SECONDS) / per_minute if per_minute else 0

        self.requests_until = later(self.requests_until, requests, self.requests_per_minute)
        self.tokens_until = later(self.tokens_until, tokens, self.tokens_per_minute)

    def pause(self, asked_seconds: float | None, now: float, chance: float) -> None:
        """The provider has said that it is busy. Calls that were refused together make one pause."""
        if now < self.paused_until:
            self.paused_until = max(self.paused_until, now + (asked_seconds or 0))
        else:
            self._begin_pause(asked_seconds, now, chance)
        self.watched_until = max(self.watched_until, self._recovered_at)

    def _begin_pause(self, asked_seconds: float | None, now: float, chance: float) -> None:
        is_relapse = self.passed <= _RELAPSE_CALLS and now < self._recovered_at
        self.strikes = self.strikes + 1 if is_relapse else 1
        backoff = backoff_seconds(self.strikes, chance)
        seconds = backoff if asked_seconds is None else asked_seconds
        self.paused_until, self.passed = now + seconds, 0
        self.doubling_seconds = min(max(seconds, backoff) / 4, _LONGEST_DOUBLING_SECONDS)

    def mark_down(self, refuses: bool, now: float) -> None:
        self.down_until, self.refuses = now + DOWN_SECONDS, refuses
        self.watched_until = max(self.watched_until, self.down_until)

    def note_line(self, has_line: bool, now: float) -> None:
        self.line_until = now + _LINE_SECONDS if has_line else 0
        # A value that seldom changes spares the index.
        far_off = (now // _DAY_SECONDS + 2) * _DAY_SECONDS
        self.watched_until = far_off if has_line else max(self.down_until, self._recovered_at)

    @property
    def _recovered_at(self) -> float:
        return self.paused_until + (
            _DOUBLINGS * self.doubling_seconds if self.passed else _FIRST_CALL_SECONDS
        )
