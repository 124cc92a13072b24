"""RabbitMQ and SQS as brokers, and what `broker_url` may be."""

import logging
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import boto3
import kombu
import pytest
from hypothesis import given
from hypothesis import strategies as st
from moto.server import ThreadedMotoServer

from tests.deployment import eventually
from tests.rabbitmq import ACKNOWLEDGEMENT_SECONDS, RabbitMQ, free_ports
from tests.simulator import Reply
from tests.test_durability import assert_nothing_lost_or_repeated, busy_team, submit_several
from uptier.broker import QUEUES, Broker, qualified
from uptier.broker.address import parse_address
from uptier.errors import ConfigError, UnreachableError
from uptier_schemas.decisions import Ready, StepId


def some_steps(count):
    return [Ready("execute", StepId("run", "thread", seq, 0)) for seq in range(count)]


def states(client):
    return [worker.state for worker in client.health().workers]


def assert_drains(deployment, client):
    for name in ("worker", "tools"):
        deployment.processes[name].terminate()
    assert [deployment.processes[name].wait(30) for name in ("worker", "tools")] == [0, 0]
    assert states(client) == []


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("me:hunter2@host", "must look like"),
        ("kafka://me:hunter2@host", "must look like"),
        ("amqp://me:hunter2/x@host", "percent-encode"),
        ("amqp://me:12#hunter2@host", "percent-encode"),
        ("redis://:hunter2@host:port", "a number for its port"),
        ("amqp://me:hunter2@one;amqp://two", "one host"),
        ("amqp://me:hunter2@host?heartbeat=5", "no options"),
        ("sqs://key:hunter2@?regoin=us-east-1", "region and prefix"),
        ("sqs://key:hunter2@?prefix=a.b", "letters, digits"),
        ("sqs://hunter2@", "both a key and its secret"),
        ("sqs://key:hunter2@127.0.0.1:1", "needs a region"),
    ],
)
def test_a_wrong_url_is_explained_and_not_quoted(url, message, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "absent"))
    with pytest.raises(ConfigError, match=message) as refusal:
        Broker(url).check()
    assert "hunter2" not in str(refusal.value)


@given(st.sampled_from(["redis", "amqps", "sqs"]), st.text("a1/?#@:;[]%+ 한", min_size=1))
def test_no_part_of_a_password_is_taken_for_the_host(scheme, password):
    assert parse_address(f"{scheme}://me:{quote(password, safe='')}@host").parts.hostname == "host"
    with suppress(ConfigError):
        assert parse_address(f"{scheme}://me:{password}@host").parts.hostname == "host"


@pytest.mark.parametrize(
    "url", ["amqp://me:hunter2@127.0.0.1:{}", "sqs://me:hunter2@127.0.0.1:{}?region=eu-west-1"]
)
def test_a_broker_that_is_down_gets_one_clear_line(url):
    with pytest.raises(UnreachableError, match=r"^Cannot reach the broker \(.*onnect.*up\.$") as refusal:
        Broker(url.format(*free_ports(1))).check()
    assert "hunter2" not in str(refusal.value)


@pytest.fixture(scope="module")
def moto():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def sqs(moto):
    with closing(boto3.client("sqs", endpoint_url=f"http://{moto}", region_name="eu-west-1")) as client:
        yield client


def waiting_in(sqs, name):
    url = sqs.get_queue_url(QueueName=name)["QueueUrl"]
    attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    return int(attributes["ApproximateNumberOfMessages"])


def test_sqs_is_found_by_the_usual_variables_and_a_prefix_keeps_deployments_apart(moto, sqs, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_SQS", f"http://{moto}")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")

    Broker("sqs://").announce(some_steps(25))
    Broker("sqs://?prefix=staging").announce(some_steps(1))

    assert (waiting_in(sqs, "uptier-execute"), waiting_in(sqs, "staging-uptier-execute")) == (25, 1)


def test_on_sqs_a_probe_that_overtakes_a_backlog_vouches_only_for_what_is_very_old(moto, sqs):
    broker, now = Broker(f"sqs://{moto}?region=eu-west-1&prefix=unordered"), datetime.now(UTC)
    assert broker.vouched_for("execute", now.isoformat()) == now.isoformat()

    broker.announce(some_steps(30))

    assert broker.vouched_for("execute", now.isoformat()) == (now - timedelta(minutes=5)).isoformat()


def test_runs_finish_on_sqs_though_a_queue_is_purged_and_another_deleted(own_world, moto, sqs):
    world, deployment = own_world, own_world.deployment
    deployment.broker_url = f"sqs://{moto}?region=eu-west-1&prefix=runs"
    deployment.settings["workers"]["sweep_seconds"] = 0.5
    client = world.client(busy_team(world), solo=False)
    runs = submit_several(client, 2)
    assert waiting_in(sqs, "runs-uptier-route") == 2
    route, sweep = (
        sqs.get_queue_url(QueueName=f"runs-uptier-{name}")["QueueUrl"] for name in ("route", "sweep")
    )
    sqs.purge_queue(QueueUrl=route)
    sqs.send_message(QueueUrl=route, MessageBody="from another program")

    deployment.start()
    eventually(lambda: world.effects())
    sqs.delete_queue(QueueUrl=sweep)

    assert_nothing_lost_or_repeated(world, runs)
    assert deployment.logs().count("message lost") >= 2
    eventually(lambda: sweep in sqs.list_queues()["QueueUrls"])
    assert states(client) == ["consuming"] * 2
    assert_drains(deployment, client)


@pytest.fixture(scope="module")
def rabbitmq(tmp_path_factory):
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as node:
        node.wait()
        yield node


@pytest.mark.rabbitmq
def test_rabbitmq_must_prove_who_it_is_and_a_wrong_password_is_not_shown(rabbitmq, monkeypatch):
    with pytest.raises(UnreachableError, match="certificate verify failed"):
        Broker(rabbitmq.tls_url).check()
    monkeypatch.setenv("SSL_CERT_FILE", str(rabbitmq.authority))
    with pytest.raises(UnreachableError, match="mismatch"):
        Broker(rabbitmq.tls_url.replace("localhost", "127.0.0.1")).check()
    with pytest.raises(UnreachableError, match="ACCESS_REFUSED") as refusal:
        Broker(rabbitmq.tls_url.replace("s3%2Fcret", "hunter2")).check()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.rabbitmq
def test_runs_finish_on_rabbitmq_through_a_crash_of_it(own_world, rabbitmq, monkeypatch):
    world, deployment, restarted = own_world, own_world.deployment, threading.Event()
    monkeypatch.setenv("SSL_CERT_FILE", str(rabbitmq.authority))
    deployment.broker_url = rabbitmq.tls_url
    script = busy_team(world)
    client = world.client(
        lambda request: replace(script(request), until=restarted) if request.rounds == 2 else script(request),
        solo=False,
    )
    runs = submit_several(client, 3)
    with kombu.Connection(rabbitmq.url) as connection:  # no worker has declared the queue yet
        eventually(lambda: connection.default_channel.queue_declare("uptier.route", passive=True)[1] == 3)
    deployment.start()
    eventually(lambda: len(world.effects()) == 12)

    rabbitmq.crash_and_restart()
    restarted.set()
    runs.append(client.submit("one more"))

    assert_nothing_lost_or_repeated(world, runs)
    eventually(lambda: [each.name for each in client.health().queues if not each.consuming] == ["memory"])
    assert_drains(deployment, client)


@pytest.mark.rabbitmq
def test_steps_may_outlast_rabbitmqs_patience_and_a_full_worker_keeps_no_others(own_world, rabbitmq):
    world, deployment, finish = own_world, own_world.deployment, threading.Event()
    with kombu.Connection(rabbitmq.url) as connection:
        for queue in QUEUES:
            connection.default_channel.queue_delete(qualified(queue))
    deployment.broker_url = rabbitmq.url
    deployment.settings["workers"]["threads"] = 2
    deployment.start("worker")
    client = world.client(lambda _: Reply("Done.", until=finish))
    runs = client.submit_many({"task": f"job {number}", "tier": "STANDARD"} for number in range(5))
    eventually(lambda: len(world.sim.requests) == 2)

    with kombu.Connection(rabbitmq.url) as connection:
        eventually(
            lambda: connection.default_channel.queue_declare("uptier.decide", passive=True)[1:] == (3, 0)
        )
    time.sleep(ACKNOWLEDGEMENT_SECONDS)
    assert states(client) == ["busy"]
    finish.set()

    assert [run.wait(30).answer for run in runs] == ["Done."] * 5  # with no sweeper to help
    assert len(world.sim.requests) == 5 and "timed out" not in rabbitmq.log()
