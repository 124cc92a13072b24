"""Keys and their roles."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.harness import call, in_turn
from tests.serving import Web
from uptier import Client
from uptier.errors import ConfigError, ForbiddenError, NotFoundError, UnauthorisedError


def test_a_key_is_stored_hashed_and_stops_at_once_with_its_browsers(serve, world):
    web = serve()
    made = json.loads(world.cli("keys", "create", "--tenant", f"{world.tenant}-2", "--json").stdout)
    client, keys = Client(url=web.url, api_key=made["key"]), web.local.keys
    browser = keys.sign_in(made["key"]).key

    assert (made["role"], client.tenant, client.runs()) == ("service", f"{world.tenant}-2", [])
    assert made["key"][4:] not in str(world.sql("SELECT * FROM keys"))
    assert keys.find(browser, "browser").id == made["id"]
    assert (keys.find(browser), keys.find(made["key"], "browser")) == (None, None)

    assert world.cli("keys", "revoke", made["id"]).returncode == 0

    with pytest.raises(UnauthorisedError):
        client.runs()
    assert keys.find(browser, "browser") is None


def test_keys_expire_and_a_link_works_once(world):
    keys = world.client().keys
    short, link = keys.create(days=1), keys.link()
    assert keys.find(short.key)
    world.sql("UPDATE keys SET expires_at = now() WHERE id = %s", short.id)

    browser = keys.sign_in(link)

    assert (keys.find(short.key), keys.find(link), keys.sign_in(link)) == (None, None, None)
    assert (keys.sign_out_all(), keys.find(browser.key, "browser")) == (1, None)


def test_a_users_key_acts_only_as_that_user(serve, world):
    web = serve(in_turn(call("wire", journal=str(world.journal), amount=1), "Sent."))
    kim, lee = web.client(user="kim"), web.client(user="lee")
    run, other = kim.submit("Pay.", key="same"), lee.submit("Pay less.", key="same")
    fact, _ = kim.memory.add("I live in Seoul", user=None)

    assert (run.wait(60).user, fact.user, other.id != run.id) == ("kim", "kim", True)
    assert [each.id for each in kim.runs()] == [each.run for each in kim.approvals()] == [run.id]
    for refused in (
        lambda: kim.submit("Pay.", user="lee"),
        lambda: kim.submit("Pay.", budget_usd=11),
        lambda: kim.submit("Pay.", priority=11),
        lambda: run.retry(budget_usd=11),
        lambda: run.approve(by="lee"),
        lambda: kim.runs(user="lee"),
        lambda: kim.costs(user="lee"),
        lambda: kim.memory.list(user="lee"),
        lambda: kim.erase("lee"),
        lambda: kim.budget(100),
        lambda: kim.schedules.list(),
        lambda: web.client(role="monitor").runs(),
    ):
        with pytest.raises(ForbiddenError):
            refused()
    with pytest.raises(NotFoundError):
        kim.runs(before=other.id)
    run.approve()
    assert run.wait(60).threads[0].tool_calls[0].rulings[0].by.name == "kim"
    web.local.erase("kim")
    with pytest.raises(UnauthorisedError):
        kim.runs()


def test_a_tenant_reaches_only_the_databases_that_it_is_granted(own_world):
    world, databases = own_world, {}
    for name in ("ours", "theirs"):
        with closing(sqlite3.connect(world.folder / name)) as connection:
            connection.executescript(f"CREATE TABLE t AS SELECT 'row of {name}' AS x")
        databases[name] = f"sqlite:///{world.folder / name}"
    world.deployment.settings["databases"] = databases
    world.deployment.start("worker", "tools")
    asks = [call("query", sql="SELECT x FROM t", **which) for which in ({"database": "ours"}, {})]
    settings = {"databases": databases, "teams": {"default": {"agents": ["analyst"]}}}

    with closing(
        Web(world, in_turn(*asks, "Done."), tenants={"guest": {"databases": ["theirs"]}}, **settings)
    ) as web:

        def seen_by(tenant):
            world.sim.requests.clear()
            report = web.client(tenant=tenant).submit("Look.").wait(60)
            results = " ".join(each.result for each in report.threads[0].tool_calls)
            return {name for name in databases if f"row of {name}" in results}, "query" in world.sim.requests[
                0
            ].tools

        assert seen_by(world.tenant) == ({"ours"}, True)
        assert seen_by("guest") == ({"theirs"}, True)
        assert seen_by("stranger") == (set(), False)
    with pytest.raises(ConfigError, match="'mine', which is not in"):
        world.client(tenants={"guest": {"databases": ["mine"]}})
