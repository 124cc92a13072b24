"""Tools that need a person's approval."""

import json
import os
import signal

import pytest

from tests.deployment import eventually
from tests.harness import call, delegate, in_turn, team
from tests.simulator import Call, Reply
from uptier.errors import RefusedError


def questions(run, count):
    eventually(lambda: len(run.show().waiting_for) == count)
    return {each.arguments["amount"]: each for each in run.show().waiting_for}


def test_each_call_of_a_specialist_is_approved_edited_or_rejected_by_itself(world):
    """Field report 7."""
    wires = [Call("wire", {"journal": str(world.journal), "amount": amount}) for amount in (1, 2, 3)]
    specialist = in_turn(Reply(calls=[*wires, Call("echo", {"text": "free"})]), "Sent.")
    run = world.client(team(in_turn(delegate("researcher"), "Done."), specialist), solo=False).submit("Pay.")
    asked = questions(run, 3)
    eventually(lambda: not world.sql("SELECT 1 FROM steps WHERE run_id = %s AND due_at IS NOT NULL", run.id))
    assert ({each.reason for each in asked.values()}, run.status, world.effects()) == (
        {"approval"},
        "waiting",
        [],
    )

    with pytest.raises(RefusedError, match="Say which call"):
        run.approve()
    run.approve(asked[1].id)
    eventually(world.effects)
    assert (list(questions(run, 2)), run.status) == ([2, 3], "waiting")
    with pytest.raises(RefusedError, match="amount"):
        run.approve(asked[2].id, arguments={"journal": "j", "amount": "lots"})
    edited = json.dumps({**asked[2].arguments, "amount": 20})
    assert world.cli("approve", run.id, asked[2].id, "--arguments", edited).returncode == 0
    run.reject(asked[3].id, reason="Too much.")

    report = run.wait(60)
    assert (report.answer, [each["label"] for each in world.effects()]) == ("Done.", [1, 20])
    first, second, third, free = (each.text for each in world.sim.requests[-2].last_results)
    assert (first, free, '"amount":20' in second, third.endswith("not run. Too much.")) == (
        "did 1",
        "free",
        True,
        True,
    )
    world.assert_sound(report)


def test_cancelling_reaches_a_specialist_that_waits(world):
    specialist = call("wire", journal=str(world.journal), amount=1)
    script = team(in_turn(delegate("researcher", "analyst")), lambda request: specialist)
    run = world.client(script, solo=False).submit("Pay.")
    eventually(lambda: len(run.show().waiting_for) == 2)
    question = run.show().waiting_for[0]

    run.cancel()

    with pytest.raises(RefusedError, match="cancelled"):
        run.approve(question.id)
    assert world.effects() == []
    world.assert_sound(run.show())


def test_an_interrupted_call_keeps_its_edit_and_needs_no_second_approval(world):
    gate = world.folder / "gate"
    run = world.client(in_turn(call("wire", journal=str(world.journal), amount=1), "Done.")).submit("Pay.")
    run.approve(arguments={**questions(run, 1)[1].arguments, "amount": 5, "gate": str(gate)})
    os.kill(eventually(world.effects)[0]["pid"], signal.SIGKILL)
    [question] = run.wait(60).waiting_for
    assert (question.reason, question.arguments["amount"]) == ("outcome_unknown", 5)

    with pytest.raises(RefusedError, match="only as it was"):
        run.approve(arguments={**question.arguments, "amount": 6})
    gate.touch()
    run.approve()

    assert run.wait(60).answer == "Done."
    assert [each["label"] for each in world.effects()] == [5, 5]
