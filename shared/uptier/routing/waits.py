"""How likely a thread is to wait longer than the short cache lasts, but not longer than the long one."""

from dataclasses import dataclass

from uptier.routing.pricing import FIVE_MINUTES, ONE_HOUR

_REMEMBERED_CALLS = 200


def is_long(idle_seconds: float | None) -> bool:
    return idle_seconds is not None and FIVE_MINUTES <= idle_seconds < ONE_HOUR


@dataclass(slots=True)
class Habit:
    """The waits of one agent, over all its threads."""

    calls: int = 0
    long_share: float = 0

    def note(self, idle_seconds: float | None) -> None:
        """A call is about to be made. A thread's first has no wait before it, as its last has none after."""
        self.calls = min(self.calls + 1, _REMEMBERED_CALLS)
        self.long_share += (is_long(idle_seconds) - self.long_share) / self.calls

    def long_wait_probability(self, long_waits: int, waits: int) -> float:
        """For a thread with this history, to which the agent's habit counts as one more wait."""
        return min(1, (long_waits + self.long_share) / (waits + 1))
