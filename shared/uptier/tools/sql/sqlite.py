"""Read a SQLite file. It is opened read-only, and an authorizer keeps a statement from any other file."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path

from uptier.errors import ToolError
from uptier.tools.sql.reader import ONLY_SELECT, Column, ForeignKey, Result, Table

MAX_VALUE_BYTES = 100_000_000

_ALLOWED_ACTIONS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_RECURSIVE,
    # Virtual tables prepare writes even when they are only read. Running one fails on the read-only file.
    sqlite3.SQLITE_INSERT,
    sqlite3.SQLITE_UPDATE,
    sqlite3.SQLITE_DELETE,
}
_READING_PRAGMAS = {
    "data_version",
    "foreign_key_list",
    "index_info",
    "index_list",
    "table_info",
    "table_list",
    "table_xinfo",
}
_UNSAFE_FUNCTIONS = {"fts3_tokenizer", "load_extension"}

_QUOTED_OR_COMMENT = re.compile(
    r"""'[^']*'|`[^`]*`|\[[^]]*]|(?P<comment>--[^\n]*|/\*.*?\*/)|"(?P<name>(?:[^"]|"")*)\"""", re.DOTALL
)

_TABLES = r"""
    SELECT name, sql FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
    ORDER BY name
"""
_COLUMNS = 'SELECT name, type, "notnull" FROM pragma_table_xinfo(?) WHERE hidden != 1 ORDER BY cid'
_PRIMARY_KEY = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
_FOREIGN_KEYS = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'


@contextmanager
def connect(file: Path, timeout_seconds: float) -> Iterator["SqliteReader"]:
    if not file.is_file():
        raise ToolError("The SQLite file does not exist. A relative path starts at the config file's folder.")
    deadline = time.monotonic() + timeout_seconds
    uri = f"{file.resolve().as_uri()}?mode=ro"
    with _in_own_words(), closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
        connection.text_factory = lambda text: text.decode(errors="replace")
        connection.execute("PRAGMA query_only = ON")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        connection.set_authorizer(_authorize)
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        yield SqliteReader(connection)


class SqliteReader:
    dialect = "SQLite"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def tables(self) -> list[Table]:
        return [self._table(name, sql) for name, sql in self._connection.execute(_TABLES).fetchall()]

    @contextmanager
    def select(self, sql: str) -> Iterator[Result]:
        with _in_own_words():
            self._check_quoted_names(sql)
            with closing(self._connection.execute(sql)) as cursor:
                if cursor.description is None:
                    raise ToolError(ONLY_SELECT)
                yield Result([column[0] for column in cursor.description], cursor)

    def _check_quoted_names(self, sql: str) -> None:
        """SQLite takes an unknown "name" for text, so sum("Totl") is 0. In backticks it is an error."""

        def in_backticks(token: re.Match[str]) -> str:
            return token[0] if token["name"] is None else _quote(token["name"].replace('""', '"'), "`")

        if (strict := _QUOTED_OR_COMMENT.sub(in_backticks, sql)) == sql:
            return
        try:
            self._connection.execute(f"EXPLAIN {strict}").close()
        except sqlite3.Error as error:
            if str(error).startswith("no such column"):
                raise ToolError(f"{error}. Double quotes are for names; put text in single quotes.") from None

    def _table(self, name: str, sql: str) -> Table:
        columns, primary_key = [], []
        with suppress(sqlite3.OperationalError):  # A view of a dropped table must not hide the others.
            primary_key = self._primary_key(name)
            columns = [
                Column(self._written(column), declared, bool(not_null))
                for column, declared, not_null in self._connection.execute(_COLUMNS, [name]).fetchall()
            ]
        # SQLite keeps comments only in the statement that made the table.
        commented = any(token["comment"] for token in _QUOTED_OR_COMMENT.finditer(sql))
        comment = f"defined as:\n{sql}" if commented else None
        return Table(self._written(name), "main", columns, primary_key, self._foreign_keys(name), comment)

    def _primary_key(self, table: str) -> list[str]:
        return [self._written(name) for (name,) in self._connection.execute(_PRIMARY_KEY, [table]).fetchall()]

    def _foreign_keys(self, table: str) -> list[ForeignKey]:
        keys = []
        pairs = self._connection.execute(_FOREIGN_KEYS, [table]).fetchall()
        for (_, parent), group in groupby(pairs, key=lambda pair: pair[:2]):
            _, _, columns, targets = zip(*group, strict=True)
            written = list(map(self._written, targets)) if all(targets) else self._primary_key(parent)
            keys.append(ForeignKey(list(map(self._written, columns)), self._written(parent), written))
        return keys

    def _written(self, name: str) -> str:
        """The name, in quotes unless SQLite shows that it understands it without."""
        quoted = _quote(name, '"')
        with suppress(sqlite3.OperationalError):
            probe = f"SELECT {name} FROM (SELECT 'found' AS {quoted})"
            if name.isidentifier() and self._connection.execute(probe).fetchall() == [("found",)]:
                return name
        return quoted


def _quote(name: str, mark: str) -> str:
    return mark + name.replace(mark, 2 * mark) + mark


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_PRAGMA:
        allowed = str(first).lower() in _READING_PRAGMAS
    elif action == sqlite3.SQLITE_FUNCTION:
        allowed = second not in _UNSAFE_FUNCTIONS
    else:
        allowed = action in _ALLOWED_ACTIONS
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


@contextmanager
def _in_own_words() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        advice = {
            sqlite3.SQLITE_AUTH: ONLY_SELECT,
            sqlite3.SQLITE_READONLY: ONLY_SELECT,
            sqlite3.SQLITE_INTERRUPT: "The query ran into the statement timeout.",
        }.get(getattr(error, "sqlite_errorcode", 0))
        raise ToolError(f"{error}. {advice}" if advice else str(error)) from None
