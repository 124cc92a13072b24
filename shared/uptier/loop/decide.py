"""The `decide` step: work out which call to make, and what its reply or its error leads to."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from uptier.errors import ContextOverflowError, ModelError
from uptier.loop import compaction, endings, replies, settlements
from uptier.loop.calls import Call, Caller
from uptier.loop.compaction import Summarise
from uptier.loop.planning import Ask, plan
from uptier.loop.situation import Situation
from uptier.memory.shortterm import SUMMARY
from uptier.providers.base import Prompt
from uptier.routing.waits import Habit
from uptier.store.commits import Work
from uptier.store.database import Database
from uptier_schemas.base import storable
from uptier_schemas.decisions import Continue, Fail, Outcome, Retry, StepInput


class Decider:
    def __init__(self, database: Database, caller: Caller) -> None:
        self._database = database
        self._caller = caller
        self._habit = lru_cache(maxsize=10_000)(lambda tenant, agent: Habit())

    def decide(self, situation: Situation, reread: Callable[[], Situation]) -> Work:
        while isinstance(call := self._next(situation), Call):
            if work := self._caller.make(situation, call):
                return work
            situation = reread()
        return Work(call)

    def _next(self, situation: Situation) -> Call | Outcome:
        if lookup := situation.claim.input.lookup:
            from uptier.loop.review import call_for  # slow to import, and many workers never need it

            return call_for(situation, lookup, self._database)
        ask = plan(situation)
        if isinstance(ask, Summarise):
            return _summary(situation, ask)
        return self._turn(situation, ask) if isinstance(ask, Ask) else ask

    def _turn(self, situation: Situation, ask: Ask) -> Call:
        prompt = self._prompt(situation, ask)
        return Call(
            rank=ask.tier,
            reason=ask.reason,
            prompt=prompt,
            limit=situation.claim.max_model_calls if ask.cap else situation.call_limit,
            on_reply=lambda reply: replies.on_reply(situation, reply, ask.tier, ask.answer_only, ask.cap),
            on_error=lambda error, retry: retry or _after_error(situation, ask, error),
            settle=partial(settlements.of_reply, situation, ask.tier, prompt),
        )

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


def _after_error(situation: Situation, ask: Ask, error: ModelError) -> Outcome:
    if ask.cap:
        return endings.stop_at_cap(situation, ask.cap)
    if not isinstance(error, ContextOverflowError):
        return Fail(error.code, str(error))
    if situation.standing.can_rise_from(ask.tier):
        return Continue("route", StepInput(overflow=storable(str(error)), tier=ask.tier))
    return compaction.or_give_up(situation, storable(str(error)))


def _summary(situation: Situation, summarise: Summarise) -> Call:
    def on_error(_: ModelError, retry: Retry | Fail | None) -> Outcome:
        is_own_tier = summarise.tier == summarise.then.tier
        return retry if retry and is_own_tier else compaction.on_summary(situation, summarise, None)

    tier = situation.snapshot.tiers[summarise.tier]
    return Call(
        rank=summarise.tier,
        reason=SUMMARY,
        prompt=compaction.prompt_for(situation, summarise),
        limit=situation.call_limit,
        on_reply=partial(compaction.on_summary, situation, summarise),
        on_error=on_error,
        settle=lambda at_most, usage, _: settlements.of_usage(tier, at_most, usage),
        locks=False,  # a summary is no part of the thread
    )
