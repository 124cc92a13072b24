"""Health checks, metrics, and what the API does while its servers are down."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from psycopg.conninfo import conninfo_to_dict

from tests import relay
from tests.deployment import eventually
from tests.harness import HAIKU, call, in_turn
from tests.serving import Web
from uptier.errors import ForbiddenError
from uptier_workers.web import outages


@contextmanager
def relayed(path):
    with psutil.Popen([sys.executable, relay.__file__, path], stdout=subprocess.PIPE) as process:
        process.port = int(process.stdout.readline())
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def relays(shared_deployment, servers):
    folder = conninfo_to_dict(shared_deployment.database_url)["host"]
    with relayed(f"{folder}/.s.PGSQL.5432") as postgres, relayed(servers.redis_socket) as redis:
        yield postgres, redis


def test_frozen_servers_are_told_at_once_and_nothing_refused_is_done_later(relays, world, monkeypatch):
    postgres, redis = relays
    monkeypatch.setattr(outages, "_ANSWER_SECONDS", 0.5)
    monkeypatch.setattr(outages, "_SUSPECT_SECONDS", 0.2)
    real = conninfo_to_dict(world.deployment.database_url)
    with (
        closing(
            Web(
                world,
                database_url=f"postgresql://uptier@127.0.0.1:{postgres.port}/{real['dbname']}",
                broker_url=f"redis://127.0.0.1:{redis.port}/0",
            )
        ) as web,
    ):
        http, stranger = web.http(), web.http(key="none")

        def checks():
            answers = [stranger.get(path) for path in ("/healthz", "/readyz")]
            return [(each.status_code, each.text) for each in answers]

        ready, unready = [(200, "ok\n"), (200, "ok\n")], [(200, "ok\n"), (503, "not ready\n")]
        eventually(lambda: checks() == ready)
        redis.suspend()
        eventually(lambda: checks() == unready)
        eventually(lambda: http.get("/v1/runs").status_code == 200)
        redis.resume()
        eventually(lambda: checks() == ready)

        postgres.suspend()
        try:
            with ThreadPoolExecutor(60) as pool:  # more than the server has threads
                answers = list(pool.map(lambda _: http.post("/v1/runs", json={"task": "Hi."}), range(120)))
            assert checks() == unready
        finally:
            postgres.resume()
        assert {(each.status_code, each.json()["error"]["code"]) for each in answers} == {
            (503, "unreachable")
        }
        eventually(lambda: checks() == ready)
        assert http.get("/v1/runs").status_code == 200 and web.local.runs() == []


def test_health_shows_a_service_its_own_tenant_and_a_monitor_all(serve, world):
    web = serve(in_turn(call("wire", journal=str(world.journal), amount=1), "Done."))
    run = web.local.submit("Pay.")
    eventually(lambda: run.show().status == "waiting")

    own, other = web.client().health(), web.client(tenant="elsewhere").health()
    everything = web.client(tenant="elsewhere", role="monitor").health()

    assert (own.runs["waiting"], own.waiting_for["approval"], own.workers) == (1, 1, [])
    assert (sum(other.runs.values()), sum(other.waiting_for.values()), other.workers) == (0, 0, [])
    assert len(other.queues) == 5 and everything.waiting_for["approval"] >= 1 and everything.workers
    with pytest.raises(ForbiddenError):
        web.client(user="kim").health()


def scrape(http):
    families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    return [sample for family in families for sample in family.samples]


def figure(samples, name, **labels):
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def test_metrics_match_the_ledger_and_keep_tenants_apart(serve, world):
    web, odd = serve(lambda _: "Done."), 'a "quoted"\\ 회사'
    report = web.local.submit("Do it.").wait(30)
    own, other = web.http(), web.http(tenant=odd)
    for http, path in ((own, report.id), (own, "run_0"), (other, report.id)):
        http.get(f"/v1/runs/{path}", params={"secret": "hunter2"})
    own.get("/v1/no/such/hunter2")

    mine, theirs, everything = scrape(own), scrape(other), scrape(web.http(role="monitor"))

    for samples in (mine, everything):
        labels = {"tenant": world.tenant, "tier": "STANDARD", "model": HAIKU}
        assert figure(samples, "uptier_spend_usd_total", **labels) == pytest.approx(float(report.cost_usd))
        output = figure(samples, "uptier_tokens_total", **labels, **{"class": "output"})
        assert output == report.calls[0].output_tokens
        assert figure(samples, "uptier_runs_submitted_total", tenant=world.tenant) == 1
        assert figure(samples, "uptier_queue_consuming") > 0
    counted = [each for each in mine if each.name == "uptier_http_request_seconds_count"]
    assert {(each.labels["route"], each.labels["status"]): each.value for each in counted} == {
        ("/v1/runs/{run_id}", "200"): 1,
        ("/v1/runs/{run_id}", "404"): 1,
        ("unrouted", "404"): 1,
    }
    assert {each.labels.get("tenant") for each in theirs} == {None, odd}
    assert figure(everything, "uptier_workers") > 0 == figure(mine, "uptier_workers")
    assert [web.http(**key).get("/metrics").status_code for key in ({"user": "kim"}, {"key": "x"})] == [
        403,
        401,
    ]


@pytest.mark.parametrize("variable", [False, True])
def test_a_busy_port_is_named(world, monkeypatch, variable):
    world.configure()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setenv("PORT", str(port) if variable else "1")
        done = world.cli("web", *([] if variable else ["--port", port]))
    assert (done.returncode, done.stderr) == (
        1,
        f"Error: Port {port} of 127.0.0.1 is in use. Choose another with --port.\n",
    )
