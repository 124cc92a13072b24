"""Schedules: when they fire, that they fire once, and with what."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.deployment import eventually
from tests.harness import HAIKU, SONNET, call, in_turn
from tests.simulator import Reply
from uptier.errors import NotFoundError, RefusedError
from uptier.scheduling.firing import fire_one
from uptier.scheduling.timing import next_firing, parse_timing
from uptier.store import schedules
from uptier.store.database import Database
from uptier_schemas.config import Config

NEW_YORK, SEOUL = "America/New_York", "Asia/Seoul"
NOW = datetime(2030, 1, 1, tzinfo=UTC)
YEARLY = "0 0 1 1 *"


def make_due(world, ago="1 second"):
    world.sql(
        "UPDATE schedules SET next_at = now() - %s::interval, at = CASE WHEN cron IS NULL THEN now() END "
        "WHERE tenant = %s AND status = 'active'",
        ago,
        world.tenant,
    )


def fired(client, times=1):
    """The first schedule, once it has come due so many times."""

    def look():
        first = client.schedules.list()[0]
        return first.started + first.skipped + first.refused == times and first

    return eventually(look)


def firings(cron, time_zone, after, count):
    moment, found = datetime.fromisoformat(after).astimezone(UTC), []
    for _ in range(count):
        moment = next_firing(cron, time_zone, moment)
        found.append(f"{moment.astimezone(ZoneInfo(time_zone)):%d %H:%M%z}"[:-2])
    return found


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 9 * * MON-FRI", "2030-03-08 09:00-05:00", ["11 09:00-04", "12 09:00-04"]),
        ("30 2 * * *", "2030-03-09 12:00-05:00", ["10 03:00-04", "11 02:30-04"]),
        ("0,30 2,3 * * *", "2030-03-10 01:00-05:00", ["10 03:00-04", "10 03:30-04", "11 02:00-04"]),
        ("30 1 * * *", "2030-11-02 12:00-04:00", ["03 01:30-04", "04 01:30-05"]),
        ("30 1 * * *", "2030-11-03 01:10-05:00", ["04 01:30-05"]),
        ("30 * * * *", "2030-11-03 01:00-04:00", ["03 01:30-04", "03 01:30-05", "03 02:30-05"]),
    ],
)
def test_a_fixed_time_fires_once_across_a_change_of_the_clocks(cron, after, expected):
    assert firings(cron, NEW_YORK, after, len(expected)) == expected


@given(
    st.sampled_from([NEW_YORK, SEOUL, "Europe/London", "Australia/Lord_Howe", "America/Santiago"]),
    st.sampled_from([0, 1, 2, 3, 23]),
    st.sampled_from([0, 15, 30, 59]),
)
@settings(max_examples=25)
def test_a_daily_cron_fires_on_each_day_of_a_year(time_zone, hour, minute):
    moment, days = NOW, []
    for _ in range(365):
        moment = next_firing(f"{minute} {hour} * * *", time_zone, moment)
        days.append(moment.astimezone(ZoneInfo(time_zone)).toordinal())
    assert days == list(range(days[0], days[0] + 365))


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ({"at": "2030-03-04 09:00"}, "2030-03-04 14:00"),
        ({"at": datetime(2030, 7, 4, 9)}, "2030-07-04 13:00"),
        ({"at": " 2030-03-04T09:00:00+09:00 "}, "2030-03-04 00:00"),
        ({"at": "2030-11-03 01:30-05:00"}, "2030-11-03 06:30"),
        ({"delay": "1h30m"}, "2030-01-01 01:30"),
        ({"delay": "10w 1.5d"}, "2030-03-13 12:00"),
        ({"delay": timedelta(days=70)}, "2030-03-12 00:00"),
        ({"cron": "0  9 l * *"}, "2030-01-31 14:00"),
    ],
)
def test_times_and_delays(when, expected):
    timing = parse_timing(**{"at": None, "delay": None, "cron": None, **when}, time_zone=NEW_YORK)
    assert timing.first(NOW.astimezone(ZoneInfo(NEW_YORK))) == datetime.fromisoformat(f"{expected}Z")


@given(
    st.sampled_from(["at", "delay", "cron"]),
    st.text("0123456789-:+.TZ wdhms", max_size=25)
    | st.datetimes().map(str)
    | st.lists(st.text("0125*/,-L#W", min_size=1, max_size=4) | st.just("*"), min_size=5, max_size=5).map(
        " ".join
    ),
)
@settings(max_examples=300)
def test_any_text_is_a_time_to_come_or_is_refused(kind, text):
    with suppress(RefusedError):
        assert (
            parse_timing(**{"at": None, "delay": None, "cron": None, kind: text}, time_zone=SEOUL).first(NOW)
            > NOW
        )


@pytest.mark.parametrize(("variable", "expected"), [(SEOUL, SEOUL), ("XYZ-5:17", "None")])
def test_the_default_time_zone_is_the_callers_or_none(variable, expected):
    code = "from uptier.scheduling.timing import own_time_zone; print(own_time_zone())"
    done = subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, "TZ": variable}, capture_output=True
    )
    assert done.stdout.decode().strip() == expected


def test_mistakes_are_refused_when_it_is_added(world):
    client = world.client()
    client.schedules.add("Do it.", cron=YEARLY, name="taken")
    client.submit("Do it.", session="high", tier="ADVANCED").wait(60)

    for options, message in [
        ({}, "Give one of"),
        ({"delay": "1h", "cron": YEARLY}, "Give one of"),
        ({"at": "2020-01-01 09:00"}, "has passed"),
        ({"delay": "0s"}, "has passed"),
        ({"delay": "9999999999w"}, "years away"),
        ({"delay": "2"}, "not a delay"),
        ({"delay": "1M"}, "not a delay"),
        ({"at": "03/04/2060 09:00"}, "year first"),
        ({"at": "2060-03-04"}, "with the time of day"),
        ({"at": "2060-02-30 09:00"}, "not a date"),
        ({"at": "2030-03-10 02:30", "time_zone": NEW_YORK}, "clocks go forward"),
        ({"at": "2030-11-03 01:30", "time_zone": NEW_YORK}, "comes twice.*-04:00.*-05:00"),
        ({"cron": "0 9 30 2 *"}, "no time that exists"),
        ({"cron": "0 9 */20 * 1#2"}, "never fires"),
        ({"cron": "0 0 9 * * *"}, "five fields"),
        ({"cron": YEARLY, "time_zone": "KST"}, "IANA"),
        ({"cron": YEARLY, "name": "taken"}, "already"),
        ({"cron": YEARLY, "key": "k"}, "no key"),
        ({"cron": YEARLY, "team": "nobody"}, "Unknown team"),
        ({"cron": YEARLY, "local_only": True}, "local"),
        ({"cron": YEARLY, "files": world.folder / "missing.txt"}, "missing.txt"),
        ({"cron": YEARLY, "session": "high", "tier": "STANDARD"}, "ADVANCED"),
    ]:
        with pytest.raises(RefusedError, match=message):
            client.schedules.add("Do it.", **options)

    assert ([each.name for each in client.schedules.list()], len(client.runs())) == (["taken"], 1)


def test_a_delayed_run_has_the_clients_config_and_a_copy_of_its_files(world):
    script = in_turn(call("read_file", name="계약.txt"), '{"fee": 7}')
    client, file = world.client(script, caps={"budget_usd": 3, "model_calls": 9}), world.folder / "계약.txt"
    file.write_text("The fee is 7.")
    options = {
        "user": "kim",
        "session": "s",
        "tier": "ADVANCED",
        "priority": 5,
        "answer_schema": dict[str, int],
    }

    added = client.schedules.add("What is the fee?", delay="0.5s", files=file, **options)
    file.unlink()
    done = fired(client)
    report = client.run(done.last_run).wait(60)

    assert (done.status, done.next_at, report.answer_as(dict)) == ("done", None, {"fee": 7})
    assert report.created_at >= added.at == added.next_at
    assert (report.user, report.session, report.priority, report.budget_usd) == ("kim", "s", 5, Decimal(3))
    assert world.sql("SELECT max_model_calls FROM runs WHERE id = %s", report.id) == [(9,)]
    assert (world.sim.requests[-1].model, world.sim.requests[-1].results[0].text) == (SONNET, "The fee is 7.")
    assert world.sql("SELECT * FROM schedule_files WHERE schedule_id = %s", added.id) == []
    with pytest.raises(RefusedError, match="has fired already"):
        client.schedules.resume(added.id)


@pytest.mark.parametrize("mark", ["job", "tenant", "session"])
def test_a_local_only_mark_is_never_lost(world, mark):
    tiers = [world.openai("STANDARD"), world.claude("ADVANCED", HAIKU)]
    client = world.client(tiers=tiers, tenants={world.tenant: {"local_only": mark == "tenant"}})
    if mark == "session":
        client.submit("Do it.", session="s", local_only=True).wait(60)
    added = client.schedules.add("Do it.", cron=YEARLY, session="s", local_only=mark == "job")
    world.sql("DELETE FROM sessions WHERE tenant = %s", world.tenant)

    make_due(world)

    assert (added.local_only, client.run(fired(client).last_run).wait(60).local_only) == (True, True)


def test_what_was_missed_fires_once_and_an_unfinished_run_is_not_overtaken(world):
    gate = threading.Event()
    client = world.client(lambda request: Reply("Done.", until=gate))
    added = client.schedules.add("Do it.", cron=YEARLY, time_zone=SEOUL)

    make_due(world, "5 years")
    first = fired(client)
    make_due(world)
    skipped = fired(client, 2)
    gate.set()
    client.run(first.last_run).wait(60)
    make_due(world)
    last = fired(client, 3)

    assert (first.started, first.next_at) == (1, added.next_at)
    assert (skipped.skipped, skipped.last_run) == (1, first.last_run)
    assert skipped.problem.startswith(f"Skipped: {first.last_run} was still")
    assert (last.started, last.problem, len(client.runs())) == (2, None, 2)


def test_a_refused_firing_is_recorded_and_holds_up_no_other(world):
    teams = {"default": {"agents": ["researcher"]}, "other": {"agents": ["researcher"]}}
    client = world.client(teams=teams)
    for name, when in (("once", {"delay": "1d"}), ("cron", {"cron": YEARLY}), ("broken", {"cron": YEARLY})):
        client.schedules.add("Do it.", name=name, session="s", team="other", **when)
    client.schedules.add("Do it.", name="good", cron=YEARLY)
    world.sql("UPDATE schedules SET cron = 'x' WHERE name = 'broken' AND tenant = %s", world.tenant)
    client.submit("Do it.", session="s").wait(60)

    make_due(world)
    eventually(lambda: all(each.last_at for each in client.schedules.list()))

    found = {each.name: each for each in client.schedules.list()}
    assert {name: (each.status, each.started, each.refused) for name, each in found.items()} == {
        "once": ("refused", 0, 1),
        "cron": ("active", 0, 1),
        "broken": ("refused", 0, 1),
        "good": ("active", 1, 0),
    }
    assert "Refused: Session 's' has the team 'default'" in world.cli("schedule", "list").stdout
    world.sql("DELETE FROM sessions WHERE tenant = %s AND name = 's'", world.tenant)
    client.schedules.resume("once")
    eventually(lambda: [each for each in client.schedules.list() if each.status == "done"])


def test_many_beats_and_a_crash_fire_each_once(own_world, monkeypatch):
    world, client = own_world, own_world.client()
    for number in range(30):
        client.schedules.add(f"Task {number}", **({"cron": YEARLY} if number % 2 else {"delay": "1d"}))
    client.schedules.pause(client.schedules.add("Paused", delay="1d").id)
    make_due(world, "1 hour")
    assert sum(each.overdue for each in client.schedules.list()) == 30
    record, crashes = schedules.record, [True] * 5

    def record_or_crash(connection, *arguments):
        with suppress(IndexError):
            crashes.pop()
            connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")
        record(connection, *arguments)

    def beat(_):
        with closing(Database(world.deployment.database_url, patience_seconds=30)) as database:
            while database.run(fire_one, Config()):
                pass

    monkeypatch.setattr(schedules, "record", record_or_crash)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(beat, range(4)))

    assert sorted(each.task for each in client.runs(limit=99)) == sorted(f"Task {n}" for n in range(30))
    assert (sum(each.started for each in client.schedules.list()), crashes) == (30, [])


def test_the_commands(world):
    client, other = world.client(), world.client(tenant=f"{world.tenant}-other")
    world.configure()
    when = ("--cron", "0 9 29 2 *", "--time-zone", SEOUL)

    added = json.loads(world.cli("schedule", "add", "Do it.", *when, "--name", "윤년", "--json").stdout)

    assert (added["status"], added["time_zone"], added["user"] is None) == ("active", SEOUL, False)
    assert f"{datetime.fromisoformat(added['next_at']).astimezone(UTC):%m-%d %H:%M}" == "02-29 00:00"
    assert (client.schedules.pause(added["id"]).status, other.schedules.list()) == ("paused", [])
    with pytest.raises(NotFoundError):
        other.schedules.remove(added["id"])
    assert world.cli("schedule", "resume", "윤년").stdout.endswith("-02-29 09:00:00, Asia/Seoul\n")
    assert (client.schedules.remove("윤년").id, client.schedules.list()) == (added["id"], [])
