"""Requests that are odd, large or slow: each is answered, and costs the others nothing."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.deployment import eventually
from uptier import intake
from uptier.documents.uploads import Uploads
from uptier.errors import ForbiddenError, RefusedError, TooLargeError
from uptier.ladder import build_ladder
from uptier.memory.controls import MemoryControls
from uptier.providers import failures
from uptier.store.database import connect
from uptier_workers.web.sizes import Values

JSON = {"Content-Type": "application/json"}
TEXTS = st.text('\\",[{한a')
DATA = st.recursive(TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=10)


def values_in(data):
    if isinstance(data, str):
        return 0
    return max(len(data), 1) + sum(map(values_in, data.values() if isinstance(data, dict) else data))


@given(DATA, st.integers(1, 9))
def test_values_are_counted_alike_however_the_body_is_cut(data, size):
    body, values = json.dumps(data, ensure_ascii=False).encode(), Values()

    for start in range(0, len(body), size):
        values.add(body[start : start + size])

    assert values.count == values_in(data)


def test_a_body_of_many_small_values_is_refused_before_it_is_parsed(serve):
    http = serve(web={"max_body_mb": 7}).http()

    def answer(path, body):
        response = http.post(path, content=body, headers=JSON)
        return response.status_code, response.json()["error"]["message"]

    def batch(jobs):
        return '{"jobs":[' + ",".join(jobs) + "]}"

    over = "The request is over the limit of"
    assert answer("/v1/runs", batch(["{}"] * 60_000)) == (413, f"{over} 100,000 JSON values.")
    assert answer("/v1/batches", batch(["{}"] * 2_000_000)) == (413, f"{over} 3,000,000 JSON values.")
    assert answer("/v1/files/offers", " " * 7_000_001) == (413, f"{over} 7 MB.")
    assert answer("/v1/batches", batch(["{}"] * 90_000)) == (422, "jobs.0.task: Field required.")
    wide = json.dumps({"task": "Go."} | {f"f{each}": 1 for each in range(200_000)})
    assert answer("/v1/batches", batch([wide])) == (422, "Unknown field 'f0'.")
    assert http.post("/v1/runs", json={"task": "1," * 150_000}).status_code == 201


def test_a_schema_that_jsonschema_trips_over_is_refused(serve):
    http, deep = serve().http(), {}
    for _ in range(300):
        deep = {"not": deep}
    draft = "http://json-schema.org/draft-04/schema#"
    cases = [
        ({"$schema": []}, "not valid"),
        ({"$schema": 5}, "not valid"),
        ({"$schema": draft, "$ref": 5}, "not valid"),
        ({"$ref": "#/minimum/a", "minimum": 1}, "not valid"),
        ({"pattern": "a{99999999999999999999}"}, "not valid"),
        (deep, "nested too deeply"),
    ]

    for schema, cause in cases:
        response = http.post("/v1/runs", json={"task": "Go.", "key": "k", "answer_schema": schema})
        assert (response.status_code, cause in response.text) == (422, True)


def test_costs_since_either_end_of_the_calendar(serve):
    web = serve()
    spent, http = web.local.submit("Go.").wait(60).cost_usd, web.http()

    ends = ("0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00")
    found = [http.get("/v1/costs", params={"since": each}).json()["cost_usd"] for each in ends]

    assert found == [float(spent), 0]


def test_idempotency_keys_are_kept_apart_and_may_be_korean(serve):
    web = serve()
    team, kim, http = web.client(user="desk"), web.client(user="desk/kim"), web.http()

    assert team.submit("One.", key="kim/q3").id != kim.submit("Two.", key="q3").id
    with pytest.raises(RefusedError, match="at most 195 characters"):
        team.submit("Go.", key="k" * 196)
    first = http.post("/v1/runs", json={"task": "Go."}, headers={"Idempotency-Key": "보고서".encode()})
    assert web.client().submit("Go.", key="보고서").id == first.json()["id"]


def test_a_user_gets_no_larger_budget_or_priority_by_forking(serve):
    web = serve()
    kim = web.client(user="kim")
    rich = web.local.submit("Go.", user="kim", budget_usd=500).wait(60)
    urgent = web.local.submit("Go.", user="kim", priority=500).wait(60)

    for report in (rich, urgent):
        with pytest.raises(ForbiddenError):
            kim.run(report.id).fork()
        with pytest.raises(ForbiddenError):
            kim.run(report.id).retry(from_step=report.calls[0].step)
    assert kim.run(rich.id).fork(budget_usd=1).wait(60).budget_usd == 1


def test_a_session_loses_a_database_with_its_tenants_grant(world):
    with closing(sqlite3.connect(world.folder / "shop.db")) as shop:
        shop.execute("CREATE TABLE orders (id)")
    settings = {"tenant": "owner", "databases": {"shop": f"sqlite:///{world.folder}/shop.db"}, "solo": False}
    granted = world.client(**settings, tenants={world.tenant: {"databases": ["shop"]}})
    run = granted.for_tenant(world.tenant).submit("Go.", session="s")
    run.wait(60)

    later = world.client(**settings).for_tenant(world.tenant)

    for refused in (lambda: later.submit("More.", session="s"), later.run(run.id).fork):
        with pytest.raises(RefusedError, match="uses the database 'shop'"):
            refused()


def test_searches_that_wait_leave_threads_for_other_requests(serve, monkeypatch):
    web, waiting, answered = serve(), [], threading.Event()
    http = web.http()

    def search(*_, **__):
        waiting.append(1)
        answered.wait(30)
        return []

    monkeypatch.setattr(MemoryControls, "search", search)
    with ThreadPoolExecutor(45) as threads:
        asked = [threads.submit(http.post, "/v1/memories/search", json={"query": "tea"}) for _ in range(45)]
        eventually(lambda: len(waiting) >= 16)
        assert http.get("/v1/runs").status_code == 200
        assert not any(each.done() for each in asked)
        answered.set()
    assert {each.result().status_code for each in asked} == {200}


def test_a_runs_error_does_not_give_away_the_address_of_a_model_server(world):
    tier = build_ladder(world.client().config)[0]

    far = failures.unreachable(
        tier, "https://gpu7.corp.example/t0ken/v1", "not valid for 'gpu7.corp.example'"
    )
    near = failures.unreachable(tier, "http://127.0.0.1:8000/v1", "refused")

    assert str(far).startswith("Cannot reach tier STANDARD (not valid for 'its host').")
    assert "at http://127.0.0.1:8000/v1 (refused)" in str(near)


def test_submissions_that_wait_behind_a_batch_hold_up_no_other_tenant(serve, world):
    web = serve()
    http, other = web.http(), web.http(tenant=f"{world.tenant}-2")
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"

    with ThreadPoolExecutor(12) as threads, connect(world.deployment.database_url) as batch:
        batch.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", [world.tenant])
        jobs = [{"task": "Go.", "key": f"k{each}"} for each in range(12)]
        asked = [threads.submit(http.post, "/v1/runs", json=each) for each in jobs]
        eventually(lambda: len(world.sql(waiting)) >= 4)
        assert [other.get("/v1/runs").status_code for _ in range(10)] == [200] * 10
        assert not any(each.done() for each in asked)
    assert {each.result().status_code for each in asked} == {201}


def test_naming_an_upload_many_times_meets_a_limit(serve, monkeypatch):
    monkeypatch.setattr(intake, "MAX_UPLOADED_CHARS", 1000)
    client = serve().client()
    upload = client.upload(BytesIO(b"word " * 80), name="a.txt")

    with pytest.raises(TooLargeError, match="1,000 characters"):
        client.submit("Go.", files=[upload] * 3)
    assert client.submit("Go.", files=[upload] * 2).wait(60).status == "succeeded"


def test_slow_uploads_hold_up_no_other_tenant(serve, world, monkeypatch):
    web, waiting, read, add = serve(), [], threading.Event(), Uploads.add
    http, other = web.http(), web.http(tenant=f"{world.tenant}-2")

    def slow_add(self, file, *, name, user):
        if name == "scan.txt":
            waiting.append(1)
            read.wait(30)
        return add(self, file, name=name, user=user)

    monkeypatch.setattr(Uploads, "add", slow_add)
    with ThreadPoolExecutor(20) as threads:
        asked = [
            threads.submit(http.post, "/v1/files", files={"file": ("scan.txt", b"a")}) for _ in range(20)
        ]
        eventually(lambda: len(waiting) >= 8)
        assert other.post("/v1/files", files={"file": ("note.txt", b"a")}).status_code == 201
        assert len(waiting) == 8
        read.set()
    assert {each.result().status_code for each in asked} == {201}
