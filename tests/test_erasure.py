"""Erasing a user, and retention."""

import json
import re
import secrets
import threading
from contextlib import closing

import psutil
import pytest

from tests.deployment import eventually
from tests.harness import call, delegate, in_turn, is_supervisor
from tests.reviewers import found, honest, saying
from tests.simulator import Reply
from tests.test_labelling import is_judge, verdict
from tests.test_promotion import is_extraction
from tests.test_review import CONTRACT, QUESTIONS, RIGHT, write
from uptier.errors import NotFoundError, RefusedError
from uptier.routing.pipeline.export import export, stored_recordings
from uptier.routing.pipeline.labelling import Asking, label_samples
from uptier.routing.pipeline.tally import Tally
from uptier.store import inquiries, retention
from uptier.store.database import Database
from uptier.store.deletion import BATCH
from uptier.store.packing import unpack
from uptier_schemas.memory import Inquiry
from uptier_workers.beat import beat_schedule

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'uptier'"
DAYS = 30


def tables_with(world, text):
    """Those with this text in any column of any row."""
    searches = (
        f"SELECT '{name}' FROM {name} AS each WHERE strpos(each::text, '{text}') > 0"
        for (name,) in world.sql(TABLES)
    )
    packed = {"messages"} if messages_with(world, text) else set()
    return {name for (name,) in world.sql(" UNION ".join(searches))} | packed


def messages_with(world, text):
    rows = world.sql("SELECT * FROM messages ORDER BY thread_id, seq")
    return [row for row in rows if text.encode() in unpack(row.body)]


def count(world, table):
    return world.sql(f"SELECT count(*) FROM {table} WHERE tenant = %s", world.tenant)[0].count


def test_nothing_of_a_user_is_left_and_nobody_else_is_touched(world):
    user, marker, spared = (f"{each}{secrets.token_hex(6)}" for each in ("kim", "marker", "spared"))
    gate, hung, line = threading.Event(), [], f"The law is that of {marker}."

    def script(request):
        said = request.user_texts[0]
        if is_extraction(request) or said.startswith("Hang"):
            hung.append(request)
            return Reply(marker, until=gate)
        if said.startswith("<"):
            return saying({"Law": found(marker, line)})(request)
        if is_judge(request):
            return verdict(False)
        if said.startswith(("I live", spared)):
            return "Noted."
        if is_supervisor(request):
            return in_turn(delegate("researcher"), marker)(request)
        note, long = call("scratch_write", name="n", text=marker), call("echo", text=f"{marker} " * 3000)
        return in_turn(note, long, marker)(request)

    client, promoting = world.client(script, solo=False), world.client(memory={"promote": True})
    neighbour = world.client(tenant=f"{world.tenant}-2")
    folder, questions = write(world, **{marker: line}), [{"name": "Law", "question": f"Which law, {marker}?"}]
    file, samples = folder / f"{marker}.txt", world.folder / "samples.jsonl"
    task = f'I collect {marker} coins. "따옴표"\n' + "And so on. " * 2000
    first = client.submit(task, user=user, files=file, session=marker, key=marker)
    kept = [client.submit(spared, user="lee"), neighbour.submit(spared, user="lee")]
    assert {each.wait(60).status for each in (first, *kept)} == {"succeeded"}
    first.fork().wait(60)
    export(stored_recordings(client), samples, Tally())
    for by in ("judge", "reask"):
        label_samples(samples, world.folder / f"{by}.jsonl", asking=Asking(client.purse(50), by))
    client.review(folder, questions, user=user).wait(60)
    client.schedules.add(marker, delay="1d", user=user, files=file, name=marker)
    world.sim.batches.held = True
    client.review(folder, [f"Is it {marker}?"], user=user, economy=True)
    promoting.submit(f"I live in {marker}.", user=user)
    eventually(lambda: world.sim.batches.all and hung)
    hanging = [client.submit(f"Hang {marker}", user=user, session="busy") for _ in range(2)]
    eventually(lambda: len(hung) == 2)
    old, _ = client.memory.add(f"I work at {marker}", user=user)
    client.memory.add(f"I have left {marker}", user=user, replaces=old.id)
    client.memory.add(f"I like {spared}", user="lee")
    client._link.database.run(inquiries.ask, user, Inquiry(tenant=world.tenant, user=user, query=marker))
    assert tables_with(world, marker) >= {
        *("sessions", "runs", "messages", "texts", "scratch", "facts", "inquiries", "schedules"),
        *("schedule_files", "reviews", "review_files", "documents", "cells"),
    }
    assert tables_with(world, user) >= {"calls", "steps", "threads", "readings", "owners"}
    before, calls = messages_with(world, spared), count(world, "calls")

    counts = client.erase(user)
    dropped = f"{hanging[0].id}.*step dropped"
    dropped_before = len(re.findall(dropped, world.deployment.logs()))
    gate.set()
    eventually(lambda: all(each.is_cancelled for each in world.sim.batches.all.values()))
    eventually(lambda: len(re.findall(dropped, world.deployment.logs())) > dropped_before)

    assert tables_with(world, marker) | tables_with(world, user) == set()
    assert {kind: counts[kind] for kind in ("cancelled", "reviews", "documents", "schedules", "facts")} == {
        "cancelled": 4,
        "reviews": 2,
        "documents": 1,
        "schedules": 1,
        "facts": 2,
    }
    assert counts["errands"] > 0 and counts["runs"] == counts["sessions"] + 1
    assert (messages_with(world, spared), count(world, "calls")) == (before, calls)
    ledger = "SELECT sum(cost_usd) FROM calls WHERE tenant = %s"  # the batch may have been settled meanwhile
    assert world.sql(ledger, world.tenant) == [(client.costs().cost_usd,)]
    assert [each.text for each in client.memory.list(user="lee")] == [f"I like {spared}"]
    assert not any(client.erase(user).values())


def test_a_running_tool_is_killed_and_the_days_budget_still_counts_what_was_spent(world):
    script = in_turn(call("send", journal=str(world.journal), gate=str(world.folder / "never")))
    neighbour = world.client(tenant=f"{world.tenant}-2")
    client = world.client(script, tenants={world.tenant: {"daily_budget_usd": 5}})
    run, namesake = (
        client.submit("Do it.", user="kim"),
        neighbour.schedules.add("Do it.", delay="1d", user="kim"),
    )
    [effect] = eventually(world.effects)
    today = client.budget()

    unasked = world.cli("erase", "--user", "kim")
    assert (unasked.returncode, "--yes" in unasked.stderr, run.status) == (2, True, "running")
    counts = json.loads(world.cli("erase", "--user", "kim", "--yes", "--json").stdout)

    assert (counts["cancelled"], counts["runs"], client.runs()) == (1, 1, [])
    assert client.budget().cost_usd == today.cost_usd == world.sim.bill() > 0
    assert (client.costs(user="kim").cost_usd, neighbour.schedules.list()) == (0, [namesake])
    eventually(lambda: not psutil.pid_exists(effect["pid"]))


@pytest.mark.parametrize("user", ["", " ", None])
def test_nobody_cannot_be_erased(world, user):
    with pytest.raises(RefusedError, match="Name the user"):
        world.client().erase(user)


def age(world, days=DAYS + 1):
    """Make all that the tenant has done so far older."""
    for table, column in (
        ("runs", "finished_at"),
        ("reviews", "created_at"),
        ("documents", "stored_at"),
        ("schedules", "last_at"),
    ):
        older = f"{column} - %s * interval '1 day'"
        world.sql(f"UPDATE {table} SET {column} = {older} WHERE tenant = %s", days, world.tenant)


def retain(world):
    with closing(Database(world.deployment.database_url)) as database:
        return {kind: gone for kind, gone in database.run(retention.delete_old, DAYS).items() if gone}


def test_retention_deletes_whole_sessions_that_have_ended_and_keeps_the_ledger(world):
    client = world.client(tenants={world.tenant: {"daily_budget_usd": 5}})
    first = client.submit("Do it.", key="k")
    for run in (first, *(client.submit("Do it.", session=name) for name in ("old", "old", "live", "stuck"))):
        run.wait(60)
    assert client.submit("Do it.", session="stuck", budget_usd=0).wait(60).status == "waiting"
    client.schedules.pause(client.schedules.add("Do it.", delay="1d", name="paused").id)
    client.schedules.add("Do it.", delay="0.01s")
    client.run(eventually(lambda: client.schedules.list()[-1].last_run)).wait(60)
    age(world, DAYS - 1)
    assert retain(world) == {}
    age(world, 2)
    client.submit("Do it.", session="live").wait(60)

    assert retain(world) == {"sessions": 3, "schedules": 1}

    assert sorted(each.session for each in client.runs()) == ["live", "live", "stuck", "stuck"]
    assert [each.name for each in client.schedules.list()] == ["paused"]
    assert client.budget().cost_usd == client.costs().cost_usd == world.sim.bill()
    assert client.submit("Do it.", key="k").id != first.id


def test_retention_spares_the_cells_and_documents_that_a_newer_review_shows(world):
    client = world.client(honest(RIGHT))
    folder = write(world, a=CONTRACT, b=f"{CONTRACT} B", c=f"{CONTRACT} C")
    old = client.review(folder, QUESTIONS)
    old.wait(60)
    (world.folder / "priced.txt").write_text("Only priced.")
    client.reviews.estimate(world.folder / "priced.txt", QUESTIONS)
    assert retain(world) == {}
    age(world)
    newer = client.review(folder / "a.txt", QUESTIONS[:2])
    client.review(folder / "b.txt", ["Something else?"]).wait(60)
    rows = list(newer.rows())

    assert retain(world) == {"reviews": 1, "sessions": 2, "documents": 2}

    assert (list(newer.rows()), rows[0].cells["Law"].value, newer.show().cost_usd) == (rows, "Delaware", 0)
    with pytest.raises(NotFoundError):
        old.show()
    assert world.sql("SELECT * FROM budgets WHERE id = %s", old.id) == []
    age(world)
    assert retain(world) == {"reviews": 2, "sessions": 2, "documents": 2}
    assert [count(world, table) for table in ("runs", "readings", "reviews", "documents")] == [0] * 4


def test_retention_spares_an_unfinished_review_and_one_that_awaits_anothers_run(world):
    gate = threading.Event()
    client = world.client(lambda request: Reply(honest(RIGHT)(request), until=gate))
    folder = write(world)
    reviews = [client.review(folder, QUESTIONS), client.review(folder, QUESTIONS[:1])]
    age(world)

    assert retain(world) == {}
    gate.set()
    assert [each.wait(60).status for each in reviews] == ["succeeded"] * 2
    assert retain(world) == {}


def test_beat_applies_retention_only_if_it_is_set(own_world):
    world, client = own_world, own_world.client()
    assert "retain" not in beat_schedule(client.config)
    for run in client.submit_many({"task": "Do it."} for _ in range(BATCH + 20)):
        run.cancel()
    age(world)
    world.deployment.settings["retention_days"] = DAYS
    world.deployment.settings["memory"]["expire_seconds"] = 0.2

    world.deployment.start("worker", "beat")

    eventually(lambda: count(world, "runs") == 0)
