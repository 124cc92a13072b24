"""A short form of the chaos benchmark, and proof that each of its judges can fail."""

from dataclasses import replace
from decimal import Decimal

import pytest

from benchmarks.chaos import judges, storm
from benchmarks.chaos.cluster import Harm, Move
from benchmarks.chaos.team import CAPPED_TENANT, Job
from tests.harness import HAIKU, SONNET

SEED = 1
HURRIED = storm.Pace(
    fault_seconds=(0.2, 0.6),
    call_seconds=(0.1, 0.4),
    spell_seconds=0.1,
    share_under_faults=0,
    settings={
        "router": {"mode": "off"},
        "workers": {"lease_seconds": 4, "sweep_seconds": 0.25, "tool_processes": 2},
    },
)


@pytest.fixture(scope="module")
def weathered(tmp_path_factory):
    return storm.weather(tmp_path_factory.mktemp("chaos"), SEED, 16, HURRIED)


@pytest.fixture
def records(weathered):
    return weathered[0]


def faults_in(records):
    return {name for name, value in judges.verdict(records).items() if value and name in judges.MUST_BE_ZERO}


def test_every_kind_of_fault_together_loses_repeats_and_overspends_nothing(weathered):
    records, figures = weathered

    assert faults_in(records) == set()
    assert all(figures["faults"].values()), figures
    assert all(figures["calls_by_model"].values())
    assert figures["run_budgets_raised"] and figures["daily_budgets_raised"]
    assert judges.paid_twice(records)
    assert (figures["steps_crashed"], figures["requests_refused"]) == (0, 0)


def test_a_run_is_lost_without_its_own_answer_or_one_of_its_effects(records):
    answers, effect = records.answers, records.journal[0]
    doctored = [
        replace(records, answers={job: answer for job, answer in answers.items() if job != 1}),
        replace(records, answers={**answers, Job(1): answers[2]}),
        replace(records, answers={**answers, Job(1): answers[1].replace("did <send", "")}),
        replace(records, journal=[each for each in records.journal if each != effect]),
    ]
    assert [judges.lost_runs(each) for each in doctored] == [1] * 4


def test_a_double_commit_shows_in_threads_requests_keys_or_steps(records):
    stamp, payments = records.kept[0], records.payments
    built_on_a_rival = payments[-1]._replace(history=[len(payments)])
    done = next(move for move in records.moves if move.state == "done")
    doctored = [
        replace(records, kept=[*records.kept, stamp]),
        replace(records, payments=[*payments, payments[-1]._replace(history=[stamp, stamp])]),
        replace(records, payments=[*payments, payments[stamp], built_on_a_rival]),
        replace(records, journal=[*records.journal, (records.journal[0][0], "another key")]),
        replace(records, moves=[*records.moves, done]),
    ]
    assert [judges.double_commits(each) for each in doctored] == [1] * 5


def test_only_an_idempotent_effect_may_be_repeated(records):
    def repeating(tool):
        effect = next(each for each in records.journal if each[0].startswith(tool))
        return faults_in(replace(records, journal=[*records.journal, effect]))

    assert (repeating("send"), repeating("upsert")) == ({"repeated_side_effects"}, set())


def test_a_downgrade_shows_in_the_bill_or_the_ledger(records):
    second_visit = next(each for each in records.payments if each.place.visit)._replace(model=HAIKU)
    line = next(each for each in records.ledger if each.model == SONNET)
    doctored = [
        replace(records, payments=[*records.payments, second_visit]),
        replace(records, ledger=[*records.ledger, line._replace(model=HAIKU, began=line.began + 1)]),
    ]
    assert [judges.tier_downgrades(each) for each in doctored] == [1, 1]


@pytest.mark.parametrize("whose", [Job(1), CAPPED_TENANT])
def test_spending_before_the_money_was_given_is_an_overrun_by_the_bill_or_the_ledger(records, whose):
    first, *raised = records.grants[whose]
    late = replace(
        records, grants={**records.grants, whose: [first, *((at + 3600, usd) for at, usd in raised)]}
    )

    assert judges.budget_overruns(replace(late, ledger=[])) == 1
    assert judges.budget_overruns(replace(late, payments=[])) == 1


def test_a_call_that_the_ledger_lacks_is_noticed(records):
    unrecorded = records.payments[0]._replace(usd=Decimal(1))
    assert judges.runs_missing_from_ledger(replace(records, payments=[*records.payments, unrecorded])) == 1


def test_only_a_cut_or_harm_to_its_own_worker_at_the_time_excuses_a_call_paid_twice(records):
    again = records.payments[records.kept[0]]._replace(worker="another")

    def is_excused(payment, *harms):
        doctored = replace(records, payments=[*records.payments, payment], harms=[*records.harms, *harms])
        return not judges.verdict(doctored)["calls_paid_twice_uninterrupted"]

    assert is_excused(again._replace(is_cut=True))
    assert is_excused(again, Harm("another", True, again.began, again.began))
    assert not is_excused(again, Harm("a third", True, again.began, again.began))
    assert not is_excused(again, Harm("another", True, again.began + 60, again.began + 60))


def test_recovery_lasts_from_a_death_until_each_step_that_was_held_is_taken_again(records):
    moves = [
        *(Move("finished", "running", "dead", 1), Move("finished", "done", "dead", 2)),
        *(
            Move("held", "running", "dead", 9),
            Move("held", "queued", "heir", 26),
            Move("held", "running", "heir", 45),
        ),
        Move("never taken", "running", "dead", 9),
        Move("another's", "running", "heir", 9),
    ]
    doctored = replace(records, moves=moves, harms=[Harm("dead", True, 10, 10)])

    assert judges.recoveries(doctored) == [35, float("inf")]
