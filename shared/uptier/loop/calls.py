"""One model call: wait for its turn, reserve its greatest cost, make it now or in a batch, and settle it."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal

from uptier.errors import ContextOverflowError, ModelError, RetryLaterError, ThrottledError
from uptier.loop import settlements
from uptier.loop.money import out_of_money
from uptier.loop.retries import retry_or_fail
from uptier.loop.sharing import Sharing
from uptier.loop.situation import Situation
from uptier.providers import provider_for
from uptier.providers.base import Prompt
from uptier.routing.pricing import ONE_HOUR
from uptier.sharing.choice import choose
from uptier.sharing.gate import Departure
from uptier.store import batches, ledger, sessions
from uptier.store.budgets import Shortage
from uptier.store.commits import Work
from uptier.store.database import Database
from uptier.store.ledger import Reservation
from uptier.store.steps import StepStore
from uptier_schemas.config import Config
from uptier_schemas.decisions import Claim, Fail, Outcome, Retry, Settlement, Wait, new_id
from uptier_schemas.messages import Reply, Usage
from uptier_schemas.snapshot import Tier

_HIDDEN_PROMPT_TOKENS = 1000  # what a provider adds by itself, to explain tools for instance
_NOTE_ANSWERS_SECONDS = 30
_IN_A_BATCH = Wait("batch", "A call is in a Message Batch, which may take up to a day.")
_ERRORS = {kind.code: kind for kind in (ModelError, ContextOverflowError)}


@dataclass(frozen=True, slots=True)
class Call:
    rank: int
    reason: str
    prompt: Prompt
    limit: int
    """It is not made once the run has had this many."""
    on_reply: Callable[[Reply], Outcome]
    on_error: Callable[[ModelError, Retry | Fail | None], Outcome]
    """For an error that may pass, it is also given what trying again comes to."""
    settle: Callable[[Settlement, Usage | None, float], Settlement]
    """From the greatest cost, what the provider counted, and the seconds taken."""
    locks: bool = True


class Caller:
    def __init__(self, database: Database, steps: StepStore, config: Config) -> None:
        self._database = database
        self._steps = steps
        self._config = config
        self._sharing = Sharing(database, steps, config)
        self._settings = config.workers
        self._next_note: dict[str, float] = {}

    def make(self, situation: Situation, call: Call) -> Work | None:
        """None if another thread of the run got there first, so that the step must think again."""
        claim, tier = situation.claim, choose(situation.snapshot.tiers[call.rank], situation.claim)
        if tier.batched and (entry := self._database.run(batches.take_entry, claim.id)):
            return Work(self._from_batch(situation, call, tier, entry))
        body = provider_for(tier).encode(call.prompt)
        most_tokens = _most_tokens(claim, tier, call.prompt, body)
        greatest_usd = tier.greatest_cost_usd(most_tokens, call.prompt.ttl_seconds == ONE_HOUR)
        if greatest_usd and claim.cost_usd + greatest_usd > claim.budget_usd:
            spent_usd = self._database.run(ledger.spent_for_good, claim)
            return Work(out_of_money(claim, Shortage("run", claim.budget_usd, spent_usd), greatest_usd))
        turn = self._sharing.take_turn(situation, tier, call.prompt)
        if turn is None:
            return self._reserve_and_send(situation, call, tier, body, greatest_usd)
        if not turn.is_now:
            retry = self._sharing.wait(tier, turn)
            is_long_pause = turn.is_paused and not turn.held_seconds  # which a summary need not sit out
            outcome = call.on_error(ThrottledError(retry.note), retry) if is_long_pause else retry
            return Work(outcome, departure=Departure(tier.gate))
        work = self._reserve_and_send(situation, call, tier, body, greatest_usd)
        return work and replace(work, departure=Departure.after(tier.gate, turn.tokens, work.settlement))

    def _reserve_and_send(
        self, situation: Situation, call: Call, tier: Tier, body: bytes, greatest_usd: Decimal
    ) -> Work | None:
        reservation = self._reservation(situation, call, tier, greatest_usd)
        granted = (
            self._database.run(batches.enter, reservation, tier, body)
            if tier.batched
            else self._steps.reserve(reservation)
        )
        if isinstance(granted, Shortage):
            return Work(out_of_money(situation.claim, granted, greatest_usd))
        if not granted:
            return None
        at_most = Settlement(reservation.call_id, Usage(), greatest_usd, estimated=True)
        return Work(_IN_A_BATCH) if tier.batched else self._send(situation, call, tier, body, at_most)

    def _reservation(
        self, situation: Situation, call: Call, tier: Tier, greatest_usd: Decimal
    ) -> Reservation:
        claim = situation.claim
        lock_name = situation.snapshot.lock_name(claim.agent) if call.locks else ""
        if call.locks and call.rank > situation.standing.lock:
            self._database.run(sessions.raise_lock, claim.session_id, lock_name, call.rank)
            claim.locks[lock_name] = call.rank
        return Reservation(
            claim=claim,
            call_id=new_id("call"),
            agent=call.prompt.agent.name,
            rank=call.rank,
            tier=tier.name,
            model=tier.model,
            reason=call.reason,
            reserved_usd=greatest_usd,
            lock_name=lock_name,
            call_limit=call.limit,
            daily_budget=self._config.daily_budget(claim.tenant),
        )

    def _send(self, situation: Situation, call: Call, tier: Tier, body: bytes, at_most: Settlement) -> Work:
        began = time.monotonic()
        try:
            reply, usage = provider_for(tier).send(call.prompt, body, self._settings.model_timeout_seconds)
        except ModelError as error:
            outcome = self._after_error(situation, call, tier, error)
            return Work(outcome, settlements.of_error(tier, at_most, error), time.monotonic() - began)
        seconds = time.monotonic() - began
        if time.monotonic() >= self._next_note.get(account := tier.account, 0):
            self._next_note[account] = time.monotonic() + _NOTE_ANSWERS_SECONDS
            self._database.run(ledger.note_answer, account)
        settlement = settlements.at_deployment(tier, call.settle(at_most, usage, seconds), usage)
        return Work(call.on_reply(reply), settlement, seconds)

    def _from_batch(self, situation: Situation, call: Call, tier: Tier, entry: batches.Entry) -> Outcome:
        """Whoever fetched the result has settled the call."""
        if entry.reply:
            return call.on_reply(Reply.model_validate_json(entry.reply))
        if entry.error_code:
            error = _ERRORS.get(entry.error_code, RetryLaterError)(entry.error or "")
            return self._after_error(situation, call, tier, error)
        return _IN_A_BATCH

    def _after_error(self, situation: Situation, call: Call, tier: Tier, error: ModelError) -> Outcome:
        claim, whole = situation.claim, situation.snapshot.tiers[call.rank]
        if failover := self._sharing.report(claim, whole, tier, error):
            return failover
        if not isinstance(error, RetryLaterError):
            return call.on_error(error, None)
        silences = (self._database.run(ledger.silent_seconds, each.account) for each in whole.deployed)
        silence = min((each for each in silences if each is not None), default=None)
        return call.on_error(
            error, retry_or_fail(claim, error, self._settings.max_attempts, silence, random.random())
        )


def _most_tokens(claim: Claim, tier: Tier, prompt: Prompt, body: bytes) -> int:
    """No tokenizer makes more than one token of a byte. Another deployment was shown other thinking."""
    is_counted = prompt.counted_tokens and claim.affinity and claim.affinity.gate in (None, tier.gate)
    grown = prompt.counted_tokens + prompt.transcript.bytes_from(prompt.counted_messages)
    return (grown if is_counted else len(body)) + _HIDDEN_PROMPT_TOKENS
