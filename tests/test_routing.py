"""A trained bundle in real workers: going up, shadowing, activation, failing open, and the accounts."""

import json
import os
import signal
from decimal import Decimal

import psutil
import pytest

from tests.deployment import COMMANDS, eventually
from tests.harness import HAIKU, SONNET, call, in_turn, tiers_and_reasons
from tests.routers import GIVING_UP, GOOD, LONG, SHORT, TASK, write_bundle
from uptier.errors import NotFoundError, RefusedError

CHEAP = ("STANDARD", "lowest tier")
LIVE = {"mode": "live"}


def looks_up(result=SHORT, cheap_answer=GOOD):
    def script(request):
        if not request.rounds:
            return call("echo", text=result)
        return cheap_answer if request.model == HAIKU else "From the top."

    return script


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return write_bundle(tmp_path_factory.mktemp("router") / "bundle")


@pytest.fixture
def routed(world, bundle):
    def client(script=None, **settings):
        made = world.client(script, **{"router": LIVE, **settings})
        made.router.activate(bundle)
        return made

    return client


def test_easy_work_stays_cheap_and_each_decision_has_its_probability(routed):
    run = routed(looks_up()).submit(TASK)

    assert tiers_and_reasons(run.wait(60)) == [CHEAP, CHEAP]
    decisions = run.explain()
    assert [(each.about, each.reason) for each in decisions] == [
        ("call", "lowest tier"),
        ("call", "lowest tier"),
        ("answer", "accepted"),
    ]
    assert all(0 <= each.probability < each.threshold for each in decisions)


def test_a_hard_call_goes_up_and_the_session_stays_there(routed):
    client = routed(looks_up(LONG))
    first = client.submit(TASK, session="s")

    assert tiers_and_reasons(first.wait(60)) == [CHEAP, ("ADVANCED", "predicted too hard")]
    second = client.submit("Yes.", session="s")
    assert {each.tier for each in second.wait(60).calls} == {"ADVANCED"}
    rise = first.explain()[-1]
    assert (rise.previous_tier, rise.tier) == ("STANDARD", "ADVANCED")
    assert rise.probability >= rise.threshold
    assert rise.switch_usd == first.show().calls[0].prompt_tokens * Decimal("2.4") / 10**6
    assert second.explain() == []


def test_an_answer_that_gives_up_is_replaced_and_no_tool_runs_twice(world, routed):
    def script(request):
        if not request.rounds:
            return call("send", journal=str(world.journal))
        return GIVING_UP if request.model == HAIKU else "From the top."

    report = routed(script).submit(TASK).wait(60)

    assert tiers_and_reasons(report) == [CHEAP, CHEAP, ("ADVANCED", "doubtful answer")]
    assert report.answer == "From the top."
    assert [each.text for each in report.threads[0].rejected_drafts] == [GIVING_UP]
    assert len(world.effects()) == 1
    assert GIVING_UP not in json.dumps(world.sim.requests[-1].body)
    world.assert_sound(report)


def test_a_doubtful_answer_is_kept_when_the_cap_leaves_no_call_to_better_it(routed):
    report = routed(looks_up(cheap_answer=GIVING_UP), caps={"model_calls": 3}).submit(TASK).wait(60)

    assert (report.answer, report.cut_short, len(report.calls)) == (GIVING_UP, None, 2)


def test_no_prediction_takes_local_only_work_off_the_site(world, routed):
    tiers = [world.openai("STANDARD"), world.claude("ADVANCED", SONNET)]
    client = routed(in_turn(call("echo", text=LONG), GIVING_UP), tiers=tiers)

    report = client.submit(TASK, local_only=True).wait(60)

    assert {request.wire for request in world.sim.requests} == {"openai"}
    assert (report.answer, report.wanted_higher) == (GIVING_UP, True)


def test_a_tier_that_is_cheap_only_without_the_cache_is_left(world, routed):
    tiers = [world.openai("STANDARD", price={"input": 1.2, "output": 2}), world.claude("ADVANCED", SONNET)]
    client = routed(looks_up(), tiers=tiers)

    short, long = client.submit(TASK).wait(60), client.submit(TASK + " " * 200_000 + ".").wait(60)

    assert tiers_and_reasons(short)[0] == CHEAP
    assert tiers_and_reasons(long)[0] == ("ADVANCED", "cheaper than switching later")


def test_shadow_mode_records_and_does_not_act(routed):
    client = routed(looks_up(LONG), router={"mode": "shadow"})
    run = client.submit(TASK)

    assert tiers_and_reasons(run.wait(60)) == [CHEAP, CHEAP]
    decision = run.explain()[1]
    assert (decision.tier, decision.probability) == ("STANDARD", None)
    assert (decision.shadow.tier, decision.shadow.reason) == ("ADVANCED", "predicted too hard")
    status = client.router.status()
    assert (status.decisions, status.elevations, status.shadow_higher) == (3, 0, 1)


def test_bundles_are_shadowed_activated_and_rolled_back_without_a_restart(world, routed, bundle, tmp_path):
    lenient = write_bundle(tmp_path / "lenient", threshold=1)
    client = routed(looks_up(LONG))
    strict = client.router.status().live.id

    def rises():
        run = client.submit(TASK)
        run.wait(60)
        decision = run.explain()[1]
        return decision.tier == "ADVANCED", decision.shadow and decision.shadow.tier == "ADVANCED"

    client.router.activate(lenient, shadow=True)
    with pytest.raises(RefusedError, match="is the live bundle"):
        client.router.activate(bundle, shadow=True)
    assert rises() == (True, False)
    assert client.router.activate(lenient).shadow is None
    assert rises() == (False, None)
    assert client.router.rollback().live.id == strict
    assert rises() == (True, False)
    assert world.client(tenant="another").router.status().live.id == "starter"

    assert [client.router.rollback().live.id for _ in range(2)] == [strict, "starter"]
    with pytest.raises(RefusedError, match="no activation to undo"):
        client.router.rollback()


def test_the_starter_is_on_by_default(world):
    run = world.client(lambda _: "Paris.", router={}).submit("What is the capital of France?")

    assert tiers_and_reasons(run.wait(60)) == [CHEAP]
    assert [(each.bundle, each.probability is None) for each in run.explain()] == [("starter", False)] * 2
    with pytest.raises(NotFoundError):
        world.client(tenant="another").run(run.id).explain()


def test_a_frozen_killed_or_absent_router_never_stalls_a_run(own_world, bundle, monkeypatch):
    world, deployment = own_world, own_world.deployment
    monkeypatch.setitem(COMMANDS, "worker", "worker --queues decide,sweep")
    monkeypatch.setitem(COMMANDS, "router", "worker --queues route")
    deployment.settings["router"] = {"mode": "off", "timeout_seconds": 2}
    deployment.start("router", "worker", "beat")
    client = world.client(lambda _: GOOD, router=LIVE)
    client.router.activate(bundle)
    eventually(lambda: "worker started" in (deployment.folder / "router.log").read_text())

    def outcome(session):
        run = client.submit(TASK, session=session)
        return tiers_and_reasons(run.wait(30)), run.explain()[0].failed_open

    for session in "ab":
        assert outcome(session) == ([CHEAP], None)
    [scorer] = psutil.Process(deployment.processes["router"].pid).children()

    os.kill(scorer.pid, signal.SIGSTOP)
    assert outcome("a") == ([CHEAP], "it took more than 2 s")
    os.kill(scorer.pid, signal.SIGKILL)
    eventually(lambda: "router unavailable" in deployment.logs())
    eventually(lambda: outcome("a") == ([CHEAP], None))

    deployment.kill("router")
    absent = "no router worker took the step in time"
    assert outcome("b") == ([CHEAP], absent)
    assert outcome("new") == ([("ADVANCED", "router unavailable")], absent)


def test_the_estimated_saving_is_against_what_the_top_tier_really_bills(world, routed):
    script = in_turn(call("echo", text=SHORT), call("echo", text=LONG), GOOD)
    client = routed(script)
    client.submit(TASK, user="routed").wait(60)
    world.sim.reset()
    client.submit(TASK, user="pinned", tier="ADVANCED").wait(60)

    routed_costs, pinned_costs = client.costs(user="routed"), client.costs(user="pinned")

    assert routed_costs.baseline_usd == pytest.approx(world.sim.bill(), rel=Decimal("0.001"))
    assert routed_costs.saving_usd == routed_costs.baseline_usd - routed_costs.cost_usd > 0
    assert (pinned_costs.cost_usd, pinned_costs.saving_usd) == (world.sim.bill(), 0)
    for line in routed_costs.by_model:
        assert line.input_usd + line.cache_read_usd + line.cache_write_usd + line.output_usd == line.cost_usd


def test_a_rejected_answer_shows_as_money_lost(world, routed):
    client = routed(lambda request: GIVING_UP * 500 if request.model == HAIKU else "Here.")
    client.submit(TASK, user="routed").wait(60)
    world.sim.reset()
    client.submit(TASK, user="pinned", tier="ADVANCED").wait(60)

    costs = client.costs(user="routed")

    assert costs.baseline_usd == world.sim.bill() < costs.cost_usd


def test_a_thread_that_keeps_waiting_gets_the_long_cache(world):
    now = [0]
    world.sim.clock = lambda: now[0]
    client = world.client(lambda _: GOOD, tiers=[world.claude("ONLY", SONNET)])
    calls = []
    for _ in range(5):
        report = client.submit("Any news? " * 300, session="s").wait(60)
        calls += report.calls
        now[0] += 600
        world.sql(
            "UPDATE threads SET affinity_until = affinity_until - interval '600 s' WHERE id = %s",
            report.threads[0].id,
        )

    assert [bool(each.cache_write_1h_tokens) for each in calls] == [False, True, True, True, True]
    assert [each.cache_read_tokens for each in calls[2:]] == [each.prompt_tokens for each in calls[1:-1]]
    assert sum(each.cost_usd for each in calls) == world.sim.bill()


def test_the_commands_account_for_a_routed_run(world, routed):
    report = routed(looks_up(LONG)).submit(TASK).wait(60)

    assert "STANDARD → ADVANCED" in world.cli("router", "explain", report.id).stdout
    assert "On the top tier throughout, with caching: about $" in world.cli("costs").stdout
    bills = {
        each["policy"]: each for each in json.loads(world.cli("router", "replay", "--json").stdout)["bills"]
    }
    assert bills["uptier"]["cost_usd"] == pytest.approx(float(world.sim.bill()))
    assert bills["always cheap"]["cost_usd"] < bills["uptier"]["cost_usd"] < bills["always top"]["cost_usd"]
