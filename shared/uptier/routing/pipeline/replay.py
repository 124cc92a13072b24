"""Price routing policies on recorded calls, with the prompt cache.

Every policy is taken to make the calls that were recorded, of the same sizes and at the same times.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from uptier.errors import RefusedError
from uptier.routing import advice, pricing, waits
from uptier.routing.bundle import Router
from uptier.routing.pipeline.agreement import scored_by
from uptier.routing.pricing import FIVE_MINUTES, Outlook
from uptier_schemas.messages import Usage
from uptier_schemas.routing import PolicyBill, Prediction, Replay
from uptier_schemas.samples import Label, Sample
from uptier_schemas.snapshot import Tier

CHEAP, TOP = 0, 1
_SAMPLES_AT_ONCE = 2000

Pair = tuple[Tier, Tier]


class Policy(NamedTuple):
    name: str
    fixed: int | None = None
    per_call: bool = True
    """Otherwise it asks the router once a request."""
    locks: bool = False
    prices: bool = False
    """It weighs a switch now against one later, and chooses the cache's time to live."""
    checks_answers: bool = False
    """Otherwise it needs a lower threshold before a call, to keep the same budget."""


POLICIES = (
    Policy("always top", fixed=TOP),
    Policy("always cheap", fixed=CHEAP),
    Policy("per query", per_call=False),
    Policy("per call, no lock"),
    Policy("elevate only", locks=True),
    Policy("priced", locks=True, prices=True),
    Policy("uptier", locks=True, prices=True, checks_answers=True),
)


@dataclass(frozen=True, slots=True)
class Call:
    """A sample without its text."""

    session: str
    agent: str
    thread: str
    run: str
    seq: int
    at_seconds: float
    prefix_tokens: int
    prompt_tokens: int
    output_tokens: int
    rounds: int
    before: Prediction
    unchecked: Prediction
    """The same score, for a policy that does not check answers."""
    draft: Prediction | None
    label: Label | None


class Billed(NamedTuple):
    call: Call
    tier: int
    ttl_seconds: int
    usage: Usage
    is_rejected: bool


def replay(samples: Iterable[Sample], bundle: str, router: Router, ladder: Sequence[Tier]) -> Replay:
    if len(ladder) < 2:
        raise RefusedError("There is only one tier, so every policy is the same.")
    calls, tiers = calls_of(samples, router), (ladder[0], ladder[-1])
    if not calls:
        raise RefusedError("There are no recorded calls to replay.")
    top_usd = cost_usd(play(POLICIES[0], calls, tiers), tiers)
    bills = [_bill(policy, list(play(policy, calls, tiers)), tiers, top_usd) for policy in POLICIES]
    return Replay(bundle=bundle, runs=len({each.run for each in calls}), calls=len(calls), bills=bills)


def calls_of(samples: Iterable[Sample], router: Router) -> list[Call]:
    """One for each place in a thread, in the order of time. A rejected draft lends it its score and label."""
    calls: dict[tuple[str, int], Call] = {}
    at_seconds, remaining, unchecked = 0.0, iter(samples), router.manifest.unchecked
    while some := list(islice(remaining, _SAMPLES_AT_ONCE)):
        for sample, before, draft in scored_by(router, some):
            at_seconds = sample.at.timestamp() if sample.at else at_seconds
            first = calls.get((sample.thread, sample.seq))
            prediction = advice.prediction_of(router.manifest, "before", before)
            assert prediction
            calls[sample.thread, sample.seq] = Call(
                *(sample.session, sample.agent, sample.thread, sample.run, sample.seq, at_seconds),
                *(sample.prefix_tokens, sample.prompt_tokens, sample.output_tokens),
                rounds=int(sample.counts["tool_roundtrip_depth"]),
                before=prediction,
                unchecked=Prediction(
                    probability=before,
                    threshold=unchecked.threshold,
                    rise_probability=min(1, before * unchecked.elevations_per_failure),
                ),
                draft=first.draft if first else advice.prediction_of(router.manifest, "draft", draft),
                label=first.label if first else sample.label,
            )
    return sorted(calls.values(), key=lambda each: each.at_seconds)


def play(policy: Policy, calls: Sequence[Call], tiers: Pair) -> Iterator[Billed]:
    cache, last_tiers = _Cache(), dict[tuple[str, str], int]()
    for call in calls:
        cache.note_wait(call)
        last = last_tiers.get((call.session, call.agent), CHEAP)
        tier = _tier_for(policy, call, last, cache.outlook(call, CHEAP), tiers)
        if policy.checks_answers and tier == CHEAP and call.draft and advice.on_answer(call.draft, tiers):
            yield cache.bill(call, CHEAP, tiers, policy)._replace(is_rejected=True)
            tier = TOP
        last_tiers[call.session, call.agent] = tier
        yield cache.bill(call, tier, tiers, policy)


def cost_usd(billed: Iterable[Billed], tiers: Pair) -> Decimal:
    return sum((tiers[each.tier].cost_usd(each.usage) for each in billed), Decimal(0))


def _tier_for(policy: Policy, call: Call, last: int, outlook: Outlook, tiers: Pair) -> int:
    if policy.fixed is not None:
        return policy.fixed
    if (policy.locks and last == TOP) or (call.rounds and not policy.per_call):
        return last
    prediction = call.before if policy.checks_answers else call.unchecked
    demand = advice.before_call(prediction, outlook, tiers, CHEAP, TOP)
    return TOP if demand and (policy.prices or demand.reason == advice.LIKELY_HARD) else CHEAP


class _Cache:
    """What each tier has cached of each thread and of each agent's shared prefix, and how threads wait."""

    def __init__(self) -> None:
        self._warm: dict[tuple[object, int], tuple[int, float]] = {}
        self._habits: dict[str, waits.Habit] = defaultdict(waits.Habit)
        self._threads: dict[str, tuple[float, int, int]] = {}

    def note_wait(self, call: Call) -> None:
        last_at, long_waits, all_waits = self._threads.get(call.thread, (None, 0, -1))
        idle_seconds = None if last_at is None else call.at_seconds - last_at
        self._habits[call.agent].note(idle_seconds)
        self._threads[call.thread] = (
            call.at_seconds,
            long_waits + waits.is_long(idle_seconds),
            all_waits + 1,
        )

    def outlook(self, call: Call, tier: int) -> Outlook:
        return Outlook(call.prompt_tokens, self._warm_tokens(call.thread, tier, call), call.rounds)

    def bill(self, call: Call, tier: int, tiers: Pair, policy: Policy) -> Billed:
        outlook, shared = self.outlook(call, tier), (call.agent, call.prefix_tokens)
        probability = self._habits[call.agent].long_wait_probability(*self._threads[call.thread][1:])
        ttl_seconds = outlook.ttl_seconds(tiers[tier], probability) if policy.prices else FIVE_MINUTES
        warm_tokens = outlook.warm_tokens or self._warm_tokens(shared, tier, call)
        for key, tokens in ((call.thread, call.prompt_tokens), (shared, call.prefix_tokens)):
            self._warm[key, tier] = (tokens, call.at_seconds + ttl_seconds)
        usage = pricing.cached_usage(call.prompt_tokens, warm_tokens, call.output_tokens, ttl_seconds)
        return Billed(call, tier, ttl_seconds, usage, is_rejected=False)

    def _warm_tokens(self, key: object, tier: int, call: Call) -> int:
        tokens, until_seconds = self._warm.get((key, tier), (0, 0))
        return tokens if call.at_seconds < until_seconds else 0


def _bill(policy: Policy, billed: list[Billed], tiers: Pair, top_usd: Decimal) -> PolicyBill:
    last_tiers, switches = dict[str, int](), 0
    losses: dict[str, int] = {}
    for call, tier, _, _, is_rejected in billed:
        switches += last_tiers.get(call.thread, tier) != tier
        last_tiers[call.thread] = tier
        if (label := call.label) and not is_rejected:
            loss = label.failed - label.higher_failed if tier == CHEAP else 0
            # An outcome falls to whichever tier ends the run. A failed call is not made good by later ones.
            losses[call.run] = loss if label.source == "outcome" else losses.get(call.run) or loss
    spent_usd, kept = cost_usd(billed, tiers), [each for each in billed if not each.is_rejected]
    return PolicyBill(
        policy=policy.name,
        cost_usd=spent_usd,
        saving_pct=100 * (1 - spent_usd / top_usd) if top_usd else 0,
        top_calls_pct=100 * sum(each.tier == TOP for each in kept) / len(kept),
        switches=switches,
        lost_points=100 * sum(losses.values()) / len(losses) if losses else None,
    )
