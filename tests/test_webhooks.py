"""Webhooks, sent by a real worker to receivers on loopback."""

import json
import re
import threading
from collections import defaultdict, namedtuple
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.deployment import ROOT, Deployment, eventually
from tests.harness import World
from uptier.errors import ConfigError, ConflictError, ForbiddenError, NotFoundError, RefusedError
from uptier.intake import parse_job
from uptier.store.database import Database
from uptier.webhooks import sending
from uptier.webhooks.courier import THREADS_PER_LANE, Courier
from uptier_schemas.runs import RunSummary
from uptier_schemas.webhooks import WebhookConfig

Post = namedtuple("Post", "headers body")

exec(re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "events.md").read_text())[-1], documented := {})
is_genuine = documented["is_genuine"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.posts[self.path].append(
            Post(self.headers, self.rfile.read(int(self.headers["content-length"])))
        )
        with suppress(OSError):
            self.send_response_only(server.statuses.get(self.path, 204))
            self.send_header("Location", "/elsewhere")
            while self.path == "/drip" and not server.released.wait(0.05):
                self.send_header("Still", "here")
                self.flush_headers()
            self.end_headers()
            while self.path == "/endless":
                self.wfile.write(b"x" * 65_536)


class Receiver(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.posts, self.statuses, self.released = defaultdict(list), {}, threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    def received(self, path, count=1):
        eventually(lambda: len(self.posts[path]) >= count)
        return self.posts[path]


@contextmanager
def receiving():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture(scope="module")
def receivers():
    """The workers may call the first two."""
    with ExitStack() as stack:
        yield [stack.enter_context(receiving()) for _ in range(3)]


@pytest.fixture
def receiver(receivers):
    return receivers[0]


@pytest.fixture(scope="module")
def deployment(servers, tmp_path_factory, receivers):
    with Deployment(servers, tmp_path_factory.mktemp("webhooks")) as deployment:
        deployment.settings["webhooks"] = {"allowed_hosts": [each.host for each in receivers[:2]]}
        deployment.start("worker", "beat")
        yield deployment


@pytest.fixture
def world(deployment, simulator, tmp_path):
    with World(deployment, simulator, tmp_path) as world:
        yield world


@pytest.fixture
def allowed(receivers):
    return {"webhooks": {"allowed_hosts": [each.host for each in receivers]}}


@pytest.fixture
def client(world, allowed):
    return world.client(**allowed)


def after_attempts(run, count):
    """Its first delivery, once that many have failed and the last is recorded."""

    def recorded():
        return [each for each in run.deliveries() if each.attempts == count and each.problem]

    return eventually(recorded)[0]


def hurry(world, run):
    world.sql(
        "UPDATE deliveries SET due_at = now(), problem = NULL WHERE run_id = %s AND problem > ''", run.id
    )


def test_the_end_of_a_run_is_posted_with_its_summary_and_a_signature(serve, allowed, receiver):
    web = serve(**allowed)
    remote = web.client()
    run = remote.submit("계약을 요약해", webhook=f"{receiver.url}/끝?token=1")

    [(headers, body)] = receiver.received("/%EB%81%9D?token=1")

    assert [RunSummary.model_validate_json(body)] == remote.runs()
    assert is_genuine(secret := remote.webhooks.secret(), headers, body)
    assert not is_genuine(secret, headers, body + b" ")
    assert not is_genuine(web.client(tenant="another").webhooks.secret(), headers, body)
    [delivery] = eventually(lambda: [each for each in run.deliveries() if each.state == "delivered"])
    assert (delivery.id, delivery.attempts, delivery.next_attempt_at) == (headers["webhook-id"], 1, None)
    for stranger in (web.client(tenant="another"), web.client(user="lee")):
        with pytest.raises(NotFoundError):
            stranger.run(run.id).deliveries()
    for action in (web.client(user="lee").webhooks.secret, web.client(user="lee").webhooks.rotate):
        with pytest.raises(ForbiddenError):
            action()


def test_an_old_secret_signs_for_a_day_after_its_rotation(world, client, receiver):
    old, new = client.webhooks.secret(), client.webhooks.rotate()
    client.submit("Go.", webhook=f"{receiver.url}/rotated")
    receiver.received("/rotated")
    world.sql("UPDATE webhook_secrets SET previous_until = previous_until - interval '1 day'")

    done = world.cli("submit", "Go.", "--webhook", f"{receiver.url}/rotated")

    assert (done.stderr, world.cli("webhooks", "secret").stdout) == ("", f"{new}\n")
    accepted = [[is_genuine(each, *post) for each in (old, new)] for post in receiver.received("/rotated", 2)]
    assert accepted == [[True, True], [False, True]]


def test_a_scheduled_local_only_run_is_announced_without_its_words(world, allowed, receiver):
    client = world.client(tiers=[world.openai("LOCAL")], **allowed)
    client.schedules.add("SALARY-9917", delay="0.01s", local_only=True, webhook=f"{receiver.url}/private")

    body = json.loads(receiver.received("/private")[0].body)

    assert (body["status"], RunSummary.model_fields.keys() - body.keys()) == ("succeeded", {"task", "answer"})


def test_a_local_only_failure_is_announced_by_its_code_alone(world, allowed, receiver):
    client = world.client(tiers=[world.openai("LOCAL", price={"input": 1, "output": 1})], **allowed)
    run = client.submit("SALARY-9917", local_only=True, budget_usd=0, webhook=f"{receiver.url}/failed")
    run.wait(60)

    failure = "status = 'failed', finished_at = now(), error_code = 'model_refused', error = task"
    world.sql(f"UPDATE runs SET {failure} WHERE id = %s", run.id)

    [(_, body)] = receiver.received("/failed")
    assert (json.loads(body)["error"], b"SALARY" in body) == ({"code": "model_refused"}, False)


def test_each_end_of_a_retried_run_is_told_as_it_was_but_a_fork_is_not(world, client, receiver):
    receiver.statuses["/again"] = 503
    run = client.submit("Go.", budget_usd=0, webhook=f"{receiver.url}/again")
    assert (run.wait(60).status, run.deliveries()) == ("waiting", [])
    run.cancel()
    assert after_attempts(run, 1).problem == "The receiver answered 503."
    del receiver.statuses["/again"]
    run.retry(budget_usd=1).wait(60)
    receiver.received("/again", 2)

    hurry(world, run)

    told = defaultdict(list)
    for headers, body in receiver.received("/again", 3):
        told[headers["webhook-id"]].append(json.loads(body))
    [(refused, cancelled), (succeeded,)] = told.values()
    assert (refused, cancelled["status"], succeeded["answer"]) == (cancelled, "cancelled", "Done.")
    fork, successor = run.fork(), run.retry(from_step=run.show().calls[0].step)
    assert [(each.wait(60).status, len(each.deliveries())) for each in (fork, successor)] == [
        ("succeeded", 0),
        ("succeeded", 1),
    ]


def test_a_redirect_is_not_followed_and_is_given_up_after_a_day(world, client, receiver):
    receiver.statuses["/moved"] = 307
    run, seconds = client.submit("Go.", webhook=f"{receiver.url}/moved"), 0

    for count in range(1, 9):
        seconds += (after_attempts(run, count).next_attempt_at - datetime.now(UTC)).total_seconds()
        hurry(world, run)

    last = after_attempts(run, 9)
    assert (last.state, round(seconds / 86_400, 1), receiver.posts["/elsewhere"]) == ("failed", 1, [])
    assert "Redirects" in last.problem


def test_the_host_is_checked_again_by_the_worker(client, receivers):
    run = client.submit("Go.", webhook=f"{receivers[2].url}/unlisted")

    assert "allowed_hosts" in after_attempts(run, 1).problem
    assert receivers[2].posts == {}


def test_a_stalled_receiver_holds_up_no_other_and_two_couriers_send_each_once(world, client, receivers):
    good, stalled, _ = receivers
    client.submit_many([{"task": "Go.", "webhook": f"{stalled.url}/drip"}] * 20)
    stalled.received("/drip", THREADS_PER_LANE)
    second = Courier(client.config, database := Database(world.deployment.database_url))

    runs = client.submit_many([{"task": "Go.", "webhook": f"{good.url}/many"}] * 30)

    def states():
        second.tick()
        return [(it.state, it.attempts) for run in runs for it in run.deliveries()]

    eventually(lambda: states() == [("delivered", 1)] * 30)
    assert sorted(json.loads(each.body)["id"] for each in good.posts["/many"]) == sorted(it.id for it in runs)
    stalled.released.set()
    eventually(lambda: not world.sql("SELECT FROM deliveries WHERE due_at IS NOT NULL AND problem IS NULL"))
    database.close()


def test_neither_a_dripping_nor_an_endless_reply_is_waited_for(monkeypatch):
    with receiving() as server:
        server.statuses["/endless"] = 200
        assert sending.post(f"{server.url}/endless", {}, b"{}") is None
        assert "Could not connect" in sending.post(f"https://{server.host}/", {}, b"{}")
        monkeypatch.setattr(sending, "TIMEOUT_SECONDS", 0.3)
        assert sending.post(f"{server.url}/drip", {}, b"{}") == "The receiver did not answer within 0.3 s."


def test_a_webhook_is_refused_unless_its_host_and_port_are_listed(world, client, receiver):
    for url, why in (
        (f"http://localhost:{receiver.server_port}/", "allowed_hosts"),
        ("http://127.0.0.1/", "127.0.0.1:80"),
        (f"http://{receiver.host}@example.invalid/", "user name"),
        (f"http://example.invalid\\@{receiver.host}/", "example.invalid:80"),
        (f"ftp://{receiver.host}/", "must be a URL"),
        (receiver.host, "must be a URL"),
        (f"{receiver.url}/{'a' * 2000}", "2000"),
    ):
        with pytest.raises(RefusedError, match=why):
            client.submit("Go.", webhook=url)
    with pytest.raises(RefusedError, match="allowed_hosts"):
        world.client().schedules.add("Go.", delay="1h", webhook=receiver.url)
    with pytest.raises(ConfigError, match="no scheme"):
        world.client(webhooks={"allowed_hosts": ["https://example.invalid"]})
    assert client.runs() == []
    client.submit("Go.", key="once")
    with pytest.raises(ConflictError):
        client.submit("Go.", key="once", webhook=receiver.url)


PIECES = st.sampled_from(["Good.invalid", "bad.invalid", ":443", ":80", *"@\\/#?.: \t\n\0[]。", "%40", "%2f"])


@given(st.lists(PIECES, max_size=4), st.lists(PIECES, max_size=4))
def test_the_host_that_is_checked_is_the_one_that_would_be_called(before, after):
    with suppress(RefusedError):
        url = parse_job(
            {"task": "-", "webhook": "".join(["https://", *before, "good.invalid", *after])}
        ).webhook
        if not WebhookConfig(allowed_hosts=["GOOD.invalid"]).objection_to(url):
            called = httpx2.URL(url)
            assert (called.host, called.port, called.userinfo) == ("good.invalid", None, b"")
