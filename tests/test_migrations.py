"""Migrations give the declared schema, from any number of processes at once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import create_engine, text

from uptier.errors import ConfigError
from uptier.store.database import connect
from uptier.store.migrations import migrate
from uptier.store.tables import metadata

SHAPE = """
    SELECT concat_ws(' ', table_name, column_name, data_type, collation_name,
        is_nullable, column_default, is_identity)
    FROM information_schema.columns WHERE table_schema = %(schema)s
    UNION ALL SELECT replace(indexdef, schemaname || '.', '') FROM pg_indexes WHERE schemaname = %(schema)s
    UNION ALL SELECT conname || replace(pg_get_constraintdef(oid), %(schema)s || '.', '')
    FROM pg_constraint WHERE connamespace = %(schema)s::regnamespace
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


def test_several_may_migrate_at_once(own_world):
    own_world.sql("DROP SCHEMA uptier CASCADE")
    own_world.configure()

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(own_world.cli, ["migrate"] * 3))

    assert [(each.returncode, each.stderr) for each in results] == [(0, "")] * 3
    assert len(own_world.sql("SELECT * FROM queues")) == 4


def test_a_database_from_a_later_release_is_left_alone(own_world):
    own_world.sql("UPDATE uptier_version SET version_num = '9999'")

    with pytest.raises(ConfigError, match="newer Uptier"):
        migrate(own_world.deployment.database_url)
