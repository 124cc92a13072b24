"""The line at a gate.

A call that cannot go takes a ticket, and its step waits in its row. Whoever leaves the gate grants the next
tickets and wakes their steps. If only time is lacking, the first in line is woken to sit that out and then
do the same. So nobody polls, and the sweeper is needed only for long waits and after a crash.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from uptier.sharing.gate import Departure, Gate, Ticket
from uptier.store import gates, tickets
from uptier.store.query import Connection
from uptier_schemas.decisions import Claim, Ready, StepId
from uptier_schemas.snapshot import Limits

_HELD_SECONDS = 3
"""The longest wait that the first in line spends in a worker."""
# When a step looks for itself, in case whoever should have woken it has died.
_FIRST_LOOKS_SECONDS = 5
_OTHERS_LOOK_SECONDS = (60, 600)


class Arrival(NamedTuple):
    gate: str
    limits: Limits
    claim: Claim
    input_tokens: int


class Turn(NamedTuple):
    is_now: bool
    tokens: int = 0
    """What it has been charged for."""
    held_seconds: float = 0
    parked_seconds: float = 0
    is_paused: bool = False


class _Line:
    def __init__(self, connection: Connection, gate: Gate, now: float) -> None:
        self._connection, self._gate, self._now = connection, gate, now
        front = tickets.front(connection, gate.id)
        self.granted = [each for each in front if each.granted]
        self.waiting = [each for each in front if not each.granted]

    @property
    def wait_seconds(self) -> float:
        return self._gate.wait_seconds(self._now, len(self.granted))

    @property
    def first(self) -> StepId | None:
        return self._gate.next_of(self.waiting).step if self.waiting else None

    def move(self, used: bool) -> list[Ticket]:
        """Grant as many tickets as may go."""
        moved: list[Ticket] = []
        while self.waiting and not self.wait_seconds and len(moved) < tickets.FRONT:
            moved.append(ticket := self._gate.grant(self.waiting, self._now))
            ticket.used = used
            self.granted.append(ticket)
        tickets.grant(self._connection, self._gate.id, moved)
        return moved


def arrive(connection: Connection, arrivals: Sequence[Arrival]) -> list[Turn]:
    turns: dict[int, Turn] = {}
    for gate_id in {each.gate for each in arrivals}:
        here = [each for each in arrivals if each.gate == gate_id]
        turns.update(zip(map(id, here), _arrive(connection, gate_id, here), strict=True))
    return [turns[id(each)] for each in arrivals]


def _arrive(connection: Connection, gate_id: str, arrivals: list[Arrival]) -> list[Turn]:
    with gates.hold(connection, gate_id) as (gate, now):
        for name, limit in arrivals[-1].limits:
            setattr(gate, name, limit)
        is_paused = gate.paused_until > now
        asked = [(each.claim, each.input_tokens) for each in arrivals]
        joined = tickets.join(connection, gate_id, asked, is_paused)
        going = {step: row.tokens for step, row in joined.items() if row.used}
        if len(going) == len(joined):
            return [Turn(True, going[each.claim.id]) for each in arrivals]
        line = _Line(connection, gate, now)
        # Only a step that commits can wake others. So where there is a line, even its first parks first.
        if all(each.step in joined for each in line.waiting):
            going |= {each.step: each.tokens for each in line.move(used=True)}
        gate.note_line(bool(line.waiting), now)

    def turn(step: StepId) -> Turn:
        if step in going:
            return Turn(True, going[step])
        if step == line.first:
            held = line.wait_seconds if line.wait_seconds <= _HELD_SECONDS else 0
            return Turn(False, 0, held, _looks_after_seconds(line.wait_seconds), is_paused)
        soonest, latest = _OTHERS_LOOK_SECONDS
        waited = joined[step].waited_seconds if step in joined else 0
        return Turn(False, 0, 0, min(max(soonest, waited), latest), is_paused)

    return [turn(each.claim.id) for each in arrivals]


def depart(connection: Connection, departures: Sequence[tuple[Departure, bool]]) -> list[list[Ready]]:
    """Each comes with whether its thread will announce the steps that it is given."""
    woken: list[list[Ready]] = [[] for _ in departures]
    for gate_id in {each.gate for each, _ in departures}:
        here = [place for place, (each, _) in enumerate(departures) if each.gate == gate_id]
        herald = max(here, key=lambda place: departures[place][1])
        with gates.hold(connection, gate_id) as (gate, now):
            for place in here:
                gate.settle(departures[place][0], now)
            woken[herald] = _move_on(connection, gate, now, can_announce=departures[herald][1])
    return woken


def _move_on(connection: Connection, gate: Gate, now: float, can_announce: bool) -> list[Ready]:
    line = _Line(connection, gate, now)
    line.move(used=False)
    gate.note_line(bool(line.waiting), now)
    after_seconds = {each.step: 0.0 for each in line.granted if not each.used}
    if first := line.first:
        after_seconds[first] = _looks_after_seconds(line.wait_seconds)
    return tickets.call_up(connection, after_seconds, can_announce)


def _looks_after_seconds(wait_seconds: float) -> float:
    """For the first in line."""
    return _FIRST_LOOKS_SECONDS if wait_seconds == math.inf else max(0, wait_seconds - _HELD_SECONDS)


def close(
    connection: Connection, gate_id: str, change: Callable[[Gate, float], None], disperse: bool
) -> None:
    """Pause a gate or mark it down. With `disperse`, those in its line choose a deployment again."""
    with gates.hold(connection, gate_id) as (gate, now):
        was_open = max(gate.paused_until, gate.down_until) <= now
        change(gate, now)
        if disperse and was_open:
            tickets.call_up_all(connection, gate_id)
