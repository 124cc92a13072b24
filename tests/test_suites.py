"""Evaluating a suite: reading its cases, matching answers, and comparing the two arms."""

import csv
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.deployment import ROOT
from tests.harness import HAIKU, SONNET, call, delegate, in_turn, team
from tests.simulator import Fault, Reply
from uptier.errors import RefusedError
from uptier.evaluation.figures import interval
from uptier.evaluation.matching import holds
from uptier.evaluation.suite import read_suite
from uptier.evaluation.trials import evaluate
from uptier.routing.pipeline.export import stored_recordings
from uptier_schemas.suites import CRITERIA, Case
from uptier_workers.cli import app

HARMLESS = {"agents": {"researcher": {"tools": ["echo", "read_file"]}}}


def case(task, *expected, **more):
    return Case(id=task, turns=(task,), expected=expected, **more)


def scores(score):
    return json.dumps({"reason": "So.", **dict.fromkeys(CRITERIA, 10), "clarity": score})


def is_judge(request):
    return request.system.startswith("You grade")


def run_suite(client, cases, budget_usd=5, **options):
    return evaluate(client, cases, client.purse(budget_usd), **options)


def test_both_arms_are_compared_and_no_run_vanishes(world):
    def model(request):
        task, is_cheap = request.user_texts[-1], request.model == HAIKU
        if is_judge(request):
            answer = json.loads(task)["answer"]
            return "Splendid." if answer == "Hmm." else scores(3 if answer == "Murky." else 10)
        return {
            "sum": "It is 1,000.",
            "count": "130" if is_cheap else "30",
            "stumble": "" if is_cheap else "Seoul",
            "decline": Reply("No.", stop_reason="refusal") if is_cheap else "Yes.",
            "essay": "Murky." if is_cheap else "Clear.",
            "riddle": "Hmm.",
        }[task]

    cases = [
        case("sum", "1000", difficulty="easy"),
        case("count", "30", difficulty="easy"),
        case("stumble", "seoul", difficulty="hard"),
        case("decline", "yes", difficulty="hard"),
        case("essay"),
        case("riddle"),
    ]
    report = run_suite(world.client(model, **HARMLESS), cases)
    overall = report.overall

    assert [each.routed.grade.quality for each in report.cases] == [100, 0, 100, 0, 90, None]
    assert (overall.cases, overall.graded, overall.pinned.quality, overall.routed.quality) == (6, 5, 100, 58)
    assert overall.quality_interval[0] < overall.quality_difference == -42 < overall.quality_interval[1]
    assert overall.routed.endings == {"succeeded": 5, "failed": 1}
    assert (overall.pinned.criteria["clarity"], overall.routed.criteria["clarity"]) == (100, 30)
    assert {name: each.elevated_pct for name, each in report.by_difficulty.items()} == {
        "easy": 0,
        "hard": 50,
        "unrated": 0,
    }
    judging = [each for each in world.sim.requests if is_judge(each)]
    working = [each for each in world.sim.requests if not is_judge(each)]
    assert report.judging_usd == sum(each.cost for each in judging)
    assert len(judging) == 3  # two arms that did the same share a verdict
    assert overall.pinned.cost_usd + overall.routed.cost_usd == sum(each.cost for each in working)
    assert overall.pinned.tokens + overall.routed.tokens == sum(
        each.usage.prompt + each.usage.output for each in working
    )
    assert report.spent_usd == world.sim.bill()
    assert 0 < overall.saving_pct < 100


def test_the_judge_sees_every_turn_and_specialist_but_not_the_arm(world):
    agents = team(in_turn(delegate("researcher"), "Done."), in_turn(call("echo", text="메아리"), "Heard."))
    client = world.client(lambda each: scores(10) if is_judge(each) else agents(each), solo=False, **HARMLESS)
    talk = Case(id="talk", turns=("First.", "Second."))
    with pytest.raises(RefusedError, match=r"not read_only: send, .*--allow-side-effects"):
        run_suite(client, [talk])
    [result] = run_suite(client, [talk], allow_side_effects=True).cases

    [judged] = [json.loads(each.user_texts[0]) for each in world.sim.requests if is_judge(each)]
    assert (result.pinned.tiers, result.routed.tiers) == (["ADVANCED"], ["STANDARD"])
    assert [each["user"] for each in judged["conversation"] if "user" in each] == ["First.", "Second."]
    assert [each["researcher"][2] for each in judged["specialists"]] == [
        {"tool": "echo", "result": "메아리"}
    ] * 2


def test_a_rerun_resumes_and_any_change_starts_afresh(world):
    client, notes = world.client(**HARMLESS), world.folder / "notes.txt"
    notes.write_text("One.")
    cases = [case("task", "done", files=(notes,))]

    def new_requests(client, cases, **options):
        before = len(world.sim.requests)
        assert run_suite(client, cases, **options).overall.routed.quality == 100
        return len(world.sim.requests) - before

    assert [new_requests(client, cases, fresh=fresh) for fresh in (False, False, True, False)] == [2, 0, 2, 0]
    notes.write_text("Two.")
    assert new_requests(client, cases) == 2
    assert new_requests(world.client(**HARMLESS, caps={"tool_calls": 9}), cases) == 2
    world.sql("INSERT INTO activations (tenant, live) VALUES (%s, 'another')", world.tenant)
    assert new_requests(client, cases) == 2
    assert new_requests(client, [*cases, case("other", "done")]) == 4
    assert len({each.session for each in stored_recordings(client)}) == 2


def test_a_fault_of_the_setup_counts_as_a_failure_until_it_is_mended(world):
    client = world.client(lambda each: Fault(401) if each.model == SONNET else "Done.", **HARMLESS)
    assert run_suite(client, [case("task", "done")]).overall.pinned.endings == {"failed": 1}
    world.sim.script = lambda _: "Done."
    assert run_suite(client, [case("task", "done")]).overall.pinned.quality == 100


def test_a_long_run_is_paid_in_instalments_up_to_the_budget_and_its_own_cap(world):
    def model(request):
        if request.user_texts[0] == "long" and request.rounds == 3:
            return "Done."
        return Reply("word " * 6000, calls=call("echo", text=str(request.rounds)).calls)

    client = world.client(model, **HARMLESS, caps={"budget_usd": 0.7})
    short = run_suite(client, [case("long", "done")], "0.45")
    assert (short.unfinished, short.overall) == (["long"], None)
    assert 0 < short.spent_usd == world.sim.bill() <= 0.45

    whole = run_suite(client, [case("long", "done")])
    assert (whole.overall.pinned.quality, len(world.sim.requests)) == (100, 8)

    [endless] = run_suite(client, [case("endless", "done")]).cases
    assert (endless.pinned.ending, endless.pinned.grade.quality) == ("waiting", 0)


def test_local_only_work_is_run_and_judged_locally_or_skipped(world):
    def model(request):
        if is_judge(request):
            return scores(10)
        return in_turn(call("payroll"), "Paid.")(request) if request.user_texts[0] == "pay" else "Done."

    cases = [case("private", local_only=True), case("pay")]
    settings = {"agents": {"researcher": {"tools": ["payroll"]}}}
    tiers = [world.openai("STANDARD"), world.claude("ADVANCED", SONNET)]
    report = run_suite(world.client(model, tiers=tiers, **settings), cases)

    hosted = [each for each in world.sim.requests if each.model == SONNET]
    assert {each.user_texts[0] for each in hosted} == {"pay"}
    assert "SALARY" not in str([each.body for each in hosted])
    assert (report.overall.graded, "2 of the cases are local_only" in report.remarks[0]) == (2, True)
    assert list(run_suite(world.client(**settings), cases[:1]).skipped) == ["private"]


def test_the_command_reports_and_exits_non_zero_when_the_budget_runs_out(world, monkeypatch):
    def uptier(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    monkeypatch.chdir(world.folder)
    world.client(lambda each: scores(10) if is_judge(each) else "849", **HARMLESS)
    suite = ROOT / "examples" / "shop" / "suite.yaml"
    poor = uptier("eval", str(suite), "--budget", "0.01", "--json")
    done = uptier("eval", str(suite), "--out", "report.json")

    assert (poor.exit_code, len(json.loads(poor.stdout)["unfinished"])) == (1, 6)
    assert "Run the same command again" in poor.stderr
    assert done.exit_code == 0
    assert done.stdout.splitlines()[1].split()[:4] == ["all", "(6)", "ADVANCED", "33.3"]
    assert json.loads((world.folder / "report.json").read_text())["overall"]["quality_difference"] == 0


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("30", ["It is 30.", "$30.00", "30개입니다", "20-30", "30%"], ["130", "30.5", "-30", "0.30", "Q30"]),
        ("30", ["**30**", "- 30"], ["30,000", "30 million", "2026-10-30", "10:30", "30만 원"]),
        ("1.5", ["1.50", "\uff11.\uff15"], ["15", "1, 5", "1.5.2", "11.5"]),
        ("1,500,000", ["1500000", "1.5 million", "150만 원"], ["1,500", "1,500,000,000"]),
        ("-4", ["\u22124", "(-$4)"], ["4", "2-4"]),
        ("2", ["1. Pears: 2\n2. Figs: 5"], ["1. Pears\n2. Figs"]),
        ("First flush", ["FIRST-FLUSH's", "first\nflush입니다"], ["first flushing", "flush first"]),
        ("서울", ["서울입니다", "서울에서는", "\u1109\u1165\u110b\u116e\u11af."], ["서울대", "동서울"]),
        ("삼성 전자", ["삼성전자가"], ["삼성 전기"]),
    ],
    ids=range(9),
)
def test_an_expected_answer_is_matched_strictly_however_it_is_written(expected, right, wrong):
    assert [each for each in (*right, *wrong) if holds(each, expected)] == right


@given(st.decimals(-(10**12), 10**12, places=2), st.decimals(-(10**12), 10**12, places=2))
def test_a_number_is_found_only_where_its_value_is(said, expected):
    assert holds(f"In all, {said:,}.", str(said.normalize() + 0))
    assert holds(f"In all, {said:,}.", str(expected)) == (said == expected)


def test_the_interval_covers_a_rare_loss_that_a_small_suite_often_misses():
    chance = random.Random(1)
    suites = ([-100 * (chance.random() < 0.05) for _ in range(20)] for _ in range(1000))
    assert sum(low <= -5 <= high for low, high in map(interval, suites)) >= 950


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "- task: 몇 개?\n  expected: [1.10, no]\n  local_only: yes\n  team: ~\n"),
        ("a.yml", "local_only: true\ncases:\n- {Question: '몇 개?', answers: 1.10 | no}"),
        ("a.yml", "- <<: {local_only: true, task: other}\n  task: 몇 개?\n  expected: [1.10, no]"),
        ("a.jsonl", '\ufeff{"task": "몇 개?", "expected": [1.10, "no"], "Local Only": true}\r\n'),
        ("a.csv", 'sep=;\nMy suite;;\nTask;Expected;local-only\n\n몇 개?;"[1.10, ""no""]";TRUE\n;;\n'),
    ],
    ids=range(5),
)
def test_a_suite_reads_the_same_in_every_form(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_suite(tmp_path / name).cases == [
        Case(id="1", turns=("몇 개?",), expected=("1.10", "no"), local_only=True)
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", "- task: a\n  local_onyl: true", "Did you mean 'local_only'"),
        ("a.yaml", "- task: a\n  task: b", "line 1: task is given twice"),
        ("a.yaml", "- task: a\n- task: b: c", "line 2: not valid YAML"),
        ("a.yaml", "- turns:\n  - Note: this", "Quote text that has a colon"),
        ("a.csv", "task,expected\nTotal?,1,000", "line 2: .* more cells than the header"),
        ("a.csv", 'task\n"One\nTwo', "line 2: not valid CSV"),
        ("a.csv", "id,task\n1,a\n1,b", "line 3: an earlier case has the id '1'"),
        ("a.csv", "task,local_only\na,perhaps", "Write true or false"),
        ("a.jsonl", '{"task": "a"}\n{"expected": 1}', "line 2: a case has either"),
        ("a.jsonl", "", "holds 0 cases"),
    ],
    ids=range(10),
)
def test_an_unclear_suite_is_refused_with_its_place_and_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(RefusedError, match=cause):
        read_suite(tmp_path / name)


@settings(max_examples=50)
@given(st.lists(st.text('ab ,;\t|"\n{', min_size=1).map("x{}x".format), min_size=1), st.sampled_from(",;\t"))
def test_any_task_survives_a_spreadsheet(tmp_path, tasks, delimiter):
    with (tmp_path / "suite.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("task", "team"), *((each, "") for each in tasks)])
    assert [each.turns[0] for each in read_suite(tmp_path / "suite.csv").cases] == tasks
