"""The SQL tools, on real SQLite files and a real Postgres."""

import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode
from uuid import uuid4

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from uptier.errors import ConfigError, InvalidArgumentsError, ToolError
from uptier.tools.definition import Tool, ToolContext
from uptier.tools.sql import render, sql_tools, toolset
from uptier.tools.sql.reader import MAX_RESULT_CHARACTERS
from uptier_schemas.config import Config

SHOP = """
    CREATE TABLE customers (id integer PRIMARY KEY, name text NOT NULL);
    CREATE TABLE "order" (id integer, customer_id integer REFERENCES customers, "unit price" numeric);
    CREATE VIEW names AS SELECT name FROM customers;
    INSERT INTO customers VALUES (1, '김민준'), (2, 'Lee, "Jo"'), (3, ''), (4, 'NULL');
"""
COUNT_FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


class Tools:
    def __init__(self, url: str, folder: Path = Path()) -> None:
        config = Config(databases={"shop": url}, path=folder / "uptier.toml")
        self.list_tables, self.describe_table, self.query = sql_tools(config)


@dataclass
class Sqlite:
    file: Path

    @property
    def tools(self) -> Tools:
        return Tools(f"sqlite:///{self.file.name}", self.file.parent)

    def run(self, sql: str) -> None:
        with closing(sqlite3.connect(self.file)) as connection:
            connection.executescript(sql)


@dataclass
class Postgres:
    """A database, and a role of the same name that may read and write its tables."""

    server_url: str
    name: str

    def url(self, **changes: str) -> str:
        parts = conninfo_to_dict(self.server_url, dbname=self.name, **changes)
        return f"postgresql://?{urlencode(parts, quote_via=quote)}"

    @property
    def tools(self) -> Tools:
        return Tools(self.url(user=self.name))

    def run(self, sql: str) -> None:
        with psycopg.connect(self.url()) as connection:
            connection.execute(sql.replace("$role", self.name))

    def version(self) -> int:
        with psycopg.connect(self.url()) as connection:
            return connection.info.server_version // 10_000


@pytest.fixture
def sqlite(tmp_path: Path) -> Sqlite:
    database = Sqlite(tmp_path / "가게 #1?.db")
    database.run(SHOP)
    return database


@pytest.fixture
def postgres(servers: Any) -> Iterator[Postgres]:
    database = Postgres(servers.start().database_url, f"sql_{uuid4().hex}")
    with psycopg.connect(database.server_url, autocommit=True) as server:
        server.execute(f"CREATE ROLE {database.name} LOGIN")
        server.execute(f"CREATE DATABASE {database.name}")
        database.run(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO $role; {SHOP}")
        yield database
        server.execute(f"DROP DATABASE {database.name} WITH (FORCE)")
        server.execute(f"DROP ROLE {database.name}")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request: pytest.FixtureRequest) -> Any:
    return request.getfixturevalue(request.param)


def refusal(tool: Tool[..., str], *arguments: str) -> str:
    with pytest.raises(ToolError) as caught:
        tool(*arguments)
    return str(caught.value)


def test_no_databases_means_no_tools() -> None:
    assert sql_tools(Config()) == []


def test_one_database_needs_no_name() -> None:
    specs = [tool.spec for tool in sql_tools(Config(databases={"shop": "sqlite:///shop.db"}))]
    assert [(spec.name, list(spec.parameters["properties"]), spec.after) for spec in specs] == [
        ("list_tables", [], None),
        ("describe_table", ["table"], None),
        ("query", ["sql"], "list_tables"),
    ]
    assert all(spec.read_only for spec in specs)


def test_several_databases_are_chosen_by_name(sqlite: Sqlite) -> None:
    *_, query = sql_tools(Config(databases={"old": "sqlite:///old.db", "shop": f"sqlite:///{sqlite.file}"}))
    context = ToolContext("key", "run", "tenant", None)
    assert query.spec.parameters["properties"]["database"]["enum"] == ["old", "shop"]
    arguments = query.bind(b'{"sql": "SELECT count(*) AS n FROM names", "database": "shop"}', context)
    assert query(**arguments) == "n\n4"
    with pytest.raises(InvalidArgumentsError, match="database"):
        query.bind(b'{"sql": "SELECT 1"}', context)


@pytest.mark.parametrize("url", ["mysql://me:hunter2@host/shop", "sqlite://hunter2.db", "password=hunter2"])
def test_another_kind_of_url_is_a_config_error(url: str) -> None:
    with pytest.raises(ConfigError, match=r"databases\.shop") as caught:
        Tools(url)
    assert "hunter2" not in str(caught.value)


def test_defining_the_tools_imports_no_driver() -> None:
    script = """if True:
        import sys, uptier.tools.definition
        before = set(sys.modules)
        from uptier.tools import calculator, sql
        from uptier_schemas.config import Config
        sql.sql_tools(Config(databases={"a": "sqlite:///a.db", "b": "postgres:///b"}))
        print({"psycopg", "simpleeval", "sqlite3"} & set(sys.modules) - before)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_lists_tables(database: Sqlite | Postgres, monkeypatch: pytest.MonkeyPatch) -> None:
    database.run("""
        CREATE TABLE stock (a integer, b integer, PRIMARY KEY (b, a));
        CREATE TABLE transfers (x integer, y integer, FOREIGN KEY (y, x) REFERENCES stock (b, a));
    """)
    heading, *tables = database.tools.list_tables().splitlines()
    assert heading.startswith("SQLite" if isinstance(database, Sqlite) else "PostgreSQL")
    assert [table.lower() for table in tables] == [
        "customers(id integer, name text)",
        "names(name text)",
        '"order"(id integer, customer_id integer references customers(id), "unit price" numeric)',
        "stock(a integer, b integer)",
        "transfers(x integer, y integer, foreign key (y, x) references stock(b, a))",
    ]
    monkeypatch.setattr(render, "MAX_LISTING_CHARACTERS", 100)
    assert database.tools.list_tables().endswith('\ncustomers\nnames\n"order"\nstock\ntransfers')


def test_describes_a_table(database: Sqlite | Postgres) -> None:
    describe = database.tools.describe_table
    columns, samples = describe("Customers").split("\n\nSample rows:\n")
    assert columns.lower().endswith("\n  name text not null\n  primary key (id)")
    assert samples == 'id,name\n1,김민준\n2,"Lee, ""Jo"""\n3,""'
    assert describe("order").endswith("id,customer_id,unit price\n(no rows)")
    assert "Did you mean 'customers'?" in refusal(describe, "custmers")
    database.run(f"UPDATE customers SET name = '{'x' * 5000}'")
    assert describe("names").endswith(f"\n{'x' * 200}... (5000 characters)")


def test_answers_queries(database: Sqlite | Postgres) -> None:
    query = database.tools.query
    assert query("SELECT name, NULL AS n FROM names WHERE name IN ('', 'NULL');") == (
        'name,n\n"",NULL\n"NULL",NULL'
    )
    assert query("""SELECT 7 % 4 AS a, '%s :b ? "c"' AS a FROM names WHERE "name" LIKE '김%' -- "d" """) == (
        'a,a\n3,"%s :b ? ""c"""'
    )
    assert query("SELECT id FROM customers WHERE id < 0") == "id\n(no rows)"
    assert "nmae" in refusal(query, "SELECT nmae FROM customers")
    assert "totl" in refusal(query, 'SELECT sum("totl") FROM customers')
    assert "NUL" in refusal(query, "SELECT id FROM customers\0 WHERE id = 1")


def test_says_when_a_result_is_cut(database: Sqlite | Postgres) -> None:
    query = database.tools.query
    whole = query(f"{COUNT_FOREVER} SELECT i FROM n LIMIT 1000")
    assert whole.splitlines() == ["i", *map(str, range(1, 1001))]
    notice, rest = query(f"{COUNT_FOREVER} SELECT i FROM n").split("\n", 1)
    assert "only the first 1,000 rows" in notice
    assert rest == whole
    for width, shown in [(90_000, "first 2 rows"), (300_000, "start of the first row")]:
        notice, rest = query(f"SELECT '{'x' * width}' AS x FROM customers").split("\n", 1)
        assert shown in notice
        assert 180_000 < len(rest) <= MAX_RESULT_CHARACTERS


def test_stops_a_slow_query(database: Sqlite | Postgres, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(toolset, "TIMEOUT_SECONDS", 0.3)
    assert "statement timeout" in refusal(database.tools.query, f"{COUNT_FOREVER} SELECT max(i) FROM n")


def test_sqlite_values(sqlite: Sqlite) -> None:
    sql = "SELECT 9007199254740993 a, 1e-7 b, 1e21 c, x'00ff' d, CAST(x'41ff' AS text) e"
    assert sqlite.tools.query(sql).endswith(
        "\n9007199254740993,0.0000001,1000000000000000000000,<blob of 2 bytes>,A\ufffd"
    )


def test_sqlite_reads_virtual_tables_comments_and_broken_views(sqlite: Sqlite) -> None:
    sqlite.run("""
        CREATE VIRTUAL TABLE notes USING fts5(body);
        INSERT INTO notes VALUES ('late payment');
        CREATE TABLE 매출 (금액 INTEGER /* in won */);
        CREATE VIEW broken AS SELECT * FROM dropped;
    """)
    tools = sqlite.tools
    assert tools.query("SELECT body FROM notes('late')") == "body\nlate payment"
    assert tools.query("SELECT value FROM json_each('[5]')") == "value\n5"
    assert "\n매출(금액 INTEGER)" in tools.list_tables()
    assert "in won" in tools.describe_table("매출")
    assert "no such table: main.dropped" in tools.describe_table("broken")


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM customers RETURNING id",
        "SELECT 1; DELETE FROM customers",
        "DROP TABLE customers",
        "CREATE TEMP TABLE copy AS SELECT 1",
        "ATTACH '{folder}/other.db' AS other",
        "VACUUM INTO '{folder}/other.db'",
        "PRAGMA journal_mode = WAL",
        "PRAGMA query_only = OFF",
        "PRAGMA hard_heap_limit",
        "SELECT load_extension('{folder}/other')",
        "SELECT fts3_tokenizer('simple')",
        "SELECT zeroblob(200000000)",
    ],
)
def test_sqlite_only_reads(sqlite: Sqlite, sql: str) -> None:
    before = sqlite.file.read_bytes()
    refusal(sqlite.tools.query, sql.format(folder=sqlite.file.parent))
    assert {file: file.read_bytes() for file in sqlite.file.parent.iterdir()} == {sqlite.file: before}


def test_a_missing_sqlite_file_is_not_created(tmp_path: Path) -> None:
    assert "does not exist" in refusal(Tools("sqlite:///missing.db", tmp_path).list_tables)
    assert not list(tmp_path.iterdir())


def test_postgres_values(postgres: Postgres) -> None:
    postgres.run("ALTER ROLE $role SET DateStyle = 'SQL, DMY'; ALTER ROLE $role SET extra_float_digits = -9")
    values = {
        "12345678901234567890.10": "12345678901234567890.10",
        "1234567.891::float8": "1234567.891",
        "'[0.12345678901234567890]'::jsonb": "[0.12345678901234567890]",
        "interval '1 month'": "1 mon",
        "date '2026-01-02'": "2026-01-02",
        "date 'infinity'": "infinity",
        "true": "true",
        "'ab'::bytea": "<blob of 2 bytes>",
    }
    assert postgres.tools.query(f"SELECT {', '.join(values)}").endswith("\n" + ",".join(values.values()))


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg"])
def test_postgres_url_spellings(postgres: Postgres, scheme: str) -> None:
    url = postgres.url(user=postgres.name).replace("postgresql", scheme, 1)
    assert Tools(url).query("SELECT 1 AS a") == "a\n1"


def test_postgres_shows_what_the_role_may_read_in_any_schema(postgres: Postgres) -> None:
    postgres.run("""
        CREATE SCHEMA "Legal";
        GRANT USAGE ON SCHEMA "Legal" TO $role;
        CREATE TABLE "Legal".cases (id integer, secret text);
        CREATE TABLE "Legal".customers (id integer);
        CREATE TABLE sealed (id integer);
        REVOKE ALL ON "Legal".cases, sealed FROM $role;
        GRANT SELECT (id) ON "Legal".cases TO $role;
        COMMENT ON TABLE "Legal".cases IS 'Open cases';
        COMMENT ON COLUMN "Legal".cases.id IS '사건 번호';
    """)
    tools = postgres.tools
    assert '\n"Legal".cases(id integer)\n' in tools.list_tables()
    assert "sealed" not in tools.list_tables()
    assert tools.describe_table("cases") == (
        '"Legal".cases -- Open cases\n  id integer -- 사건 번호\n\nSample rows:\nid\n(no rows)'
    )
    assert "김민준" in tools.describe_table("public.customers")
    assert 'could be customers or "Legal".customers' in refusal(tools.describe_table, "CUSTOMERS")


def test_postgres_only_reads(postgres: Postgres) -> None:
    postgres.run("""
        ALTER TABLE customers OWNER TO $role;
        CREATE SEQUENCE invoices;
        CREATE FUNCTION bill() RETURNS bigint SECURITY DEFINER RETURN nextval('invoices');
        CREATE FUNCTION purge() RETURNS void LANGUAGE sql AS 'DELETE FROM customers';
    """)
    query = postgres.tools.query
    for sql, reason in {
        "DELETE FROM customers": "syntax error",
        "SELECT 1; COMMIT; DELETE FROM customers": "multiple commands",
        "SET TRANSACTION READ WRITE": "syntax error",
        "DO 'BEGIN DELETE FROM customers; END'": "syntax error",
        "COPY customers TO PROGRAM 'true'": "syntax error",
        "WITH gone AS (DELETE FROM customers RETURNING id) SELECT * FROM gone": "data-modifying",
        "SELECT * INTO copied FROM customers": "INTO",
        "SELECT * FROM customers FOR UPDATE": "read-only transaction",
        "SELECT purge()": "read-only transaction",
        "SELECT bill()": "read-only transaction",
        "SELECT set_config('transaction_read_only', 'off', true)": "before any query",
        "SELECT pg_read_file('PG_VERSION')": "permission denied",
    }.items():
        assert reason in refusal(query, sql), sql
    assert query("SELECT count(*) FROM customers") == "count\n4"


def test_postgres_keeps_nothing_that_a_query_did(postgres: Postgres) -> None:
    with psycopg.connect(postgres.url(), autocommit=True) as listener:
        listener.execute("LISTEN news")
        postgres.tools.query("SELECT pg_notify('news', 'from the tool')")
        postgres.run("NOTIFY news, 'afterwards'")
        assert [each.payload for each in listener.notifies(timeout=10, stop_after=1)] == ["afterwards"]


def test_postgres_never_advances_a_sequence(postgres: Postgres) -> None:
    postgres.run("CREATE SEQUENCE invoices; ALTER SEQUENCE invoices OWNER TO $role")
    sql = "SELECT set_config('transaction_read_only', NULL, true), nextval('invoices')"
    reason = "can change sequences" if postgres.version() < 16 else "cannot be reset"
    assert reason in refusal(postgres.tools.query, sql)


def test_a_query_cannot_lift_the_timeout(postgres: Postgres, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(toolset, "TIMEOUT_SECONDS", 0.3)
    sql = "SELECT set_config('statement_timeout', '0', false), pg_sleep(0.01) FROM generate_series(1, 900)"
    started = time.monotonic()
    assert "statement timeout" in refusal(postgres.tools.query, sql)
    assert time.monotonic() - started < 5


@pytest.mark.parametrize(
    ("grant", "reason"),
    [
        ("ALTER ROLE $role SUPERUSER", "is a superuser"),
        ("ALTER ROLE $role NOINHERIT; GRANT pg_read_server_files TO $role", "pg_read_server_files"),
        ("GRANT pg_signal_backend TO $role", "pg_signal_backend"),
        ("GRANT pg_monitor TO $role", "pg_read_all_stats"),
        ("GRANT pg_read_all_data TO $role", "password hashes"),
        ("ALTER ROLE $role REPLICATION", "replication"),
        ("GRANT EXECUTE ON FUNCTION lo_export TO PUBLIC", "lo_export"),
        ("CREATE EXTENSION dblink", "dblink"),
    ],
)
def test_a_powerful_role_is_refused(postgres: Postgres, grant: str, reason: str) -> None:
    postgres.run(grant)
    assert reason in refusal(postgres.tools.query, "SELECT 1")


def test_a_superuser_is_told_how_to_make_a_reader(postgres: Postgres) -> None:
    message = refusal(Tools(postgres.url(options=f"-c role={postgres.name}")).list_tables)
    reader = f"{postgres.name}_reader"
    postgres.run("\n".join(message.splitlines()[-2:]).replace("uptier_reader", reader))
    assert Tools(postgres.url(user=reader)).query("SELECT count(*) FROM names") == "count\n4"
    postgres.run(f"DROP OWNED BY {reader}; DROP ROLE {reader}")


def test_uptiers_own_database_is_refused(postgres: Postgres) -> None:
    postgres.run("CREATE SCHEMA hidden; CREATE TABLE hidden.uptier_version (version_num text)")
    tools = postgres.tools
    assert "Uptier's own" in refusal(tools.list_tables)
    assert "Uptier's own" in refusal(tools.describe_table, "customers")
    assert "Uptier's own" in refusal(tools.query, "SELECT 1")


def test_connection_errors_keep_the_url_secret(postgres: Postgres, tmp_path: Path) -> None:
    for url, cause in {
        postgres.url(user="nobody", password="hunter2"): 'role "nobody" does not exist',
        postgres.url(host=str(tmp_path), password="hunter2"): "No such file or directory",
        f"postgresql://me:hunter2%zz@/shop?host={tmp_path}": "check its URL",
    }.items():
        assert refusal(Tools(url).list_tables) == f"Cannot connect to the database: {cause}."
