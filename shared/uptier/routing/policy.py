"""Turn demands into a tier: never below the lock, and never off this site for `local_only` work."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from uptier.errors import RefusedError
from uptier.routing.evidence import Demand
from uptier_schemas.decisions import StepKind
from uptier_schemas.snapshot import Snapshot

DOES_NOT_FIT = "context does not fit"


class Choice(NamedTuple):
    tier: int
    reason: str
    wanted_higher: bool = False
    """A higher tier was called for, and `local_only` barred it."""


@dataclass(frozen=True, slots=True)
class Standing:
    """Where one agent stands on its session's ladder."""

    snapshot: Snapshot
    agent: str
    locks: dict[str, int]
    pin: int | None
    local_only: bool

    @property
    def lock(self) -> int:
        return self.locks.get(self.snapshot.lock_name(self.agent), 0)

    @property
    def floor(self) -> int:
        return max(self.lock, self.snapshot.agents[self.agent].min_tier)

    @property
    def calls_no_model(self) -> bool:
        return bool(self.snapshot.order) and self.agent == self.snapshot.lead

    @property
    def can_stay_local(self) -> bool:
        """Whether this agent could go on if its session became `local_only`."""
        return self.calls_no_model or any(self.snapshot.tiers[rank].local for rank in self._within_reach)

    @property
    def _within_reach(self) -> Sequence[int]:
        return range(self.lock, len(self.snapshot.tiers)) if self.pin is None else [self.pin]

    def can_rise_from(self, tier: int) -> bool:
        """Whether there is anything for `route` to decide."""
        return self.pin is None and tier < len(self.snapshot.tiers) - 1 and not self.calls_no_model

    @property
    def next_step(self) -> StepKind:
        """The step that comes before this agent's next call."""
        if self.snapshot.questions_per_call:
            return "review"
        return "route" if self.can_rise_from(self.floor) else "decide"

    def permitted(self) -> list[int]:
        """The tiers that this agent may use, lowest first. Never empty."""
        tiers = self.snapshot.tiers
        if self.pin is not None and self.pin < self.floor:
            why = "has already reached in this session" if self.pin < self.lock else "needs"
            raise RefusedError(
                f"The run is pinned to {tiers[self.pin].name}, below {tiers[self.floor].name}, which "
                f"the {self.agent} {why}. Pin a higher tier, or none."
            )
        permitted = [rank for rank in self._within_reach if tiers[rank].local or not self.local_only]
        if not permitted:
            raise RefusedError(f"This work is local_only, but {self._why_nothing_is_local()}")
        return permitted

    def _why_nothing_is_local(self) -> str:
        tiers = self.snapshot.tiers
        if not any(tier.local for tier in tiers):
            return "no tier is marked `local = true`."
        if self.pin is not None:
            return f"the pinned tier {tiers[self.pin].name} is not local."
        return f"its {self.agent} has already reached {tiers[self.lock].name}. Start a new session."

    def choose(self, demands: Iterable[Demand | None], prompt_tokens: int) -> Choice | None:
        """The lowest permitted tier that meets every demand, or comes closest. None if none has room."""
        tiers = self.snapshot.tiers
        minimum = Demand(self.snapshot.agents[self.agent].min_tier, f"minimum tier of {self.agent}")
        permitted = self.permitted()
        fitting = [rank for rank in permitted if tiers[rank].holds(prompt_tokens)]
        if not fitting:
            return None
        wanted = max((each for each in (minimum, *demands) if each), key=lambda each: each.tier)
        tier = next((rank for rank in fitting if rank >= wanted.tier), fitting[-1])
        if self.pin is not None:
            return Choice(tier, "pinned")
        if any(wanted.tier <= rank < tier for rank in permitted):
            return Choice(tier, DOES_NOT_FIT)
        reason = wanted.reason if wanted.tier > permitted[0] < tier else self._why_stay()
        return Choice(tier, reason, wanted_higher=self.local_only and tier < min(wanted.tier, len(tiers) - 1))

    def _why_stay(self) -> str:
        if len(self.snapshot.tiers) == 1:
            return "only tier"
        return "locked" if self.lock else "lowest local tier" if self.local_only else "lowest tier"
