"""Read a Postgres database, on a fresh connection, in a read-only transaction that is never committed."""

import json
import re
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any, cast

import psycopg
from psycopg import errors
from psycopg.adapt import AdaptersMap
from psycopg.types.bool import BoolLoader
from psycopg.types.string import ByteaLoader, TextLoader

from uptier.errors import ToolError
from uptier.tools.sql.postgres_guard import refuse_unsafe
from uptier.tools.sql.reader import MAX_ROWS, ONLY_SELECT, Column, ForeignKey, Result, Table

CONNECT_TIMEOUT_SECONDS = 10

# libpq's messages quote the URL, or a part of the password that it took for the host. These parts cannot.
_CONNECT_FAILURE = re.compile(
    r"(?<=FATAL:  ).*|Connection refused|No such file or directory|timeout expired|no password supplied"
    r"|failed to resolve host|server does not support SSL|certificate verify failed"
)

_TABLES = """
    WITH keys AS NOT MATERIALIZED (
        SELECT conrelid, conname, contype, confrelid::regclass::text AS parent,
            ARRAY(SELECT quote_ident(attname) FROM pg_attribute
                  WHERE attrelid = conrelid AND attnum = ANY(conkey)
                  ORDER BY array_position(conkey, attnum)) AS columns,
            ARRAY(SELECT quote_ident(attname) FROM pg_attribute
                  WHERE attrelid = confrelid AND attnum = ANY(confkey)
                  ORDER BY array_position(confkey, attnum)) AS targets
        FROM pg_constraint WHERE conparentid = 0
    )
    SELECT json_build_array(
        c.oid::regclass::text,
        quote_ident(nspname),
        ARRAY(SELECT json_build_array(
                  quote_ident(attname), format_type(atttypid, atttypmod), attnotnull,
                  col_description(c.oid, attnum))
              FROM pg_attribute
              WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                  AND has_column_privilege(c.oid, attnum, 'SELECT')
              ORDER BY attnum),
        coalesce((SELECT columns FROM keys WHERE conrelid = c.oid AND contype = 'p'), '{}'),
        ARRAY(SELECT json_build_array(columns, parent, targets) FROM keys
              WHERE conrelid = c.oid AND contype = 'f' ORDER BY conname),
        obj_description(c.oid, 'pg_class'))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
        AND nspname !~ '^pg_' AND nspname <> 'information_schema'
        AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
    ORDER BY NOT pg_table_is_visible(c.oid), nspname, relname
"""


@contextmanager
def connect(url: str, timeout_seconds: float) -> Iterator["PostgresReader"]:
    # Closing rolls back, where the connection's own context manager would commit.
    with closing(_open(url)) as connection, _in_own_words():
        connection.read_only = True
        reader = PostgresReader(connection, timeout_seconds)
        # JIT compilation cannot be interrupted by the timeout.
        connection.execute("SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 1; SET LOCAL jit = off")
        refuse_unsafe(connection)
        yield reader


class PostgresReader:
    dialect = "PostgreSQL"

    def __init__(self, connection: psycopg.Connection, timeout_seconds: float) -> None:
        self._connection = connection
        self._deadline = time.monotonic() + timeout_seconds
        self._limit_time()

    def tables(self) -> list[Table]:
        return [_table(*json.loads(table)) for (table,) in self._connection.execute(_TABLES)]

    @contextmanager
    def select(self, sql: str) -> Iterator[Result]:
        # Postgres declares a cursor only for a query, and the extended protocol carries only one statement.
        with _in_own_words(), self._connection.cursor("result", scrollable=False) as cursor:
            self._limit_time()
            cursor.execute(sql)
            header = [column.name for column in cursor.description or []]
            # One FETCH does all the work: a query can change the timeout only for later statements.
            self._limit_time()
            rows = self._connection.cursor().stream(f"FETCH {MAX_ROWS + 1} FROM result")
            with closing(cast(Generator[Any, None, None], rows)):
                yield Result(header, rows)

    def _limit_time(self) -> None:
        left_milliseconds = max(1, round(1000 * (self._deadline - time.monotonic())))
        self._connection.execute(f"SET LOCAL statement_timeout = {left_milliseconds}")


def _table(
    name: str, schema: str, columns: list[Any], primary_key: list[str], keys: list[Any], comment: str | None
) -> Table:
    foreign_keys = [ForeignKey(*key) for key in keys]
    return Table(name, schema, [Column(*column) for column in columns], primary_key, foreign_keys, comment)


def _open(url: str) -> psycopg.Connection:
    try:
        return psycopg.connect(
            url,
            context=_as_text(),
            client_encoding="UTF8",
            connect_timeout=CONNECT_TIMEOUT_SECONDS,
            fallback_application_name="uptier-sql",
            prepare_threshold=None,
        )
    except (psycopg.Error, UnicodeError) as error:
        cause = found[0] if (found := _CONNECT_FAILURE.search(str(error))) else "check its URL"
        raise ToolError(f"Cannot connect to the database: {cause}.") from None


def _as_text() -> AdaptersMap:
    """Keep values as Postgres prints them. Python's types would round JSON numbers and alter intervals."""
    adapters = AdaptersMap(types=psycopg.adapters.types)
    adapters.register_loader(0, TextLoader)  # For every type that has no loader of its own.
    adapters.register_loader("bool", BoolLoader)
    adapters.register_loader("bytea", ByteaLoader)
    return adapters


@contextmanager
def _in_own_words() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        # The whole message would quote the DECLARE around the query, which the model did not write.
        said = error.diag
        lines = [said.message_primary or str(error), said.message_detail, said.message_hint]
        if isinstance(error, errors.SyntaxError | errors.ReadOnlySqlTransaction):
            lines.append(ONLY_SELECT)
        raise ToolError("\n".join(filter(None, lines))) from None
