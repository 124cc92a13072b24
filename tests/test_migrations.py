"""Migrations give the declared schema, from any number of processes at once."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import create_engine, text

from tests.deployment import eventually
from tests.harness import call, in_turn
from uptier.errors import ConfigError
from uptier.store.database import connect
from uptier.store.migrations import migrate, revisions
from uptier.store.tables import metadata

SHAPE = """
    SELECT concat_ws(' ', table_name, column_name, data_type, collation_name,
        is_nullable, replace(column_default, %(schema)s || '.', ''), is_identity)
    FROM information_schema.columns WHERE table_schema = %(schema)s
    UNION ALL SELECT replace(indexdef, schemaname || '.', '') FROM pg_indexes WHERE schemaname = %(schema)s
    UNION ALL SELECT conname || replace(pg_get_constraintdef(oid), %(schema)s || '.', '')
    FROM pg_constraint WHERE connamespace = %(schema)s::regnamespace AND contype <> 't'
"""


def shape(url, schema):
    with connect(url) as connection:
        return {
            line for (line,) in connection.execute(SHAPE, {"schema": schema}) if "uptier_version" not in line
        }


def test_migrations_produce_the_declared_schema(own_world):
    url = own_world.deployment.database_url
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        connection.execute(text("CREATE SCHEMA declared; SET LOCAL search_path = declared"))
        metadata.create_all(connection)
    engine.dispose()

    assert shape(url, "uptier") == shape(url, "declared") != set()


@pytest.mark.parametrize(
    "dump", sorted(Path(__file__).with_name("formats").iterdir()), ids=lambda each: each.stem
)
def test_what_a_released_format_holds_opens_whole_and_its_unfinished_runs_finish(
    own_world, monkeypatch, dump
):
    """Each dump was written by the release that had that format."""
    world, upgrade = own_world, command.upgrade
    world.sql("DROP SCHEMA uptier CASCADE")
    with monkeypatch.context() as patch:
        patch.setattr(command, "upgrade", lambda config, _: upgrade(config, dump.stem))
        migrate(world.deployment.database_url)
    tables = json.loads(dump.read_text().replace("http://simulator", world.sim.url))
    for table, rows in tables.items():
        records = f"json_populate_recordset(NULL::{table}, %s)"
        world.sql(f"INSERT INTO {table} SELECT * FROM {records}", json.dumps(rows))
    if "status_changes" in tables:  # as a restored backup would
        last = max(row.get("event_id", 0) for rows in tables.values() for row in rows)
        world.sql("SELECT setval('event_ids', %s)", last)
    client = world.client(in_turn(call("echo", text="again"), "Done."), tenant="acme")
    if dump.stem != revisions()[-1]:
        with pytest.raises(ConfigError, match="uptier migrate"):
            client.runs()

    world.deployment.start()
    eventually(lambda: "worker started" in world.deployment.logs())

    assert {row["status"] for row in tables["runs"]} >= {"succeeded", "running", "queued"}
    for row, report in [(row, client.run(row["id"]).wait(60)) for row in tables["runs"]]:
        assert (report.task, report.answer) == (row["task"], "Done.")
        assert {each["id"] for each in tables["calls"] if each["run_id"] == row["id"]} <= {
            each.id for each in report.calls
        }
        world.assert_sound(report)
        told = [getattr(each, "status", each.type) for each in client.run(row["id"]).events()]
        assert (told[:3], told[-3:]) == (["queued", "running", "call"], ["call", "reply", "succeeded"])
        assert told.count("result") == sum(len(each.tool_calls) for each in report.threads)
    assert client.costs().cost_usd == sum(each.cost_usd for each in client.runs())


def test_several_may_migrate_at_once(own_world):
    own_world.sql("DROP SCHEMA uptier CASCADE")
    own_world.configure()

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(own_world.cli, ["migrate"] * 3))

    assert [(each.returncode, each.stderr) for each in results] == [(0, "")] * 3
    assert len(own_world.sql("SELECT * FROM queues")) == 5


def test_a_database_from_a_later_release_is_left_alone(own_world):
    own_world.sql("UPDATE uptier_version SET version_num = '9999'")

    with pytest.raises(ConfigError, match="newer Uptier"):
        migrate(own_world.deployment.database_url)
