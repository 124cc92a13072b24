"""The recorded state that a step decides from."""

from dataclasses import dataclass

from uptier.routing import waits
from uptier.routing.policy import Standing
from uptier.routing.pricing import Outlook
from uptier.transcript import BYTES_PER_TOKEN, Transcript
from uptier_schemas.decisions import Affinity, Cap, Claim
from uptier_schemas.snapshot import Agent, Snapshot


@dataclass(frozen=True, slots=True)
class Situation:
    snapshot: Snapshot
    claim: Claim
    transcript: Transcript

    @property
    def agent(self) -> Agent:
        return self.snapshot.agents[self.claim.agent]

    @property
    def standing(self) -> Standing:
        return self.standing_of(self.claim.agent)

    def standing_of(self, agent: str) -> Standing:
        return Standing(self.snapshot, agent, self.claim.locks, self.claim.pin, self.claim.local_only)

    @property
    def counted(self) -> Affinity | None:
        """The last call, if its tokens were counted and the next prompt will begin with them."""
        affinity = self.claim.affinity
        return (
            affinity
            if affinity and affinity.tokens and self.transcript.continues(affinity.messages)
            else None
        )

    @property
    def prompt_tokens(self) -> int:
        """What the last call was counted at, and an estimate for what has been added since."""
        if affinity := self.counted:
            return affinity.tokens + self.transcript.bytes_from(affinity.messages) // BYTES_PER_TOKEN
        return (self.agent.prefix_bytes + self.transcript.bytes_from(0)) // BYTES_PER_TOKEN

    @property
    def warm_tokens(self) -> int:
        """What the model of the last call still has in its cache."""
        affinity, idle_seconds = self.counted, self.claim.idle_seconds
        return affinity.tokens if affinity and (idle_seconds or 0) < affinity.ttl_seconds else 0

    @property
    def long_waits(self) -> int:
        """The thread's, with the one that ends now."""
        affinity = self.claim.affinity
        return affinity.long_waits + waits.is_long(self.claim.idle_seconds) if affinity else 0

    def outlook(self, tier: int) -> Outlook:
        """For going on with this tier."""
        is_unchanged = self.claim.affinity and self.claim.affinity.tier == tier
        return Outlook(
            self.prompt_tokens, self.warm_tokens if is_unchanged else 0, len(self.transcript.rounds)
        )

    @property
    def call_limit(self) -> int:
        """The cap on model calls, less the one that is kept for the lead's closing answer."""
        return self.claim.max_model_calls - (not self.snapshot.order)

    @property
    def cap_reached(self) -> Cap | None:
        claim = self.claim
        if claim.tool_calls > claim.max_tool_calls:
            return "tool_calls"
        if claim.working_seconds >= claim.max_working_seconds:
            return "working_seconds"
        return "model_calls" if claim.model_calls >= self.call_limit else None
