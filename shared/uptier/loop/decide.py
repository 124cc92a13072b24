"""The `decide` step: reserve a call's greatest cost, make the call, and work out what it came to."""

import random
import time
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache

from uptier.errors import ContextOverflowError, ModelError, RetryLaterError
from uptier.loop import compaction, endings, replies, settlements
from uptier.loop.compaction import Summarise
from uptier.loop.planning import Ask, plan
from uptier.loop.retries import retry_or_fail
from uptier.loop.situation import Situation
from uptier.memory.shortterm import SUMMARY
from uptier.providers import provider_for
from uptier.providers.base import Prompt, Provider
from uptier.routing.pricing import ONE_HOUR
from uptier.routing.waits import Habit
from uptier.store import ledger, sessions
from uptier.store.commits import Work
from uptier.store.database import Database
from uptier.store.steps import StepStore
from uptier_schemas.base import storable
from uptier_schemas.config import WorkerConfig
from uptier_schemas.decisions import (
    Claim,
    Continue,
    Fail,
    Outcome,
    Retry,
    Settlement,
    StepInput,
    Wait,
    new_id,
)
from uptier_schemas.messages import Usage

_HIDDEN_PROMPT_TOKENS = 1000  # what a provider adds by itself, to explain tools for instance
_NOTE_ANSWERS_SECONDS = 30


class Decider:
    def __init__(self, database: Database, steps: StepStore, settings: WorkerConfig) -> None:
        self._database = database
        self._steps = steps
        self._settings = settings
        self._next_note: dict[str, float] = {}
        self._habit = lru_cache(maxsize=10_000)(lambda tenant, agent: Habit())

    def decide(self, situation: Situation, reread: Callable[[], Situation]) -> Work:
        while True:
            ask = plan(situation)
            if not isinstance(ask, Ask | Summarise):
                return Work(ask)
            claim, tier = situation.claim, situation.snapshot.tiers[ask.tier]
            prompt = (
                self._prompt(situation, ask)
                if isinstance(ask, Ask)
                else compaction.prompt_for(situation, ask)
            )
            body = provider_for(tier).encode(prompt)
            greatest_usd = tier.greatest_cost_usd(_most_tokens(prompt, body), prompt.ttl_seconds == ONE_HOUR)
            if greatest_usd and claim.cost_usd + greatest_usd > claim.budget_usd:
                return Work(self._out_of_money(claim, greatest_usd))
            if call_id := self._reserve(situation, ask, prompt.agent.name, greatest_usd):
                at_most = Settlement(call_id, Usage(), greatest_usd, estimated=True)
                return self._call(situation, ask, prompt, body, at_most)
            situation = reread()  # another thread of the run got there first

    def _prompt(self, situation: Situation, ask: Ask) -> Prompt:
        claim, transcript, tier = situation.claim, situation.transcript, situation.snapshot.tiers[ask.tier]
        habit = self._habit(claim.tenant, claim.agent)
        habit.note(claim.idle_seconds)
        long_wait_probability = habit.long_wait_probability(situation.long_waits, transcript.replies)
        ttl_seconds = situation.outlook(ask.tier).ttl_seconds(tier, long_wait_probability)
        prompt = Prompt(
            situation.agent,
            transcript,
            claim.snapshot_id,
            ask.answer_only,
            situation.prompt_tokens,
            ttl_seconds=ttl_seconds,
        )
        if (counted := situation.counted) and counted.model == tier.model:
            return replace(prompt, counted_tokens=counted.tokens, counted_messages=counted.messages)
        return prompt

    def _reserve(
        self, situation: Situation, ask: Ask | Summarise, agent: str, greatest_usd: Decimal
    ) -> str | None:
        claim, tier = situation.claim, situation.snapshot.tiers[ask.tier]
        own = ask if isinstance(ask, Ask) else None  # a summary is no part of the thread, so it has no lock
        reservation = ledger.Reservation(
            claim=claim,
            call_id=new_id("call"),
            agent=agent,
            rank=ask.tier,
            tier=tier.name,
            model=tier.model,
            reason=own.reason if own else SUMMARY,
            reserved_usd=greatest_usd,
            lock_name=situation.snapshot.lock_name(claim.agent) if own else "",
            call_limit=claim.max_model_calls if own and own.cap else situation.call_limit,
        )
        if own and ask.tier > situation.standing.lock:
            self._database.run(sessions.raise_lock, claim.session_id, reservation.lock_name, ask.tier)
            claim.locks[reservation.lock_name] = ask.tier
        return reservation.call_id if self._steps.reserve(reservation) else None

    def _out_of_money(self, claim: Claim, greatest_usd: Decimal) -> Outcome:
        spent_usd = self._database.run(ledger.spent_for_good, claim)
        if spent_usd + greatest_usd <= claim.budget_usd:
            return Retry(0, "The rest of the budget is reserved for calls that are under way.", excused=True)
        return Wait(
            "budget",
            f"The next call could cost ${greatest_usd:.4f}, "
            f"and ${spent_usd:.4f} of the ${claim.budget_usd} budget is spent.",
        )

    def _call(
        self, situation: Situation, ask: Ask | Summarise, prompt: Prompt, body: bytes, at_most: Settlement
    ) -> Work:
        tier, began = situation.snapshot.tiers[ask.tier], time.monotonic()
        provider = provider_for(tier)
        try:
            reply, usage = provider.send(prompt, body, self._settings.model_timeout_seconds)
        except ModelError as error:
            outcome = self._after_error(situation, ask, provider, error)
            return Work(outcome, settlements.of_error(tier, at_most, error), time.monotonic() - began)
        seconds = time.monotonic() - began
        if time.monotonic() >= self._next_note.get(provider.account, 0):
            self._next_note[provider.account] = time.monotonic() + _NOTE_ANSWERS_SECONDS
            self._database.run(ledger.note_answer, provider.account)
        if isinstance(ask, Summarise):
            return Work(
                compaction.on_summary(situation, ask, reply),
                settlements.of_usage(tier, at_most, usage),
                seconds,
            )
        settlement = settlements.of_reply(situation, ask.tier, prompt, at_most, usage, seconds)
        return Work(
            replies.on_reply(situation, reply, ask.tier, ask.answer_only, ask.cap), settlement, seconds
        )

    def _after_error(
        self, situation: Situation, ask: Ask | Summarise, provider: Provider, error: ModelError
    ) -> Outcome:
        if isinstance(ask, Summarise) and not (
            isinstance(error, RetryLaterError) and ask.tier == ask.then.tier
        ):
            return compaction.on_summary(situation, ask, None)
        if isinstance(error, RetryLaterError):
            silence = self._database.run(ledger.silent_seconds, provider.account)
            return retry_or_fail(
                situation.claim, error, self._settings.max_attempts, silence, random.random()
            )
        if isinstance(ask, Ask) and ask.cap:
            return endings.stop_at_cap(situation, ask.cap)
        if not isinstance(error, ContextOverflowError):
            return Fail(error.code, str(error))
        if situation.standing.can_rise_from(ask.tier):
            return Continue("route", StepInput(overflow=storable(str(error)), tier=ask.tier))
        return compaction.or_give_up(situation, storable(str(error)))


def _most_tokens(prompt: Prompt, body: bytes) -> int:
    """No tokenizer makes more than one token of a byte."""
    grown = prompt.counted_tokens + prompt.transcript.bytes_from(prompt.counted_messages)
    return (grown if prompt.counted_tokens else len(body)) + _HIDDEN_PROMPT_TOKENS
