"""`list_tables`, `describe_table` and `query`."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal

from uptier.errors import ConfigError, ToolError, unknown
from uptier.tools.definition import Tool, tool
from uptier.tools.sql import render
from uptier.tools.sql.reader import TIMEOUT_SECONDS, Reader, Table
from uptier_schemas.config import Config

SAMPLE_ROWS = 3
SAMPLE_VALUE_CHARACTERS = 200

Connect = Callable[[], AbstractContextManager[Reader]]


def sql_tools(config: Config) -> list[Tool[..., str]]:
    """The tools for `config.databases`. Nothing connects until one is called."""
    connect = {name: connector(name, url, config.folder) for name, url in config.databases.items()}
    if not connect:
        return []
    names = tuple(connect)

    def list_tables(database: str = names[0]) -> str:
        """List the database's tables and their columns."""
        with connect[database]() as reader:
            return render.listing(reader.dialect, reader.tables())

    def describe_table(table: str, database: str = names[0]) -> str:
        """Show one table's columns, keys and sample rows."""
        with connect[database]() as reader:
            found = _find(table, reader.tables())
            return f"{render.description(found)}\n\nSample rows:\n{_sample(reader, found)}"

    def query(sql: str, database: str = names[0]) -> str:
        """Run one read-only SQL SELECT and get its rows as CSV."""
        if "\0" in sql:  # A C driver would run only what comes before it.
            raise ToolError("The SQL contains a NUL character.")
        with connect[database]() as reader, reader.select(sql) as result:
            return render.rows(result)

    return [
        _define(list_tables, names),
        _define(describe_table, names),
        _define(query, names, "list_tables"),
    ]


def _define(function: Any, databases: tuple[str, ...], after: str | None = None) -> Tool[..., str]:
    """Make a tool whose last parameter, `database`, is a required choice, or hidden if there is none."""
    *parameters, database = inspect.signature(function).parameters.values()
    if len(databases) > 1:
        parameters.append(database.replace(default=database.empty))
        function.__annotations__["database"] = Literal[databases]
    function.__signature__ = inspect.Signature(parameters)
    # The database's own timeout comes first. This one is for a server that has stopped answering.
    return tool(read_only=True, timeout_seconds=2 * TIMEOUT_SECONDS, after=after)(function)


def connector(name: str, url: str, folder: Path) -> Connect:
    scheme, _, rest = url.partition("://")

    def connect_sqlite() -> AbstractContextManager[Reader]:
        from uptier.tools.sql import sqlite

        return sqlite.connect(folder / rest.removeprefix("/"), TIMEOUT_SECONDS)

    def connect_postgres() -> AbstractContextManager[Reader]:
        from uptier.tools.sql import postgres

        return postgres.connect(f"postgresql://{rest}", TIMEOUT_SECONDS)

    if url.startswith("sqlite:///"):
        return connect_sqlite
    if rest and scheme in ("postgresql", "postgres", "postgresql+psycopg"):
        return connect_postgres
    raise ConfigError(
        f"databases.{name}: the URL must look like sqlite:///relative.db, sqlite:////absolute.db "
        "or postgresql://user:password@host/database."
    )


def _find(name: str, tables: list[Table]) -> Table:
    """The table of exactly that name, else the only one that differs just in case, quotes or schema."""

    def loose(name: str) -> str:
        return name.strip().replace('"', "").casefold()

    def spellings(table: Table) -> tuple[str, str]:
        bare = table.name.removeprefix(f"{table.schema}.")
        return loose(bare), loose(f"{table.schema}.{bare}")

    matches = [table for table in tables if table.name == name] or [
        table for table in tables if loose(name) in spellings(table)
    ]
    if len(matches) > 1:
        raise ToolError(f"{name!r} could be {' or '.join(table.name for table in matches)}. Name one.")
    if not matches:
        raise ToolError(unknown("table", name, (table.name for table in tables)))
    return matches[0]


def _sample(reader: Reader, table: Table) -> str:
    columns = ", ".join(column.name for column in table.columns) or "*"  # A role may read only some.
    try:
        with reader.select(f"SELECT {columns} FROM {table.name} LIMIT {SAMPLE_ROWS}") as result:
            return render.rows(result, SAMPLE_VALUE_CHARACTERS)
    except ToolError as error:
        return f"Not available: {error}"
