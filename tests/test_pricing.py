"""The prices behind the policy, and replaying policies on recorded calls."""

from dataclasses import replace
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness import HAIKU, SONNET
from uptier.ladder import build_ladder
from uptier.routing import advice
from uptier.routing.pipeline.replay import CHEAP, POLICIES, TOP, Call, cost_usd, play
from uptier.routing.pricing import FIVE_MINUTES, ONE_HOUR, Outlook
from uptier_schemas.config import Config
from uptier_schemas.routing import Prediction

POLICY = {each.name: each for each in POLICIES}


def ladder(*models):
    tiers = [{"name": f"T{rank}", "provider": "anthropic", "model": each} for rank, each in enumerate(models)]
    return build_ladder(Config(tiers=tiers))


WIDE, NARROW = ladder(HAIKU, SONNET), ladder("claude-haiku-4-5", SONNET)


def prediction(probability):
    return Prediction(probability=probability, threshold=0.9, rise_probability=probability)


def thread(probabilities, gap_seconds=10):
    return [
        Call(
            *("s", "a", "t", "r", n, n * gap_seconds, 1000, 10_000 + 1000 * n, 100, n),
            before=prediction(each),
            unchecked=prediction(each),
            draft=None,
            label=None,
        )
        for n, each in enumerate(probabilities)
    ]


@pytest.mark.parametrize(
    ("tiers", "probability", "reason"),
    [
        (WIDE, 0.7, None),
        (NARROW, 0.7, advice.CHEAPER_NOW),
        (NARROW, 0.2, None),
        (WIDE, 0.9, advice.LIKELY_HARD),
    ],
)
def test_a_thread_starts_higher_only_where_a_later_switch_would_cost_more(tiers, probability, reason):
    demand = advice.before_call(prediction(probability), Outlook(20_000, 0, 0), tiers, 0, 1)

    assert (demand and demand.reason) == reason


def test_a_warm_cache_keeps_a_thread_that_a_cold_one_would_lose():
    warm, cold = (Outlook(50_000, tokens, 2) for tokens in (49_000, 0))

    assert [each.is_cheaper_to_rise_now(*NARROW, 0.6) for each in (warm, cold)] == [False, True]
    assert (warm.switch_usd(NARROW[1]), cold.switch_usd(NARROW[1])) == (Decimal("0.1176"), 0)


@pytest.mark.parametrize(
    ("warm_tokens", "probability", "setting", "ttl_seconds"),
    [
        (0, 0.6, "auto", FIVE_MINUTES),
        (0, 0.65, "auto", ONE_HOUR),
        (9000, 0.05, "auto", FIVE_MINUTES),
        (9000, 0.1, "auto", ONE_HOUR),
        (9000, 1, "5m", FIVE_MINUTES),
        (0, 0, "1h", ONE_HOUR),
    ],
)
def test_the_long_cache_is_bought_when_it_is_expected_to_pay(warm_tokens, probability, setting, ttl_seconds):
    tier = WIDE[1].model_copy(update={"cache_ttl": setting})

    assert Outlook(10_000, warm_tokens, 0).ttl_seconds(tier, probability) == ttl_seconds


def test_each_policy_is_billed_for_the_cache_that_it_loses():
    calls = thread([0, 1, 0, 1])

    tiers = {name: [each.tier for each in play(policy, calls, WIDE)] for name, policy in POLICY.items()}

    assert tiers["per query"] == [CHEAP] * 4
    assert tiers["per call, no lock"] == [CHEAP, TOP, CHEAP, TOP]
    assert tiers["elevate only"] == tiers["uptier"] == [CHEAP, TOP, TOP, TOP]
    micro_usd = 10_000 * 0.125 + 100 * 0.5 + 13_000 * 2.5 + 23_000 * 0.1 + 300 * 10
    assert cost_usd(play(POLICY["uptier"], calls, WIDE), WIDE) * 10**6 == Decimal(str(micro_usd))


def test_policies_that_check_no_answers_use_their_own_threshold():
    [call] = thread([0.3])
    calls = [replace(call, unchecked=call.before.model_copy(update={"threshold": 0.2}))]

    cheap = [name for name, policy in POLICY.items() if next(play(policy, calls, WIDE)).tier == CHEAP]

    assert cheap == ["always cheap", "uptier"]


def test_only_ours_pays_for_a_rejected_draft_and_keeps_the_cache_over_long_waits():
    [call] = thread([0])
    billed = play(POLICY["uptier"], [replace(call, draft=prediction(1))], WIDE)
    assert [(each.tier, each.is_rejected) for each in billed] == [(CHEAP, True), (TOP, False)]

    slow = thread([1] * 10, gap_seconds=900)
    ours, plain = (cost_usd(play(POLICY[name], slow, WIDE), WIDE) for name in ("uptier", "elevate only"))
    assert ours < plain / 2


@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=12), st.integers(0, 5000), st.sampled_from([WIDE, NARROW])
)
def test_no_sequence_of_predictions_lowers_a_tier(probabilities, gap_seconds, tiers):
    chosen = [each.tier for each in play(POLICY["uptier"], thread(probabilities, gap_seconds), tiers)]

    assert chosen == sorted(chosen)
