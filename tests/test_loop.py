"""The loop, end to end on real workers: tools, delegation, sessions and caps."""

import json
import threading
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

import psutil
import pytest

from tests.deployment import eventually
from tests.harness import HAIKU, SONNET, call, delegate, in_turn, is_supervisor, team
from tests.simulator import Call, Fault, Reply
from uptier.errors import NotFoundError, RefusedError


def steps_of(world, report):
    """From the logs, as most of a run's steps are deleted when it succeeds."""

    def kinds():
        lines = (json.loads(line) for line in world.deployment.logs().splitlines() if report.id in line)
        taken = [each for each in lines if each["event"] == "step"]
        taken.sort(key=lambda each: [*map(int, each["step"].split(".")[1:])])
        places = {int(each["step"].split(".")[1]) for each in taken}
        is_whole = taken and taken[-1]["outcome"] == "Finish" and len(places) == max(places) - min(places) + 1
        return is_whole and [each["kind"] for each in taken]

    return eventually(kinds)


def test_a_run_goes_through_route_decide_and_execute(world):
    report = world.run(in_turn(call("echo", text="안녕"), "All done."))

    assert (report.status, report.answer, report.cut_short) == ("succeeded", "All done.", None)
    assert world.sim.requests[1].last_results[0].text == "안녕"
    assert steps_of(world, report) == ["route", "decide", "execute", "route", "decide", "route"]
    world.assert_sound(report)


def test_route_is_skipped_when_it_has_nothing_to_decide(world):
    script = in_turn(call("echo", text="a"), "Done.")
    one_tier = world.run(script, tiers=[world.claude("ONLY", HAIKU)])
    pinned = world.client().submit("Do it.", tier="standard").wait()
    at_the_top = world.run(agents={"researcher": {"min_tier": "ADVANCED"}})

    for report in (one_tier, pinned, at_the_top):
        assert steps_of(world, report) == ["decide", "execute", "decide"]


def test_parallel_tools_overlap_and_their_results_keep_call_order(world):
    gates = [world.folder / f"gate{n}" for n in range(3)]
    calls = [
        Call("upsert", {"journal": str(world.journal), "label": gate.name, "gate": str(gate)})
        for gate in gates
    ]
    run = world.client(in_turn(Reply(calls=calls), "Done.")).submit("Do it.")

    eventually(lambda: len(world.effects()) == 3)
    for index in (2, 1, 0):
        gates[index].touch()
        eventually(lambda index=index: run.show().threads[0].tool_calls[index].result)

    world.assert_sound(run.wait())
    assert [result.text for result in world.sim.requests[1].last_results] == [
        "did gate0",
        "did gate1",
        "did gate2",
    ]
    assert len(world.sim.requests) == 2


def test_the_supervisor_delegates_and_sees_the_report(world):
    supervisor = in_turn(delegate("analyst"), delegate("reviewer"), "It is 42.")

    def specialist(request):
        if "reviewer" in request.system:
            return "Sound."
        return (
            f"I got {request.last_results[0].text}."
            if request.rounds
            else call("calculate", expression="6 * 7")
        )

    report = world.run(team(supervisor, specialist), "What is six times seven?", solo=False)

    assert report.answer == "It is 42."
    assert [each.agent for each in report.calls] == [
        "supervisor",
        "analyst",
        "analyst",
        "supervisor",
        "reviewer",
        "supervisor",
    ]
    assert [result.text for result in world.sim.requests[-1].results] == ["I got 42.", "Sound."]
    assert "What is six times seven?" in world.sim.requests[1].user_texts[0]
    world.assert_sound(report)


def test_specialists_overlap_while_their_parent_holds_no_worker(world):
    release = threading.Event()
    script = team(
        in_turn(delegate("coder", "coder", "reviewer"), "Done."), lambda _: Reply("ok", until=release)
    )
    run = world.client(script, solo=False).submit("Do it.")

    eventually(lambda: len(world.sim.requests) == 4)
    holding = world.sql(
        "SELECT agent FROM steps JOIN threads ON threads.id = thread_id "
        "WHERE steps.run_id = %s AND state != 'done'",
        run.id,
    )
    release.set()

    assert sorted(row.agent for row in holding) == ["coder", "coder", "reviewer"]
    world.assert_sound(run.wait())


def test_every_delegation_gets_one_result_even_when_it_fails(world):
    def specialist(request):
        return Reply("No.", stop_reason="refusal") if "programmer" in request.system else "Fine."

    report = world.run(
        team(in_turn(delegate("coder", "astrologer", "reviewer"), "Done."), specialist), solo=False
    )

    refused, unknown, fine = world.sim.requests[-1].last_results
    assert (refused.is_error, unknown.is_error, fine.is_error) == (True, True, False)
    assert "declined" in refused.text
    assert "Unknown specialist 'astrologer'" in unknown.text
    assert report.status == "succeeded"
    world.assert_sound(report)


def test_a_team_in_fixed_order_needs_no_supervisor(world):
    client = world.client(
        lambda request: "def f(): ..." if "programmer" in request.system else "Approved.",
        teams={"pipeline": {"agents": ["coder", "reviewer"], "fixed_order": True}},
    )
    report = client.submit("Write f.", team="pipeline", session="s").wait()
    client.submit("Now g.", session="s").wait()

    assert (report.answer, [each.agent for each in report.calls]) == ("Approved.", ["coder", "reviewer"])
    assert "def f(): ..." in world.sim.requests[1].user_texts[0]
    assert "Write f." in world.sim.requests[2].user_texts[0]
    world.assert_sound(report)


def test_a_session_carries_on_one_run_at_a_time(world):
    release = threading.Event()
    client = world.client(lambda request: Reply(f"answer {len(request.user_texts)}", until=release))
    first, second, third = (
        client.submit(task, session="talk", user="kim") for task in ("one", "two", "three")
    )
    eventually(lambda: world.sim.requests)

    assert (first.status, second.status) == ("running", "queued")
    second.cancel()
    assert third.status == "queued"
    release.set()

    assert third.wait().answer == "answer 2"
    assert world.sim.requests[-1].user_texts == ["one", "three"]
    assert client.submit("four", session="talk", user="lee").wait().answer == "answer 1"


def test_an_unnamed_session_can_be_continued_by_its_id(world):
    client = world.client(lambda request: "+".join(request.user_texts))
    first = client.submit("a").wait()

    assert client.submit("b", session=first.session).wait().answer == "a+b"


def test_a_session_keeps_its_snapshot_when_the_config_changes(world):
    world.client().submit("one", session="s").wait()
    changed = world.client(
        tiers=[world.claude("ONLY", SONNET)], agents={"researcher": {"prompt": "Be brief."}}
    )
    changed.submit("two", session="s").wait()
    changed.submit("three").wait()

    first, second, third = world.sim.requests
    assert (second.model, second.system, second.body["tools"]) == (HAIKU, first.system, first.body["tools"])
    assert (third.model, third.system) == (SONNET, "Be brief.")


def test_the_cap_on_model_calls_covers_the_whole_tree(world):
    def supervisor(request):
        return (
            delegate("coder", "reviewer", *["coder"] * request.rounds)
            if request.tools_allowed
            else "My best so far."
        )

    report = world.run(team(supervisor, lambda _: "Back to you."), solo=False, caps={"model_calls": 10})

    assert (report.status, report.answer, report.cut_short) == ("succeeded", "My best so far.", "model_calls")
    assert len(world.sim.requests) == 10
    assert "Back to you." in [result.text for result in world.sim.requests[-1].results]
    world.assert_sound(report)


def test_the_cap_on_tool_calls_is_exact(world):
    def script(request):
        calls = [
            Call("send", {"journal": str(world.journal), "label": f"{request.rounds}.{n}"}) for n in range(3)
        ]
        return Reply(calls=calls) if request.tools_allowed else "Partly done."

    report = world.run(script, caps={"tool_calls": 4})

    assert (report.answer, report.cut_short) == ("Partly done.", "tool_calls")
    assert sorted(effect["label"] for effect in world.effects()) == ["0.0", "0.1", "0.2", "1.0"]
    world.assert_sound(report)


def test_the_cap_on_time_keeps_the_results_even_if_the_model_will_not_close(world):
    report = world.run(
        lambda request: call("echo", text=f"fact {request.rounds}", seconds=2), caps={"working_seconds": 1.9}
    )

    assert (report.status, report.cut_short) == ("succeeded", "working_seconds")
    assert report.answer == "The run has reached its cap on working seconds. So far:\n\nfact 0"


def test_the_cap_on_money_makes_the_run_wait_until_it_is_raised(world):
    run = world.client().submit("Do it.", tier="ADVANCED", budget_usd="0.01")

    waiting = run.wait()
    assert (waiting.status, [each.reason for each in waiting.waiting_for]) == ("waiting", ["budget"])
    assert world.sim.requests == []
    with pytest.raises(RefusedError, match="larger"):
        run.retry()

    run.retry(budget_usd=1)
    assert run.wait().status == "succeeded"


def test_parallel_specialists_take_turns_at_a_budget_that_covers_one_call_at_a_time(world):
    script = team(
        in_turn(delegate("coder", "coder", "coder"), "Done."), lambda _: Reply("ok", delay_seconds=0.2)
    )
    report = world.client(script, solo=False).submit("Do it.", tier="ADVANCED", budget_usd="0.3").wait()

    assert report.status == "succeeded"
    specialists = [request for request in world.sim.requests if not is_supervisor(request)]
    assert all(one.finished_at <= other.arrived_at for one, other in pairwise(specialists))
    assert report.cost_usd == world.sim.bill() < Decimal("0.3")


def test_cancelling_reaches_every_child_and_a_late_reply_revives_nothing(world):
    release = threading.Event()

    def specialist(request):
        if "programmer" in request.system:
            return Reply("late", until=release)
        return call("upsert", journal=str(world.journal), gate=str(world.folder / "never"))

    client = world.client(team(in_turn(delegate("coder", "researcher"), "Done."), specialist), solo=False)
    run = client.submit("Do it.", session="s")
    [effect] = eventually(lambda: len(world.sim.requests) == 3 and world.effects())

    run.cancel()
    release.set()

    eventually(lambda: not psutil.pid_exists(effect["pid"]))
    eventually(lambda: all(each.settled_at for each in run.show().calls))
    report = run.show()
    assert (report.status, report.answer, len(world.sim.requests)) == ("cancelled", None, 3)
    assert report.cost_usd == world.sim.bill()
    world.assert_sound(report)

    world.sim.script = lambda _: "Afresh."
    assert client.submit("Again.", session="s").wait().answer == "Afresh."
    with pytest.raises(RefusedError, match="moved on"):
        run.retry()


def test_a_cancelled_run_can_be_retried(world):
    release = threading.Event()
    run = world.client(lambda _: Reply("Done.", until=release)).submit("Do it.")
    eventually(lambda: world.sim.requests)
    run.cancel()
    release.set()

    run.retry()

    assert run.wait().answer == "Done."
    world.assert_sound(run.show())


def failing_specialist(world):
    specialist = in_turn(
        call("send", journal=str(world.journal)),
        Fault(400, "invalid_request_error", "Your credit balance is too low"),
    )
    return team(in_turn(delegate("researcher"), "Done."), specialist)


def test_a_failed_run_is_retried_from_where_it_stopped(world):
    run = world.client(failing_specialist(world), solo=False).submit("Do it.")
    assert run.wait().status == "failed"

    world.sim.script = team(lambda _: "Done.", lambda _: "Sent.")
    run.retry()

    report = run.wait()
    assert (report.answer, report.error, len(world.effects()), len(world.sim.requests)) == (
        "Done.",
        None,
        1,
        5,
    )
    world.assert_sound(report)


@pytest.mark.parametrize("queued_behind", [True, False])
def test_a_session_goes_on_after_a_failed_run(world, queued_behind):
    failing = failing_specialist(world)
    client = world.client(
        lambda request: "Next." if request.user_texts[-1] == "two" else failing(request), solo=False
    )
    jobs = [{"task": task, "session": "s"} for task in ("one", "two")]
    failed, *following = client.submit_many(jobs if queued_behind else jobs[:1])
    assert failed.wait().status == "failed"

    [second] = following or client.submit_many(jobs[1:])

    assert second.wait().answer == "Next."
    world.assert_sound(failed.show())


def test_another_tenant_cannot_see_or_touch_a_run(world):
    run = world.client().submit("Do it.")
    run.wait()
    stranger = world.client(tenant="stranger")

    for attempt in ("show", "cancel", "retry", "approve"):
        with pytest.raises(NotFoundError):
            getattr(stranger.run(run.id), attempt)()
    assert (stranger.runs(), stranger.costs().cost_usd) == ([], 0)


def test_a_cancelled_run_can_be_retried_after_the_one_before_it_has_failed(world):
    release, failing = threading.Event(), failing_specialist(world)

    def script(request):
        if request.user_texts[-1] == "two":
            return "Next."
        return replace(reply, until=release) if isinstance(reply := failing(request), Reply) else reply

    first, second = world.client(script, solo=False).submit_many(
        {"task": task, "session": "s"} for task in ("one", "two")
    )
    second.cancel()
    release.set()
    assert first.wait().status == "failed"

    second.retry()

    assert second.wait(30).answer == "Next."


def test_a_fixed_order_says_when_its_answer_was_cut_off(world):
    teams = {"default": {"agents": ["coder", "reviewer"], "fixed_order": True}}
    report = world.run(lambda _: Reply("It begins", stop_reason="max_tokens"), teams=teams)

    assert (report.answer, report.cut_short) == ("It begins", "output_tokens")
