"""Draining a worker, and what `uptier status` tells an operator."""

import json
import os
import signal
import socket
import subprocess
import threading
from base64 import b64decode

import pytest

from tests.deployment import PROCFILE, eventually, write_toml
from tests.harness import call, in_turn
from tests.simulator import Call, Reply
from uptier.store import roster
from uptier.store.database import Database


def states(client):
    return {worker.pid: worker.state for worker in client.health().workers}


def bodies_in(deployment, queue):
    messages = deployment.redis.lrange(f"uptier.{queue}", 0, -1)
    return "".join(b64decode(json.loads(each)["body"]).decode() for each in messages)


def start_in_a_group(world, name):
    """As a shell or a supervisor does, which then signals the whole group."""
    deployment = world.deployment
    write_toml(deployment.folder / "uptier.toml", deployment.settings)
    with (deployment.folder / f"{name}.log").open("ab") as log:
        deployment.processes[name] = subprocess.Popen(
            world.command(*PROCFILE[name].split()),
            cwd=deployment.folder,
            env=deployment.environment,
            stdout=log,
            stderr=log,
            process_group=0,
        )
    return deployment.processes[name]


def test_sigterm_to_their_groups_drains_a_model_worker_and_a_tool_worker(own_world):
    world, deployment, gate, answer = (
        own_world,
        own_world.deployment,
        own_world.folder / "gate",
        threading.Event(),
    )
    scripts = {
        "tool": in_turn(call("send", journal=str(world.journal), gate=str(gate)), "Done."),
        "model": lambda _: Reply("Done.", until=answer),
        "late": lambda _: "Done.",
    }
    client = world.client(lambda request: scripts[request.user_texts[0]](request))
    leaving = [start_in_a_group(world, name) for name in ("worker", "tools")]
    deployment.start("beat")
    runs = [client.submit(task, tier="STANDARD") for task in ("tool", "model")]
    eventually(lambda: world.effects() and len(world.sim.requests) == 2)

    for process in leaving:
        os.killpg(process.pid, signal.SIGTERM)
    eventually(
        lambda: [(each.state, each.steps) for each in client.health().workers] == [("draining", 1)] * 2
    )
    runs.append(client.submit("late", tier="STANDARD"))
    eventually(lambda: runs[2].id in bodies_in(deployment, "decide"))
    [(now,)] = world.sql("SELECT now()")
    renewed = "SELECT 1 FROM steps WHERE lease_until > %s + interval '4 s'"
    eventually(lambda: len(world.sql(renewed, now)) == 2)
    gate.touch()
    answer.set()

    assert [process.wait(30) for process in leaving] == [0, 0]
    assert (runs[1].show().answer, len(world.sim.requests), states(client)) == ("Done.", 2, {})
    deployment.start("worker.2")
    reports = [run.wait(30) for run in runs]
    assert [report.answer for report in reports] == ["Done."] * 3
    assert (len(world.sim.requests), len(world.effects())) == (4, 1)
    assert sum(report.cost_usd for report in reports) == world.sim.bill()


def test_a_draining_worker_hands_back_the_calls_that_wait_for_a_tool_process(own_world):
    world, deployment, gate = own_world, own_world.deployment, own_world.folder / "gate"
    deployment.settings["workers"]["tool_processes"] = 1
    deployment.start("worker", "tools")  # and no sweeper
    calls = [
        Call("send", {"journal": str(world.journal), "label": each, "gate": str(gate)}) for each in "abc"
    ]
    run = world.client(in_turn(Reply(calls=calls), "Done.")).submit("Do it.", tier="STANDARD")
    eventually(lambda: world.effects() and len(world.sql("SELECT 1 FROM steps WHERE state = 'running'")) == 2)

    deployment.processes["tools"].terminate()
    eventually(lambda: deployment.redis.llen("uptier.execute") >= 2)
    gate.touch()

    assert (deployment.processes["tools"].wait(30), len(world.effects())) == (0, 1)
    deployment.start("tools.2")
    assert run.wait(30).answer == "Done."
    assert sorted(effect["label"] for effect in world.effects()) == ["a", "b", "c"]


def test_a_worker_that_stops_consuming_is_marked_while_another_keeps_the_queue_moving(own_world):
    world, deployment, user = own_world, own_world.deployment, own_world.tenant
    deployment.settings["workers"]["lease_seconds"] = 3
    deployment.start("worker", "tools", "beat")
    deployment.redis.execute_command(f"ACL SETUSER {user} on >hunter2 ~* &* +@all")
    deployment.broker_url = (url := deployment.broker_url).replace("://", f"://{user}:hunter2@")
    deployment.start("worker.2")
    deployment.broker_url = url
    worker, tools, deaf = (deployment.processes[name].pid for name in ("worker", "tools", "worker.2"))
    client = world.client()
    eventually(lambda: states(client) == dict.fromkeys((worker, tools, deaf), "consuming"))

    deployment.redis.execute_command(f"ACL SETUSER {user} off")
    deployment.redis.execute_command(f"CLIENT KILL USER {user}")
    os.kill(tools, signal.SIGSTOP)

    eventually(lambda: states(client) == {worker: "consuming", tools: "silent", deaf: "cut_off"})
    assert client.submit("Do it.").wait(30).answer == "Done."
    status = world.cli("status")
    [line] = [line for line in status.stdout.splitlines() if f" {deaf} " in line]
    assert line.split()[:4] == [socket.gethostname(), str(deaf), "decide,route,sweep", "0"]
    assert status.returncode == 1 and line.endswith("NOT CONSUMING: cut off from the broker")

    deployment.redis.execute_command(f"ACL SETUSER {user} on")
    os.kill(tools, signal.SIGCONT)
    eventually(lambda: set(states(client).values()) == {"consuming"})
    assert "hunter2" not in deployment.logs()


@pytest.mark.parametrize(
    ("seconds_ago", "is_draining", "successor", "expected", "is_healthy"),
    [
        (60, False, "decide", ["consuming", "silent"], False),
        (60, False, "execute", ["gone", "consuming"], True),
        (60, True, "decide", ["consuming", "gone"], True),
        (600, False, "decide", ["consuming"], True),
    ],
)
def test_a_dead_worker_is_missed_until_it_is_replaced_or_ages_out(
    own_world, seconds_ago, is_draining, successor, expected, is_healthy
):
    database, client = Database(own_world.deployment.database_url), own_world.client(workers={})
    own_world.sql("UPDATE queues SET answered_at = now()")
    database.run(
        roster.report, roster.Worker("dead", "a", 1, "execute"), roster.Pulse(0, False, is_draining, 0)
    )
    own_world.sql("UPDATE workers SET seen_at = now() - make_interval(secs => %s)", seconds_ago)
    database.run(roster.report, roster.Worker("new", "a", 2, successor), roster.Pulse(0, False, False, 0))
    database.run(roster.forget_the_dead, client.config.workers.silence_seconds)
    database.close()

    assert (list(states(client).values()), client.health().is_healthy) == (expected, is_healthy)
    assert len(own_world.sql("SELECT id FROM workers")) == len(expected)


def test_status_shows_how_much_waits_and_for_how_long(own_world):
    world = own_world
    client = world.client(workers={"max_active_runs": 3})
    runs = client.submit_many({"task": f"job {number}"} for number in range(5))
    world.sql("UPDATE runs SET created_at = now() - interval '3 h'")
    world.sql("UPDATE steps SET due_at = now() - interval '10 min'")
    world.sql("UPDATE runs SET status = 'waiting' WHERE id = %s", runs[0].id)
    world.sql(
        "UPDATE steps SET state = 'waiting', wait_reason = 'budget', due_at = NULL WHERE run_id = %s",
        runs[0].id,
    )

    health, lines = client.health(), [line.split() for line in world.cli("status").stdout.splitlines()]

    waits = {queue.name: queue.oldest_wait_seconds for queue in health.queues if queue.oldest_wait_seconds}
    assert waits == {"route": pytest.approx(600, abs=30)}
    assert (health.backlog.runs, health.waiting_for["budget"], health.waiting_for["approval"]) == (2, 1, 0)
    for line in (
        "route 2 10 min 0 not probed",
        "No worker is running.",
        "Waiting for admission: 2, the oldest for 3 h",
        "Waiting for a higher budget: 1",
    ):
        assert line.split() in lines
