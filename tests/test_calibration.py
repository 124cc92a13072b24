"""Thresholds keep their budget, and what is fitted finds a signal without learning noise."""

from datetime import UTC, datetime

import numpy as np
import pytest
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace

from uptier.routing.embedding import Static
from uptier.routing.pipeline.calibration import Runs, Scored, Thresholds, cases_needed
from uptier.routing.pipeline.regression import Examples, regress
from uptier_schemas.samples import Label, Sample


def scored(run, before, draft=None, *, failed=False, higher_failed=False, source="judge", **given):
    label = Label(failed=failed, higher_failed=higher_failed, source=source)
    facts = {"run": str(run), "thread": "t", "agent": "a", "session": str(run), "seq": 1, "label": label}
    return Scored(Sample.model_construct(**facts | given, prompt_tokens=90, output_tokens=10), before, draft)


def test_a_run_stays_cheap_until_its_first_alarm():
    runs = Runs.of(
        [
            scored("late", 0.1, seq=5),
            scored("late", 0.1, seq=1, failed=True),
            scored("late", 0.7, seq=3),
            scored("caught", 0.1, 0.4, failed=True),
            scored("redone", 0.1, source="outcome", failed=True),
            scored("redone", 0.1, 0.4, source="outcome", failed=True, seq=3),
            scored("hopeless", 0.1, 0.1, failed=True, higher_failed=True),
            scored("better", 0.1, 0.1, higher_failed=True),
            scored("missed", 0.1, 0.1, failed=True),
        ]
    )
    tradeoff = runs.tradeoff(Thresholds(before=0.6, draft=0.3))
    assert tradeoff.model_dump() == pytest.approx(
        {"elevated_pct": 100 * 3 / 6, "saving_pct": 100 * 4 / 9, "lost_points": 100 * (1 - 1 + 1) / 6}
    )
    assert [runs.tradeoff(runs.path()[end]).elevated_pct for end in (0, -1)] == [100, 0]


def test_one_spoiled_thread_spoils_its_whole_run():
    runs = Runs.of(
        [
            scored(run, 0.2, failed=run < 32 and agent == "c", thread=agent, agent=agent)
            for run in range(400)
            for agent in "abcde"
        ]
    )
    assert runs.tradeoff(Thresholds(1, 1)).lost_points == 8
    assert [runs.tradeoff(runs.calibrate(budget)).elevated_pct for budget in (5, 12)] == [100, 0]


def test_an_alarm_elevates_its_run_but_excuses_no_other_thread():
    runs = Runs.of([scored("r", 0.9), scored("r", 0.1, seq=3, failed=True, thread="u", agent="b")])
    tradeoff = runs.tradeoff(Thresholds(0.5, 0.5))
    assert (tradeoff.elevated_pct, tradeoff.saving_pct, tradeoff.lost_points) == (100, 50, 100)


@pytest.mark.parametrize(
    "place",
    [lambda turn: {"seq": turn}, lambda turn: {"thread": str(turn), "at": datetime.fromtimestamp(turn, UTC)}],
    ids=["one thread", "a thread a turn"],
)
def test_a_lock_lasts_the_session_but_the_budget_does_not_lean_on_it(place):
    runs = Runs.of(
        [
            scored(f"{name}.{turn}", 0.9 if turn == 1 else 0.1, failed=turn == 3, session=name, **place(turn))
            for name in map(str, range(100))
            for turn in (3, 0, 2, 1)
        ]
    )
    tradeoff = runs.tradeoff(Thresholds(0.5, 0.5))
    assert (tradeoff.elevated_pct, tradeoff.saving_pct, tradeoff.lost_points) == (75, 25, 0)
    assert runs.tradeoff(Thresholds(0.5, 0.5), among={"7.2"}).saving_pct == 0
    assert runs.calibrate(5).before <= 0.1


def test_runs_keep_their_order_wherever_their_threads_begin():
    runs = Runs.of([scored("late", 0.1, seq=9), scored("early", 0.1, seq=1)])
    assert [each.sample.run for each in runs.calls] == ["late", "early"]


def test_without_the_answer_check_the_same_budget_needs_a_lower_threshold():
    runs = Runs.of(
        [scored(run, 0.3, 0.99, failed=True) if run % 5 == 0 else scored(run, 0.2, 0.1) for run in range(500)]
    )
    checked, unchecked = runs.calibrate(1), runs.calibrate(1, checks_answers=False)
    assert unchecked.before == 0.3 < checked.before
    assert runs.tradeoff(unchecked).lost_points == runs.tradeoff(checked).lost_points == 0


def test_the_cases_needed_are_the_fewest_that_prove_a_budget():
    for cases, elevated_pct in ((cases_needed(5) - 1, 100), (cases_needed(5), 0)):
        runs = Runs.of([scored(run, 0.2) for run in range(cases)])
        assert runs.tradeoff(runs.calibrate(5)).elevated_pct == elevated_pct


@pytest.mark.parametrize(
    ("runs", "sessions", "elevated_pct"), [(360, 360, 100), (370, 370, 0), (900, 30, 100)]
)
def test_a_clean_record_proves_one_point_only_with_enough_sessions(runs, sessions, elevated_pct):
    held_out = Runs.of([scored(run, 0.2, session=f"s{run % sessions}") for run in range(runs)])
    assert held_out.tradeoff(held_out.calibrate(1)).elevated_pct == elevated_pct


def test_the_true_loss_keeps_within_the_budget_though_gains_hide_losses():
    random, losses = np.random.default_rng(1), []
    for _ in range(20):
        risks, chances = random.random((2, 600))
        held_out = Runs.of(
            [
                scored(run, risk, failed=bool(chance < 0.1 + 0.4 * risk), higher_failed=bool(chance > 0.9))
                for run, (risk, chance) in enumerate(zip(risks, chances, strict=True))
            ]
        )
        losses.append(100 * 0.2 * held_out.calibrate(5).before ** 2)  # the integral of 0.4 * risk
    assert np.mean(np.array(losses) <= 5) >= 0.95
    assert np.mean(losses) > 2


def test_a_text_that_only_identifies_its_session_gets_little_say():
    random = np.random.default_rng(0)
    sessions = np.repeat(np.arange(300), 4)
    counts, telling, idle = (
        random.normal(size=(1200, 2)),
        random.normal(size=(1200, 8)),
        random.normal(size=(300, 64))[sessions],
    )
    failed = counts @ [1, -1] + telling @ np.full(8, 0.5) + 2 * random.normal(size=300)[sessions] > 0
    examples = Examples(np.hstack([counts, telling, idle], dtype=np.float32), failed, np.ones(1200), sessions)
    weights = regress(examples, ["counts"] * 2 + ["draft"] * 8 + ["query"] * 64, np.arange(74) < 2).weights
    assert weights[0] > 0.5
    assert weights[1] == 0  # it lowers the risk, and may only raise it
    assert weights[2:10].mean() > 0.3 > 10 * np.abs(weights[10:]).mean()


def test_static_vectors_are_weighted_means_that_survive_saving(tmp_path):
    tokenizer = Tokenizer(WordLevel({"?": 0, "buy": 1, "매수": 2}, "?"))
    tokenizer.pre_tokenizer = Whitespace()
    Static(tokenizer, np.array([[0, 0], [3, 0], [0, 1]], np.int8), np.array([1, 1, 2], np.float32)).save(
        tmp_path
    )
    vectors = Static.load(tmp_path).embed(["buy 매수 매수", "", "unknown"])
    assert vectors == pytest.approx(np.array([[0.6, 0.8], [0, 0], [0, 0]]))
