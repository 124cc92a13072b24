"""Going back to a step, without paying again for those before it."""

import json
import os
import signal

import pytest

from tests.deployment import eventually
from tests.harness import HAIKU, SONNET, call, delegate, in_turn, is_supervisor, team
from tests.simulator import Call, Fault, Reply
from uptier.errors import RefusedError


def labels(world):
    return [each["label"] for each in world.effects()]


def test_a_run_forks_at_every_step_and_repeats_only_what_follows_from_it(world):
    def specialist(request):
        part = request.user_texts[0][-1]
        sends = [Call("send", {"journal": str(world.journal), "label": part + each}) for each in "ab"]
        return in_turn(Reply(calls=sends, thinking="hm"), f"Report {part}.")(request)

    client = world.client(team(in_turn(delegate("researcher", "analyst"), "Done."), specialist), solo=False)
    original = client.submit("Do it.")
    report = original.wait(60)
    lead, first, _ = report.threads
    [ask, conclude], [act, tell] = ([c.step for c in report.calls if c.thread == t.id] for t in (lead, first))

    for step, calls, effects in (
        (None, 6, ["0a", "0b", "1a", "1b"]),
        (ask, 6, ["0a", "0b", "1a", "1b"]),
        (lead.tool_calls[1].step, 3, ["1a", "1b"]),
        (act, 3, ["0a", "0b"]),
        (first.tool_calls[0].step, 2, ["0a"]),
        (tell, 2, []),
        (conclude, 1, []),
    ):
        world.journal.write_text("")
        world.sim.reset()
        forked = original.fork(from_step=step).wait(60)

        assert (forked.answer, len(forked.calls), sorted(labels(world))) == ("Done.", calls, effects)
        assert (forked.cost_usd, len(forked.threads)) == (world.sim.bill(), 3)
        assert [each.text for each in world.sim.requests[-1].last_results] == ["Report 0.", "Report 1."]
        assert world.sim.rejections == []
        world.assert_sound(forked)
    assert original.show() == report


def test_a_fork_has_the_earlier_turns_and_files_and_may_go_higher_but_never_lower(world):
    (world.folder / "memo.txt").write_text("The memo.")
    client = world.client(in_turn("Noted."))
    client.submit("First.", session="s", files=[world.folder / "memo.txt"]).wait(60)
    world.sim.script = in_turn(call("read_file", name="memo.txt"), "Read.")
    second = client.submit("Second.", session="s")
    second.wait(60)
    client.submit("Third.", session="s").wait(60)

    higher = client.run(json.loads(world.cli("fork", second.id, "--tier", "ADVANCED", "--json").stdout)["id"])

    assert {each.model for each in higher.wait(60).calls} == {SONNET}
    last = world.sim.requests[-1]
    assert ([each[:6] for each in last.user_texts], "The memo." in last.results[-1].text) == (
        ["First.", "Second"],
        True,
    )
    assert higher.show().calls[0].step in world.cli("show", higher.id).stdout
    with pytest.raises(RefusedError, match="below ADVANCED"):
        higher.fork(tier="STANDARD")
    with pytest.raises(RefusedError, match="no step"):
        higher.fork(from_step="nothing.1")
    with pytest.raises(RefusedError, match="moved on"):
        second.retry(from_step=second.show().calls[0].step)


def test_a_retry_from_a_step_takes_the_runs_place_in_its_session(world):
    client = world.client(in_turn(call("wire", journal=str(world.journal), amount=1)))
    stuck = client.submit("Pay.", session="s")
    step = stuck.wait(60).calls[0].step

    world.sim.script = in_turn("Better not.")
    assert stuck.retry(from_step=step).wait(60).session == "s"
    client.submit("And now?", session="s").wait(60)

    assert (stuck.status, world.sim.requests[-1].results) == ("cancelled", [])
    assert "Better not." in json.dumps(world.sim.requests[-1].body)


def test_a_fork_asks_again_for_approval_and_keeps_local_only(world):
    script = in_turn(call("wire", journal=str(world.journal), amount=1), "Done.")
    client = world.client(script, tiers=[world.openai("OWN"), world.claude("ADVANCED", SONNET)])
    run = client.submit("Pay.", local_only=True)
    run.wait(60)
    run.approve()

    forked = run.fork(from_step=run.wait(60).threads[0].tool_calls[0].step).wait(60)

    assert ([each.reason for each in forked.waiting_for], forked.local_only, labels(world)) == (
        ["approval"],
        True,
        [1],
    )
    with pytest.raises(RefusedError, match="local_only"):
        run.fork(tier="ADVANCED")


def test_a_failed_run_goes_on_higher_or_forks_with_its_unfinished_specialist(world):
    def script(request):
        if is_supervisor(request):
            return in_turn(delegate("researcher", "analyst"), "Done.")(request)
        is_broken = request.model == HAIKU and request.user_texts[0].endswith("1")
        return Fault(404) if is_broken else "Report."

    run = world.client(script, solo=False).submit("Do it.")
    report = run.wait(60)
    eventually(lambda: not world.sql("SELECT 1 FROM steps WHERE run_id = %s AND state = 'running'", run.id))
    assert report.status == "failed"

    forked = run.fork(from_step=report.threads[0].tool_calls[0].step, tier="ADVANCED").wait(60)
    retried = run.retry(tier="ADVANCED").wait(60)

    assert (forked.answer, [each.model for each in forked.calls]) == ("Done.", [SONNET] * 3)
    assert (retried.id, retried.answer, retried.calls[-1].reason) == (run.id, "Done.", "pinned")


def test_calls_beside_the_step_that_may_have_taken_effect_wait_as_they_stood(world):
    journal, gate = str(world.journal), str(world.folder / "gate")
    calls = [
        Call("echo", {"text": "again"}),
        Call("wire", {"journal": journal, "amount": 900}),
        Call("upsert", {"journal": journal, "label": "row", "gate": gate}),
    ]
    run = world.client(in_turn(Reply(calls=calls), "Done.")).submit("Pay.")
    eventually(lambda: run.show().waiting_for and run.show().threads[0].tool_calls[0].result)
    run.approve(arguments={"journal": journal, "amount": 5, "gate": gate})
    os.kill(eventually(lambda: [e["pid"] for e in world.effects() if e["label"] == 5])[0], signal.SIGKILL)
    eventually(lambda: run.status == "waiting" and "row" in labels(world))

    again = run.retry(from_step=run.show().threads[0].tool_calls[0].step)

    eventually(lambda: len(again.show().waiting_for) == 2)
    wire, upsert = again.show().waiting_for
    assert (wire.reason, wire.arguments["amount"], upsert.reason) == ("outcome_unknown", 5, "outcome_unknown")
    assert sorted(labels(world), key=str) == [5, "row"]


def test_a_fork_from_the_start_has_none_of_the_corrections(world):
    run = world.client(lambda request: "Prose.").submit("Count.", answer_schema=int)
    assert run.wait(60).error.code == "invalid_answer"
    world.sim.script = in_turn("3")

    assert run.fork().wait(60).answer == "3"
    assert world.sim.requests[-1].user_texts == world.sim.requests[0].user_texts


def test_a_fork_is_refused_if_its_runs_pin_is_now_below_the_lock(world):
    client = world.client(in_turn("Done."))
    low = client.submit("First.", session="s", tier="STANDARD")
    client.submit("Second.", session="s", tier="ADVANCED").wait(60)

    with pytest.raises(RefusedError, match="below ADVANCED"):
        low.fork()


def test_a_waiting_run_is_not_forked_while_another_of_its_calls_is_at_work(world):
    journal, gate = str(world.journal), str(world.folder / "gate")
    calls = [
        Call("wire", {"journal": journal, "amount": 1}),
        Call("send", {"journal": journal, "gate": gate}),
    ]
    run = world.client(in_turn(Reply(calls=calls))).submit("Pay.")
    eventually(lambda: world.effects() and run.status == "waiting")

    with pytest.raises(RefusedError, match="still at work"):
        run.fork()
