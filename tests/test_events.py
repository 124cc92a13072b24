"""A run's events, from the client and as server-sent events."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice

import httpx2
import pytest

from tests.deployment import eventually
from tests.harness import HAIKU, call, delegate, in_turn, team
from tests.simulator import Call, Reply
from uptier.errors import NotFoundError, RefusedError, UnauthorisedError
from uptier.feed import bookmark_after
from uptier_workers.web import streams

ONE_TOOL = in_turn(call("echo", text="가\u2028\n" * 400), "Done.")
NEEDS_A_PERSON = in_turn(call("wire", journal="/dev/null", amount=1), "Done.")


def outline(events):
    return [getattr(each, "status", each.type) for each in events]


def frames(text):
    return [dict(line.split(": ", 1) for line in each.split("\n")) for each in text.split("\n\n") if each]


def waiting_run(web):
    run = web.local.submit("Pay.")
    assert run.wait(60).status == "waiting"
    return run


def test_a_run_is_told_from_start_to_end_and_resumes_after_any_event(serve):
    web = serve(ONE_TOOL)
    run, http = web.client().submit("Go."), web.http()

    events = list(run.events())

    assert outline(events) == ["queued", "running", "call", "reply", "result", "call", "reply", "succeeded"]
    _, _, asked, reply, result, _, answer, _ = events
    assert (asked.agent, asked.tier, asked.model) == ("researcher", "STANDARD", HAIKU)
    assert asked.reason == run.show().calls[0].reason
    assert [(each.tool, each.step) for each in reply.tool_calls] == [("echo", result.step)]
    assert (result.text, answer.text) == (("가\u2028\n" * 400)[:500], "Done.")
    url = f"/v1/runs/{run.id}/events"
    for place, event in enumerate(events, 1):
        assert list(web.local.run(run.id).events(event.id)) == list(run.events(event.id)) == events[place:]
        response = http.get(f"{url}?after=1", headers={"Last-Event-ID": str(event.id)})
        assert response.status_code == (200 if events[place:] else 204)
        assert [(it["id"], it["event"], json.loads(it["data"])) for it in frames(response.text)] == [
            (str(it.id), it.type, it.model_dump(mode="json")) for it in events[place:]
        ]


def test_no_event_is_missed_or_repeated_while_specialists_and_tools_race(serve):
    burst = lambda request: Reply(  # noqa: E731
        calls=[Call("echo", {"text": f"{request.rounds}.{n}", "seconds": (3 - n) / 100}) for n in range(4)]
    )
    script = team(
        in_turn(delegate(*["researcher"] * 5), "Done."),
        lambda request: burst(request) if request.rounds < 4 else "Found.",
    )
    web = serve(script, solo=False)
    remote, feed, run = web.client(), web.local.feed, web.local.submit("Go.")

    def without_a_pause(keeps_its_place):
        seen, bookmark, has_ended = [], bookmark_after(None), False
        while not has_ended:
            events, bookmark, has_ended = feed.read(run.id, bookmark)
            seen += events
            bookmark = bookmark if keeps_its_place else bookmark_after(bookmark.after)
        return seen

    def hanging_up():
        seen = []
        while some := list(islice(remote.run(run.id).events(seen[-1].id if seen else None), 7)):
            seen += some
        return seen

    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(without_a_pause, each) for each in (True, False)] + [pool.submit(hanging_up)]
        readers += [pool.submit(list, each.events()) for each in (run, remote.run(run.id))]

    whole, report = list(run.events()), run.show()
    assert all(each.result() == whole for each in readers)
    results = [each.step for each in whole if each.type == "result"]
    assert sorted(results) == sorted(use.step for each in report.threads for use in each.tool_calls)
    assert (len(results), outline(whole).count("call")) == (85, len(report.calls))
    places = [int(each.split(".")[1]) for each in results if each.startswith(report.threads[1].id[-8:])]
    assert places != sorted(places)


def test_a_cancelled_run_ends_with_its_status_and_a_retry_follows_on(serve):
    web = serve(NEEDS_A_PERSON)
    run = web.client().run(waiting_run(web).id)
    run.cancel()
    first = list(run.events())
    web.world.sim.script = in_turn("Done.")

    later = list(run.retry().events(first[-1].id))

    assert outline(first)[-4:] == ["waiting", "result", "reply", "cancelled"]
    assert outline(later) == ["queued", "running", "call", "reply", "succeeded"]
    assert list(run.events()) == first + later


def test_a_fork_tells_what_it_copied_and_a_later_run_only_its_own(world):
    client = world.client(ONE_TOOL)
    client.submit("First.", session="s").wait(60)
    run = client.submit("Second.", session="s")
    own = list(run.events())

    forked = list(run.fork(from_step=own[-2].step).events())

    assert outline(own) == ["queued", "running", "call", "reply", "result", "call", "reply", "succeeded"]
    assert outline(forked) == ["queued", "reply", "result", "running", "call", "reply", "succeeded"]


def test_only_its_owner_may_follow_a_run_and_only_from_an_id(serve):
    web = serve()
    run = web.local.submit("Go.", user="kim")

    for stranger in (web.client(user="lee"), web.client(tenant="another"), web.local.for_tenant("another")):
        with pytest.raises(NotFoundError):
            next(stranger.run(run.id).events())
    for http in (web.http(user="lee"), web.http(tenant="another")):
        assert http.get(f"/v1/runs/{run.id}/wait").status_code == 404
    for wrong in ("-1", "x", "9" * 19):
        assert (
            web.http().get(f"/v1/runs/{run.id}/events", headers={"Last-Event-ID": wrong}).status_code == 422
        )
        with pytest.raises(RefusedError, match="id of an event"):
            next(run.events(wrong))
    assert outline(web.client(user="kim").run(run.id).events())[-1] == "succeeded"


def test_open_streams_hold_no_thread_or_connection_and_are_limited_for_each_key(serve):
    web = serve(NEEDS_A_PERSON, web={"max_streams": 200})
    run, key = waiting_run(web), web.key()
    url, http = f"/v1/runs/{run.id}/events", web.http(key)
    count = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    connections, threads = web.world.sql(count)[0].count, threading.active_count()

    def open_stream():
        stream = stack.enter_context(socket.create_connection((http.base_url.host, http.base_url.port), 30))
        stream.sendall(f"GET {url} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n\r\n".encode())
        lines = stack.enter_context(stream.makefile("rb"))
        return stream, lines, int(lines.readline().split()[1])

    with ExitStack() as stack:
        opened = [open_stream() for _ in range(200)]
        assert {status for *_, status in opened} == {200}
        assert web.world.sql(count)[0].count < connections + 10
        assert threading.active_count() < threads + 10
        assert http.get(url).json()["error"]["code"] == "too_many"
        assert next(web.client().run(run.id).events()).status == "queued"
        opened.pop()[0].shutdown(socket.SHUT_RDWR)
        eventually(lambda: open_stream()[2] == 200)
        run.approve()
        assert all(any(b'"succeeded"' in line for line in lines) for _, lines, _ in opened)


def test_a_quiet_stream_is_kept_alive_until_its_key_is_revoked(serve, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.05)
    web = serve(NEEDS_A_PERSON)
    run, remote = waiting_run(web), web.client()
    [key], events = web.local.keys.list(), remote.run(run.id).events()
    assert outline(islice(events, 5))[-1] == "waiting"

    with web.http().stream("GET", f"/v1/runs/{run.id}/events") as response:
        assert len(list(islice((line for line in response.iter_lines() if line.startswith(":")), 3))) == 3
    web.local.keys.revoke(key.id)

    with pytest.raises(UnauthorisedError):
        next(events)


def test_a_stopping_server_ends_its_streams_in_good_order(serve):
    web = serve(NEEDS_A_PERSON)
    url, headers = f"{web.url}/v1/runs/{waiting_run(web).id}/events", {"Authorization": f"Bearer {web.key()}"}

    with httpx2.stream("GET", url, headers=headers, trust_env=False, timeout=30) as response:
        web.close()
        assert b'"waiting"' in response.read()  # one that was cut off would raise


def test_the_remote_client_resumes_a_stream_that_breaks(serve):
    web = serve(NEEDS_A_PERSON)
    run = waiting_run(web)
    events = web.client().run(run.id).events()
    before = list(islice(events, 5))

    web.break_connections()
    run.approve()

    assert [*before, *events] == list(run.events())


def test_what_a_failed_run_still_commits_is_told_only_once_it_is_retried(world):
    run = world.client(NEEDS_A_PERSON).submit("Pay.")
    run.wait(60)
    world.sql("UPDATE runs SET status = 'failed', finished_at = now() WHERE id = %s", run.id)
    world.sql("UPDATE calls SET event_id = DEFAULT WHERE run_id = %s", run.id)  # as if it came after that

    told = list(run.events())

    assert (outline(told)[-1], list(run.events(told[-1].id))) == ("failed", [])
    world.sql("UPDATE runs SET status = 'waiting', finished_at = NULL WHERE id = %s", run.id)
    assert outline(islice(run.events(told[-1].id), 2)) == ["call", "waiting"]


def test_a_remote_wait_is_one_request_and_honours_its_timeout(serve, tmp_path):
    gate = tmp_path / "gate"
    web = serve(in_turn(call("upsert", journal=str(tmp_path / "journal"), gate=str(gate)), "Done."))
    run = web.client().submit("Go.")
    with pytest.raises(TimeoutError, match="still"):
        run.wait(0.05)

    with ThreadPoolExecutor() as pool:
        waited = pool.submit(web.http().get, f"/v1/runs/{run.id}/wait")
        time.sleep(0.1)
        gate.touch()

    assert waited.result().json() == {"status": "succeeded"}
    assert run.wait(0).answer == "Done."


def test_the_openapi_document_has_each_kind_of_event(serve):
    responses = (
        serve().http().get("/openapi.json").json()["paths"]["/v1/runs/{run_id}/events"]["get"]["responses"]
    )

    schema = responses["200"]["content"]["text/event-stream"]["schema"]
    assert set(schema["discriminator"]["mapping"]) == {"status", "call", "reply", "result"}
    assert list(responses["4XX"]["content"]) == ["application/json"]
