"""`Client(url=…, api_key=…)` does what the local client does."""

import inspect
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial

import pytest
from pydantic import BaseModel

from tests.deployment import eventually
from tests.harness import call, in_turn
from tests.simulator import Call, Reply
from uptier import Client
from uptier.errors import ConfigError, ForbiddenError, NotFoundError, RefusedError, UnreachableError
from uptier.remote.client import RemoteClient
from uptier.remote.memory import RemoteMemory
from uptier.remote.run import RemoteRun
from uptier.remote.schedules import RemoteSchedules


@pytest.fixture(params=["local", "remote"])
def either(request, serve):
    def client(*script, **settings):
        web = serve(*script, **settings)
        return web.local if request.param == "local" else web.client(name="billing")

    return client


@pytest.mark.parametrize("remote", [RemoteClient, RemoteRun, RemoteMemory, RemoteSchedules])
def test_each_method_has_the_same_parameters_and_none_reaches_for_the_database(remote):
    [local] = remote.__bases__
    for name, method in inspect.getmembers(remote):
        function = getattr(method, "fget", method)
        if name.startswith("_") or not inspect.isfunction(function):
            continue
        assert "self._link" not in inspect.getsource(function), name
        if inspect.isfunction(method):
            assert [*inspect.signature(method).parameters] == [
                *inspect.signature(getattr(local, name)).parameters
            ]


class Answer(BaseModel):
    city: str


def test_a_session_is_carried_on_forked_and_priced(either):
    client = either(in_turn(call("echo", text="부산"), '{"city": "부산"}'))

    first = client.submit("어디?", user="kim", session="a/b c?", key="one", answer_schema=Answer)
    assert first.wait(60).answer_as(Answer).city == "부산"
    assert (
        client.submit("어디?", user="kim", session="a/b c?", key="one", answer_schema=Answer).id == first.id
    )
    second = client.submit("Again.", user="kim", session="a/b c?", tier="ADVANCED", budget_usd="1.10")
    report = second.wait(60)
    fork = first.fork(tier="ADVANCED").wait(60)

    assert (report.budget_usd, {each.tier for each in fork.calls}) == (Decimal("1.10"), {"ADVANCED"})
    assert client.session("a/b c?", user="kim").locks == {"researcher": "ADVANCED"}
    assert [each.id for each in client.runs(user="kim", session="a/b c?")] == [second.id, first.id]
    assert [each.id for each in client.runs(before=fork.id, limit=1)] == [second.id]
    assert [each.tier for each in first.explain()] == ["STANDARD"] * 3
    assert client.costs(user="kim").cost_usd == sum(each.cost_usd for each in client.runs()) > 0
    assert client.costs(since=datetime.now() + timedelta(days=1)).cost_usd == 0
    with pytest.raises(RefusedError, match="already succeeded"):
        first.cancel()
    with pytest.raises(NotFoundError):
        client.run("../key").show()
    assert (client.erase("kim")["runs"], client.runs()) == (3, [])


def test_approvals_are_listed_and_record_who_acted(either, world):
    wires = [Call("wire", {"journal": str(world.journal), "amount": amount}) for amount in (1, 2, 3)]
    client = either(in_turn(Reply(calls=wires), "Sent."))
    run = client.submit("Pay.", user="kim")
    one, two, three = eventually(lambda: len(waiting := client.approvals()) == 3 and waiting)
    assert client.approvals(after=one.cursor, limit=1) == [two]
    assert (client.approvals(user="lee"), one.run, one.arguments["amount"]) == ([], run.id, 1)

    run.approve(one.id, by="park")
    run.approve(two.id, arguments={**two.arguments, "amount": 20}, by="lee")
    run.reject(three.id, reason="No.", by="park")

    rulings = [ruling for each in run.wait(60).threads[0].tool_calls for ruling in each.rulings]
    said = [(each.action, each.by.name, each.arguments and each.arguments["amount"]) for each in rulings]
    assert said == [("approved", "park", None), ("edited", "lee", 20), ("rejected", "park", None)]
    assert {each.by.key_id is not None for each in rulings} == {isinstance(client, RemoteClient)}
    assert client.approvals() == []


def test_a_run_that_is_out_of_money_goes_on_or_is_cancelled(either, world):
    client = either(tenants={world.tenant: {"daily_budget_usd": 5}})
    poor, other = client.submit_many([{"task": "Go.", "budget_usd": 0}] * 2)
    assert {poor.wait(60).status, other.wait(60).status} == {"waiting"}

    other.cancel()

    assert (poor.retry(budget_usd=1).wait(60).answer, other.status) == ("Done.", "cancelled")
    assert (client.budget().budget_usd, client.budget("7.5").budget_usd) == (5, Decimal("7.5"))


def test_memories_are_added_found_and_forgotten(either):
    memory = either(memory={"timeout_seconds": 60}).memory
    seoul, _ = memory.add("I live in Seoul", user="kim")
    busan, effect = memory.add("I live in Busan", user="kim", replaces=seoul.id)
    memory.add("The fiscal year ends in March", user=None)
    with pytest.raises(RefusedError, match="secrets never enter"):
        memory.add("My card is 4111 1111 1111 1111", user="kim")

    assert (effect, memory.list(user="kim")) == ("superseded", [busan])
    assert (memory.search("Busan", user="kim")[0], len(memory.list(user="kim", history=True))) == (busan, 2)
    assert (memory.forget(busan.id, user="kim"), memory.forget_all(user=None)) == (2, 1)


def test_schedules_are_added_paused_and_removed(either):
    schedules = either().schedules
    daily = schedules.add("Report.", cron="0 9 * * *", time_zone="Asia/Seoul", name="daily/a", user="kim")
    once = schedules.add("Once.", at="2060-01-01 09:00", time_zone="Asia/Seoul")
    later = schedules.add("Later.", delay=timedelta(days=2))

    assert once.next_at == datetime(2060, 1, 1, tzinfo=UTC)
    assert schedules.list() == [daily, later, once]
    assert (schedules.pause("daily/a").status, schedules.resume(daily.id).status) == ("paused", "active")
    assert (schedules.remove("daily/a").id, schedules.list(user="kim")) == (daily.id, [])


def test_mistakes_in_reaching_a_server_are_named(serve, world):
    web = serve()

    assert web.client().tenant == world.tenant
    with pytest.raises(ForbiddenError, match="operator"):
        web.client().keys.create()
    with pytest.raises(ConfigError, match="needs an api_key"):
        Client(url=web.url)
    with pytest.raises(ConfigError, match="needs the url"):
        Client(api_key=web.key())
    with pytest.raises(UnreachableError, match="Check the url"):
        Client(url=world.sim.url, api_key="any").check_config()
    world.sim.rejections.clear()


def test_decisions_and_facts_are_read_a_stretch_at_a_time(either, monkeypatch):
    monkeypatch.setattr("uptier.remote.server.MAX_PAGE", 2)
    client = either(in_turn(call("echo", text="1"), call("echo", text="2"), call("echo", text="3"), "Done."))
    (run := client.submit("Count.")).wait(60)
    for city in ("Seoul", "Busan", "Daegu", "Ulsan", "Jeju"):
        client.memory.add(f"Has an office in {city}.", user="kim")

    for listed in (run.explain, partial(client.memory.list, user="kim")):
        everything = listed()
        assert len(everything) == 5
        assert listed(first=1, count=3) == everything[1:4]
        assert listed(first=3, count=10**30) == everything[3:]
        assert listed(first=10**30) == listed(count=0) == []
        with pytest.raises(RefusedError, match="negative"):
            listed(count=-1)
