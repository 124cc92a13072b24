"""Submitting, and the order in which the backlog reaches the broker."""

import json
from base64 import b64decode
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.deployment import QUICK, eventually
from tests.simulator import Reply
from uptier.errors import RefusedError


def test_the_backlog_waits_in_rows_and_goes_by_priority_then_by_tenants_turns(own_world):
    world, deployment = own_world, own_world.deployment
    deployment.settings["workers"] = {**QUICK, "max_active_runs": 1}
    big, small = world.client(tenant="big"), world.client(tenant="small")
    runs = big.submit_many({"task": f"big {number}"} for number in range(5))
    runs += small.submit_many({"task": f"small {number}"} for number in range(2))
    runs.append(big.submit("urgent", priority=5))

    assert deployment.redis.llen("uptier.route") == 1
    assert big.health().runs == {"queued": 7, "running": 1, "waiting": 0}
    deployment.start("worker")
    for run in runs:
        run.wait()

    order = [request.user_texts[0] for request in world.sim.requests]
    assert order == ["big 0", "urgent", "small 0", "big 1", "small 1", "big 2", "big 3", "big 4"]


def test_no_more_than_the_limit_run_at_once_and_a_waiting_run_gives_up_its_place(own_world):
    world, deployment = own_world, own_world.deployment
    deployment.settings["workers"] = {**QUICK, "max_active_runs": 3}
    deployment.start("worker", "worker.2", "beat")
    client = world.client(lambda _: Reply("Done.", delay_seconds=0.1))
    paupers = client.submit_many([{"task": "Do it.", "budget_usd": 0}] * 3)
    runs = client.submit_many([{"task": "Do it."}] * 30)

    assert {run.wait().status for run in runs} == {"succeeded"}
    assert {run.status for run in paupers} == {"waiting"}
    requests = world.sim.requests
    assert (
        max(
            sum(other.arrived_at <= each.arrived_at < other.finished_at for other in requests)
            for each in requests
        )
        == 3
    )


def test_a_key_gives_one_run_however_often_and_at_once_it_is_submitted(world):
    client = world.client()
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: client.submit("Do it.", key="nightly").id, range(16)))
    again = client.submit_many(
        [{"task": "Do it.", "key": "nightly"}, *[{"task": "New.", "key": "other"}] * 2]
    )

    assert ids == {again[0].id}
    assert again[1].id == again[2].id
    eventually(lambda: [run.status for run in client.runs()] == ["succeeded"] * 2)
    assert len(world.sim.requests) == 2
    assert world.client(tenant="another").submit("Do it.", key="nightly").id not in ids


@pytest.mark.parametrize("change", [{"task": "Something else."}, {"user": "lee"}, {"session": "s"}])
def test_a_key_is_not_reused_for_a_different_job(world, change):
    client = world.client()
    client.submit("Do it.", key="nightly")

    with pytest.raises(RefusedError, match="different job"):
        client.submit(**{"task": "Do it.", "key": "nightly", **change})


def test_runs_submitted_at_once_to_one_session_all_take_their_turn(world):
    client = world.client(lambda request: str(len(request.user_texts)))
    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda number: client.submit(f"task {number}", session="s"), range(12)))

    assert sorted(int(run.wait().answer) for run in runs) == list(range(1, 13))


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"task": " \n"}, "task: it is empty"),
        ({"task": "a" * 1_000_001}, "1,000,001 characters, and the limit is 1,000,000"),
        ({"task": "a", "team": "defualt"}, "Did you mean 'default'"),
        ({"task": "a", "tier": "advnced"}, "Did you mean 'ADVANCED'"),
        ({"task": "a", "sesion": "s"}, "Did you mean 'session'"),
        ({"task": "a", "budget_usd": "NaN"}, "budget_usd"),
        ({"task": "a", "user": "a\0b"}, "user"),
    ],
    ids=range(7),
)
def test_one_bad_job_refuses_the_batch(world, job, cause):
    client = world.client()

    with pytest.raises(RefusedError, match=cause):
        client.submit_many([{"task": "Fine."}, job])
    assert client.runs() == []


class Backlog:
    """A database with no workers, in which a run stays active until the test ends it."""

    def __init__(self, world, limit):
        world.deployment.settings["workers"] = {**QUICK, "max_active_runs": limit}
        self._world, self._clients = world, {}

    def submit(self, tenant, count, priority=0):
        if tenant not in self._clients:
            self._clients[tenant] = self._world.client(tenant=tenant)
        return self._clients[tenant].submit_many([{"task": "Do it.", "priority": priority}] * count)

    def active(self):
        rows = self._world.sql("SELECT tenant, priority FROM runs WHERE status = 'running'")
        return Counter(map(tuple, rows))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._world.sql("DELETE FROM sessions")  # quicker than cancelling each run


def test_a_run_that_outranks_the_active_ones_starts_at_once_and_no_flood_takes_every_spare_place(own_world):
    with Backlog(own_world, limit=32) as backlog:
        backlog.submit("firm", 50, priority=-10)
        backlog.submit("firm", 50, priority=-20)
        assert backlog.active() == {("firm", -10): 32}

        backlog.submit("firm", 50)
        backlog.submit("firm", 1, priority=10)
        assert backlog.active() == {("firm", -10): 32, ("firm", 0): 4, ("firm", 10): 1}

        for priority in range(11, 20):
            backlog.submit("firm", 5, priority)
        assert backlog.active().total() == 40


def test_a_tenant_starts_at_once_behind_anothers_backlog_and_gets_the_free_places_until_it_has_its_share(
    own_world,
):
    with Backlog(own_world, limit=16) as backlog:
        big = backlog.submit("big", 50)
        backlog.submit("small", 50)
        assert backlog.active() == {("big", 0): 16, ("small", 0): 1}

        for run in big[:9]:
            run.cancel()
        assert backlog.active() == {("big", 0): 8, ("small", 0): 8}


def test_a_run_of_a_priority_above_zero_goes_to_the_head_of_the_queue(own_world):
    client = own_world.client()
    client.submit_many([{"task": "Batch."}] * 3)
    urgent = client.submit("Urgent.", priority=10)
    [first] = own_world.deployment.redis.lrange("uptier.route", -1, -1)

    assert urgent.id.encode() in b64decode(json.loads(first)["body"])
    own_world.deployment.start("worker")
    assert urgent.wait().answer == "Done."
