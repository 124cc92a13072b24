"""A call's dealings with its gate: waiting for its turn, and telling all workers what the server has said."""

import random
import time
from dataclasses import replace

import structlog

from uptier.errors import ModelError, ModelUnreachableError, RetryLaterError, ThrottledError
from uptier.ladder import limits_by_gate
from uptier.loop.retries import fail_over
from uptier.loop.situation import Situation
from uptier.providers.base import Prompt
from uptier.providers.failures import AccessError, ServerError
from uptier.sharing.choice import choose
from uptier.sharing.gate import DOWN_SECONDS, Gate
from uptier.store import lines
from uptier.store.database import Database
from uptier.store.lines import Arrival, Turn
from uptier.store.steps import StepStore
from uptier_schemas.config import Config
from uptier_schemas.decisions import Claim, Retry, Trouble
from uptier_schemas.snapshot import Limits, Tier

log = structlog.get_logger()


class Sharing:
    def __init__(self, database: Database, steps: StepStore, config: Config) -> None:
        self._database = database
        self._steps = steps
        self._limits = limits_by_gate(config)
        self._max_attempts = config.workers.max_attempts

    def take_turn(self, situation: Situation, deployment: Tier, prompt: Prompt) -> Turn | None:
        """None for a call that need not ask."""
        claim, gate = situation.claim, deployment.gate
        limits = self._limits.get(gate, deployment.limits)  # a session's own may be out of date
        if deployment.batched or not (limits or gate in claim.troubles or gate == claim.waited_at):
            return None
        is_paused = claim.troubles.get(gate, Trouble()).paused_seconds
        if gate == claim.waited_at and claim.granted_tokens is not None and not is_paused:
            return Turn(True, claim.granted_tokens)
        is_warm = prompt.counted_tokens and claim.affinity and claim.affinity.gate == gate
        tokens = prompt.tokens - (situation.warm_tokens if is_warm else 0)
        return self._steps.arrive(Arrival(gate, limits or Limits(), claim, tokens))

    def wait(self, deployment: Tier, turn: Turn) -> Retry:
        time.sleep(turn.held_seconds)
        why = "has asked for a pause" if turn.is_paused else "is at its limit"
        note = f"Tier {deployment.name} ({deployment.model}) {why}, and the call waits for its turn."
        return Retry(turn.parked_seconds, note, excused=True)

    def report(self, claim: Claim, tier: Tier, deployment: Tier, error: ModelError) -> Retry | None:
        """Share what an error says of the deployment. Returns the move to another, if there is one."""
        trouble = _trouble(claim, error, has_others=len(tier.deployed) > 1)
        if trouble is None:
            return None
        troubles = claim.troubles | {deployment.gate: trouble}
        other = choose(tier, replace(claim, troubles=troubles)).gate
        there = troubles.get(other, Trouble())
        is_better = not there.refuses and (trouble.refuses or not there.down_seconds)
        moves = other != deployment.gate and is_better

        def change(gate: Gate, now: float) -> None:
            if isinstance(error, ThrottledError):
                gate.pause(error.after_seconds, now, random.random())
            else:
                gate.mark_down(trouble.refuses, now)

        self._database.run(lines.close, deployment.gate, change, disperse=moves and not there.paused_seconds)
        if trouble.down_seconds:
            log.warning("deployment down", tier=tier.name, deployment=deployment.gate, why=error.code)
        return fail_over(claim, error, len(tier.deployed), self._max_attempts) if moves else None


def _trouble(claim: Claim, error: ModelError, has_others: bool) -> Trouble | None:
    if isinstance(error, ThrottledError):
        seconds = 1 if error.after_seconds is None else error.after_seconds
        return Trouble(paused_seconds=seconds) if seconds else None
    # One broken stream says little, and every thread that moves loses its cache.
    breaks_again = isinstance(error, RetryLaterError) and claim.attempt - claim.excused > 1
    if has_others and (breaks_again or isinstance(error, AccessError | ServerError | ModelUnreachableError)):
        return Trouble(down_seconds=DOWN_SECONDS, refuses=isinstance(error, AccessError))
    return None
