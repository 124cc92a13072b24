"""A few real runs of each kind, of which all the others are copies."""

from functools import partial
from threading import Event
from typing import NamedTuple

from tests.deployment import eventually
from tests.harness import SONNET, call, is_supervisor
from tests.simulator import Call, Fault, Reply
from uptier import errands
from uptier.teams import DEFAULT_TEAM
from uptier_schemas.messages import UserMessage

SETTINGS = {
    "agents": {
        name: {"description": "Looks things up", "prompt": "Check the figures.", "tools": ["echo", "wire"]}
        for name in ("clerk", "auditor")
    },
    "teams": {"default": {"agents": ["clerk"]}, "pair": {"agents": ["clerk", "auditor"]}},
}
_FINDING = "Revenue rose in the third quarter. 매출이 3분기에 늘었습니다. " * 3


class Kind(NamedTuple):
    share: int
    """Of a thousand sessions."""
    rounds: int
    status: str = "succeeded"
    team: str = DEFAULT_TEAM
    turns: int = 1


KINDS = {
    "brief": Kind(300, 2),
    "long": Kind(200, 20),
    "chat": Kind(120, 3, turns=4),
    "hard": Kind(150, 10),
    "team": Kind(150, 8, team="pair"),
    "failed": Kind(30, 3, "failed", "pair"),
    "failed-late": Kind(10, 3, "failed", "pair"),
    "cancelled": Kind(35, 3, "cancelled"),
    "waiting": Kind(5, 3, "waiting"),
}


def script(request, have_failed):
    """The task, or the brief, names the kind of run."""
    task = " ".join(request.user_texts)
    name = next((each for each in KINDS if f"<{each}>" in task), None)
    if name is None:
        return _FINDING
    if is_supervisor(request):
        briefs = [
            Call("delegate", {"agent": each, "brief": f"<{name}> {each}"}) for each in SETTINGS["agents"]
        ]
        return _FINDING if request.rounds else Reply(calls=briefs)
    if name == "hard" and request.rounds == 4 and request.model != SONNET:
        return call("no_such_tool")
    has_failed = KINDS[name].status == "failed"
    if has_failed and "auditor" in task:  # its tool call or its report comes after the run has failed
        calls = [Call("echo", {"text": "Late."})] if name == "failed" else []
        return Reply(_FINDING, calls, until=have_failed)
    if request.rounds < KINDS[name].rounds:
        return call("echo", text=f"Page {request.rounds}: {_FINDING}")
    if name in ("waiting", "cancelled"):
        return call("wire", journal="unused", amount=100)
    return Fault(400) if has_failed else _FINDING


def make(world):
    """Returns the session of each kind, and of an errand."""
    have_failed = Event()
    client = world.client(partial(script, have_failed=have_failed), **SETTINGS)
    world.deployment.start("worker", "tools")
    started = {
        name: [
            client.submit(f"<{name}> Check the accounts.", user="first", session=name, team=kind.team)
            for _ in range(kind.turns)
        ][-1]
        for name, kind in KINDS.items()
    }
    snapshot = client._intake.snapshots[DEFAULT_TEAM]
    question = [UserMessage(text=_FINDING)]
    [errand] = client.submit_many(
        [errands.order_for("label", snapshot.tiers[0], snapshot.agents["clerk"], question, False)]
    )
    for name, run in started.items():
        eventually(lambda run=run: run.status not in ("queued", "running"), 120)
        if name == "cancelled":
            run.cancel()
        assert run.status == KINDS[name].status, run.show()
    have_failed.set()
    assert errand.wait(60).status == "succeeded"
    eventually(lambda: not world.sql("SELECT 1 FROM steps WHERE state = 'running'"))
    world.deployment.kill("worker", "tools")
    session_of = dict(world.sql("SELECT id, session_id FROM runs"))
    return {name: session_of[run.id] for name, run in (started | {"errand": errand}).items()}
