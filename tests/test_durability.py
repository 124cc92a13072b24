"""Try to lose work: kill workers, flush and restart servers, and double messages."""

import os
import re
import signal
import threading
from collections import Counter

import psutil
import pytest

from tests.deployment import PROCFILE, Deployment, eventually
from tests.harness import SONNET, World, call, delegate, in_turn, team, tiers_and_reasons
from tests.simulator import Call, Reply
from uptier.broker import Broker
from uptier_schemas.decisions import Ready, StepId
from uptier_workers.stack import Servers


def busy_team(world, tool="send", rounds=3, delay_seconds=0.0):
    """Two specialists at once, each making a few calls that the journal can tell apart."""

    def specialist(request):
        label = f"{request.user_texts[0]} {request.rounds}"
        calls = (
            [Call(tool, {"journal": str(world.journal), "label": label})] if request.rounds < rounds else []
        )
        return Reply("ok", calls, delay_seconds=delay_seconds)

    return team(in_turn(delegate("researcher", "analyst"), "Done."), specialist)


def submit_several(client, count):
    return client.submit_many({"task": f"job {number}"} for number in range(count))


def tool_messages(deployment):
    return sum(b"uptier.probe" not in message for message in deployment.redis.lrange("uptier.execute", 0, -1))


def assert_nothing_lost_or_repeated(world, runs):
    reports = [run.wait(90) for run in runs]
    assert {(report.status, report.answer) for report in reports} == {("succeeded", "Done.")}
    for report in reports:
        world.assert_sound(report)
    assert Counter(Counter(effect["label"] for effect in world.effects()).values()) == {1: 6 * len(runs)}
    assert len(world.sim.requests) == 10 * len(runs)
    assert sum(report.cost_usd for report in reports) == world.sim.bill()


def test_killing_every_process_in_mid_run_loses_nothing(own_world):
    world, deployment = own_world, own_world.deployment
    deployment.start()
    script, kill_at = busy_team(world, "upsert", 6, 0.05), (25, 70)
    never = Reply("too late", until=threading.Event())
    client = world.client(
        lambda request: never if len(world.sim.requests) in kill_at else script(request), solo=False
    )
    runs = submit_several(client, 10)

    for requests_so_far in kill_at:
        eventually(lambda count=requests_so_far: len(world.sim.requests) >= count)
        deployment.kill("worker", "tools", "beat")
        assert "running" in {run.status for run in runs}
        deployment.start()

    reports = [run.wait(90) for run in runs]
    assert {report.answer for report in reports} == {"Done."}
    for report in reports:
        world.assert_sound(report)
    # A call that ran again had the same key, and no two calls shared one.
    pairs = {(effect["label"], effect["key"]) for effect in world.effects()}
    assert len(pairs) == len(dict(pairs)) == len({key for _, key in pairs}) == 120
    # Only interrupted calls were paid twice, and the ledger counts them at no less than they cost.
    interrupted = [line for report in reports for line in report.calls if line.estimated]
    assert 160 < len(world.sim.requests) <= 160 + len(interrupted)
    assert sum(report.cost_usd for report in reports) > world.sim.bill()


def test_the_lock_and_the_thread_survive_a_restart(own_world):
    world, deployment = own_world, own_world.deployment
    deployment.start()
    client = world.client(lambda request: "Done." if request.model == SONNET else "")
    client.submit("one", session="s").wait()

    deployment.kill("worker", "tools", "beat")
    deployment.redis.flushdb()
    deployment.start()

    assert tiers_and_reasons(client.submit("two", session="s").wait()) == [("ADVANCED", "locked")]
    assert world.sim.requests[-1].user_texts == ["one", "two"]


def test_flushing_redis_again_and_again_loses_nothing(own_world):
    world, deployment = own_world, own_world.deployment
    runs = submit_several(world.client(busy_team(world), solo=False), 5)
    assert deployment.redis.llen("uptier.route") == 5
    deployment.redis.flushdb()
    deployment.start("worker", "beat")
    eventually(lambda: tool_messages(deployment) >= 10)
    deployment.redis.flushdb()
    deployment.start("tools")

    assert_nothing_lost_or_repeated(world, runs)
    assert deployment.logs().count("message lost") >= 15


def test_doubled_messages_do_nothing_and_pay_for_nothing(own_world):
    world, deployment = own_world, own_world.deployment
    deployment.start("worker", "worker.2", "tools", "tools.2", "beat")
    runs = submit_several(world.client(busy_team(world, delay_seconds=0.05), solo=False), 5)
    broker, doubled, seen = Broker(deployment.broker_url), set(), set()

    def double(condition):
        rows = world.sql(f"SELECT kind, run_id, thread_id, seq, hop, state FROM steps WHERE {condition}")
        broker.announce((steps := [Ready(row.kind, StepId(*row[1:5])) for row in rows]) * 2)
        seen.update(steps)
        doubled.update((row.kind, row.state) for row in rows)
        return all(run.status == "succeeded" for run in runs)

    eventually(lambda: double("state != 'done' OR random() < 0.2"), 90)
    broker.announce(list(seen))  # by now, most of these steps are deleted
    eventually(
        lambda: not any(deployment.redis.llen(f"uptier.{kind}") for kind in ("route", "decide", "execute"))
    )

    assert {("route", "queued"), ("decide", "running"), ("decide", "done"), ("execute", "done")} <= doubled
    assert_nothing_lost_or_repeated(world, runs)


def test_a_backlog_is_not_mistaken_for_a_loss(own_world):
    world, deployment = own_world, own_world.deployment
    deployment.start("worker", "beat")
    run = world.client(in_turn(call("echo", text="a"), "Done.")).submit("Do it.")

    eventually(lambda: tool_messages(deployment))
    sent = deployment.redis.llen("uptier.execute")
    eventually(lambda: deployment.redis.llen("uptier.execute") >= sent + 5)  # five more sweeps have probed it
    assert tool_messages(deployment) == 1

    deployment.start("tools")
    assert run.wait().answer == "Done."


@pytest.fixture
def fragile_world(simulator, tmp_path):
    servers = Servers(tmp_path / "servers")
    try:
        with (
            Deployment(servers, tmp_path / "deployment") as deployment,
            World(deployment, simulator, tmp_path) as world,
        ):
            deployment.settings["workers"]["lease_seconds"] = 8  # longer than the restarts take
            deployment.start()
            yield world
    finally:
        servers.stop()


def test_runs_go_on_through_crashes_of_redis_and_postgres(fragile_world):
    world, servers = fragile_world, fragile_world.deployment.servers
    # A process that is still starting would exit, as it should when it cannot reach its servers.
    eventually(lambda: len(re.findall("(?:worker|beat) started", world.deployment.logs())) == 3)
    runs = submit_several(world.client(busy_team(world, delay_seconds=0.3), solo=False), 5)

    eventually(lambda: len(world.sim.requests) >= 10)
    servers.restart("redis")
    eventually(lambda: len(world.sim.requests) >= 20)
    assert "running" in {run.status for run in runs}
    servers.restart("postgres")

    assert_nothing_lost_or_repeated(world, runs)


def test_a_run_goes_on_when_its_connections_are_closed(world):
    runs = submit_several(world.client(busy_team(world, delay_seconds=0.1), solo=False), 3)
    for requests_so_far in (3, 12, 21):
        eventually(lambda count=requests_so_far: len(world.sim.requests) >= count)
        ours = "datname = current_database() AND application_name = 'uptier'"
        assert world.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {ours}")

    assert_nothing_lost_or_repeated(world, runs)


def test_a_tool_that_outlasts_its_lease_is_not_started_again_and_holds_no_connection(world):
    gate = world.folder / "gate"
    run = world.client(in_turn(call("send", journal=str(world.journal), gate=str(gate)), "Done.")).submit(
        "Do it."
    )

    outlasted = (
        "SELECT 1 FROM steps WHERE run_id = %s AND kind = 'execute' AND lease_until > due_at + interval '9 s'"
    )
    eventually(lambda: world.effects() and world.sql(outlasted, run.id))
    assert (
        world.sql(
            "SELECT 1 FROM pg_stat_activity WHERE application_name = 'uptier' "
            "AND xact_start < now() - interval '1 s'"
        )
        == []
    )
    gate.touch()

    assert (run.wait().answer, len(world.effects())) == ("Done.", 1)


def test_after_a_crash_a_safe_tool_runs_again_and_a_side_effect_waits_for_a_person(own_world):
    world, deployment, gate = own_world, own_world.deployment, own_world.folder / "gate"
    deployment.start()
    tools = {"safe": "upsert", "again": "send", "happened": "send", "skip": "send"}
    calls = [
        Call(tool, {"journal": str(world.journal), "label": label, "gate": str(gate)})
        for label, tool in tools.items()
    ]
    run = world.client(in_turn(Reply(calls=calls), "Done.")).submit("Do it.")
    before = eventually(lambda: len(world.effects()) == 4 and world.effects())

    deployment.kill("tools")
    eventually(lambda: not any(is_running(effect["pid"]) for effect in before))
    gate.touch()
    deployment.start("tools")

    eventually(lambda: len(run.show().waiting_for) == 3 and len(world.effects()) == 5)
    questions = {each.arguments["label"]: each.id for each in run.show().waiting_for}
    run.approve(questions["again"])
    eventually(lambda: len(world.effects()) == 6)
    run.approve(questions["happened"], result="sent at noon")
    assert run.status == "waiting"
    run.reject(reason="Too late now.")

    report = run.wait()
    safe, again, happened, skip = (result.text for result in world.sim.requests[-1].last_results)
    assert (report.answer, safe, again, happened) == ("Done.", "did safe", "did again", "sent at noon")
    assert skip.endswith("Too late now.")
    keys = {effect["label"]: effect["key"] for effect in before}
    assert [(effect["label"], effect["key"]) for effect in world.effects()[4:]] == [
        (name, keys[name]) for name in ("safe", "again")
    ]
    world.assert_sound(report)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_frozen_worker_is_noticed_and_its_late_reply_is_billed_but_fenced_off(own_world):
    world, deployment, thaw = own_world, own_world.deployment, threading.Event()
    deployment.start(*PROCFILE)
    replies = iter([Reply("from the frozen worker", until=thaw), "from its successor"])
    client = world.client(lambda _: next(replies))
    run = client.submit("Do it.", tier="ADVANCED")
    eventually(lambda: world.sim.requests and all(queue.consuming for queue in client.health().queues))

    frozen = deployment.processes["worker"].pid
    os.kill(frozen, signal.SIGSTOP)
    eventually(lambda: not any(queue.consuming for queue in client.health().queues if queue.name == "decide"))
    assert world.cli("status").returncode == 1
    deployment.start("worker.2")
    assert [line.estimated for line in run.wait().calls] == [True, False]

    thaw.set()
    os.kill(frozen, signal.SIGCONT)
    eventually(lambda: not run.show().calls[0].estimated)
    report = run.show()
    assert (report.answer, report.cost_usd) == ("from its successor", world.sim.bill())
    world.assert_sound(report)


def test_sigterm_lets_a_worker_finish_the_call_that_it_is_paying_for(own_world):
    world, deployment = own_world, own_world.deployment
    deployment.start("worker")
    run = world.client(lambda _: Reply("Done.", delay_seconds=1)).submit("Do it.", tier="STANDARD")
    eventually(lambda: world.sim.requests)

    deployment.processes["worker"].terminate()

    assert deployment.processes["worker"].wait(30) == 0
    assert run.show().answer == "Done."
