"""A review's steps. `review` checks the answers so far and delegates lookups; each lookup is one `decide`."""

from dataclasses import replace

from uptier.errors import ContextOverflowError, ModelError, RefusedError
from uptier.keeping import Kept
from uptier.loop import endings, settlements
from uptier.loop.calls import Call
from uptier.loop.situation import Situation
from uptier.providers.base import Prompt
from uptier.review import prompts, readers, small_models
from uptier.review.findings import Examiner
from uptier.review.parts import tokens_of
from uptier.review.progress import advance
from uptier.review.survey import Exchange
from uptier.store import readings
from uptier.store.commits import Work
from uptier.store.database import Database
from uptier.transcript import Transcript
from uptier_schemas.decisions import (
    Delegation,
    Fail,
    FanOut,
    Finish,
    Lookup,
    Outcome,
    Retry,
    Settlement,
    StepInput,
)
from uptier_schemas.messages import AssistantMessage, Reply, ToolCall, Usage, UserMessage
from uptier_schemas.reviews import Question
from uptier_schemas.snapshot import DELEGATE

_FEWEST_AT_ONCE, _MOST_AT_ONCE = 20, 1000
_INDEX_BYTES_PER_TOKEN = 30

# Indexing a document is much of a step's work. There is room for some 256 contracts under way.
_examiners = Kept[Examiner](128_000_000)


def review(situation: Situation, database: Database) -> Work:
    standing, run_id = situation.standing, situation.claim.id.run_id
    reading = database.run(readings.load, run_id)
    examiner = _examiners.take(run_id) or Examiner(reading.document)
    rungs = readers.rungs(standing, list(reading.questions.values()))
    exchanges = [
        Exchange(Lookup.model_validate(call.arguments["lookup"]), result)
        for each in situation.transcript.rounds
        for call, result in each.pairs
    ]
    still_open = {key: each for key, each in reading.questions.items() if key not in reading.answered}
    first = standing.choose([], 0)
    cells, lookups = advance(examiner, still_open, rungs, exchanges, first.reason if first else "")
    if not lookups:
        was_barred = len(rungs) == 1 and standing.can_rise_from(rungs[0].rank)
        wanted_higher = was_barred and any(
            each.status in ("unclear", "needs review") for each in cells.values()
        )
        done = endings.say(f"Questions answered: {len(reading.questions)}.")
        return Work(Finish(done, wanted_higher=wanted_higher), cells=cells)
    _examiners.put(run_id, examiner, _INDEX_BYTES_PER_TOKEN * tokens_of(examiner.document.text))
    agent = readers.READERS[lookups[0].tier != rungs[0].rank]
    is_batched = situation.snapshot.tiers[lookups[0].tier].batched
    # Each of these steps goes over the whole document, so a long reading takes ever more lookups at a time.
    lookups = lookups[:_MOST_AT_ONCE][: None if is_batched else max(_FEWEST_AT_ONCE, len(exchanges) // 2)]
    return Work(_delegate(situation, agent, lookups, reading.questions), cells=cells)


def _delegate(
    situation: Situation, agent: str, lookups: list[Lookup], questions: dict[str, Question]
) -> FanOut:
    calls, delegations = [], []
    for number, lookup in enumerate(lookups):
        asked = [questions[key] for key in lookup.questions]
        about = f"{len(asked)} of {len(questions)} questions, characters {lookup.start:,} to {lookup.end:,}"
        arguments = {"agent": agent, "brief": about, "lookup": lookup.model_dump(mode="json")}
        call = ToolCall(id=f"call_{situation.claim.id.seq}_{number}", name=DELEGATE, arguments=arguments)
        brief, schema = (
            (small_models.brief(asked[0]), small_models.schema(asked[0]))
            if situation.snapshot.tiers[lookup.tier].constrained
            else (prompts.brief(asked), None)
        )
        given = StepInput(lookup=lookup, reply_schema=schema)
        calls.append(call)
        delegations.append(Delegation(call.id, agent, UserMessage(text=brief), "decide", None, given))
    return FanOut(AssistantMessage(parts=tuple(calls)), tuple(delegations), "review")


def call_for(situation: Situation, lookup: Lookup, database: Database) -> Call:
    """The document is stored once, and joins a reader's thread only here."""
    claim, tiers = situation.claim, situation.snapshot.tiers
    tier = tiers[lookup.tier]
    if lookup.tier not in situation.standing.permitted():
        raise RefusedError(f"The review has become local_only, and {tier.name} is not local.")
    text, is_whole = database.run(readings.excerpt, claim.id.run_id, lookup.start, lookup.end)
    agent, texts = situation.agent, [prompts.wrapped(text, is_whole), situation.transcript.request]
    if tier.constrained:
        agent, texts = agent.model_copy(update={"prompt": small_models.INSTRUCTIONS}), ["\n\n".join(texts)]
    prompt = Prompt(
        agent,
        Transcript(UserMessage(text=each) for each in texts),
        claim.snapshot_id,
        tokens=sum(map(tokens_of, (agent.prompt, *texts))),
        ttl_seconds=lookup.cache_seconds,
        lasting_messages=1,
        reply_schema=claim.input.reply_schema or prompts.SCHEMA,
    )

    def on_reply(reply: Reply) -> Outcome:
        if reply.stop == "refusal":
            return endings.give_up(situation, "refusal", f"{tier.model} declined to read the document.")
        return endings.answer(situation, endings.say(reply.message.text or "{}"))

    def on_error(error: ModelError, retry: Retry | Fail | None) -> Outcome:
        if isinstance(error, ContextOverflowError):
            return endings.report(situation, endings.say("{}"), str(error), "invalid")
        return retry or Fail(error.code, str(error))

    def settle(at_most: Settlement, usage: Usage | None, _seconds: float) -> Settlement:
        # With the top tier throughout, there would have been no second look.
        needed = usage if claim.agent == readers.READERS[0] else Usage()
        baseline_usd = tiers[-1].cost_usd(needed) if needed else None
        return replace(settlements.of_usage(tier, at_most, usage), baseline_usd=baseline_usd)

    return Call(lookup.tier, lookup.reason, prompt, claim.max_model_calls, on_reply, on_error, settle)
