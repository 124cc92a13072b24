"""What the tools ask of a database, whatever its dialect, and the limits on one call."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

MAX_ROWS = 1000
MAX_RESULT_CHARACTERS = 200_000
TIMEOUT_SECONDS = 30

ONLY_SELECT = "The database is read-only: send one SELECT statement."

Value = str | bytes | int | float | None


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    not_null: bool
    comment: str | None = None


@dataclass(frozen=True)
class ForeignKey:
    columns: list[str]
    table: str
    targets: list[str]


@dataclass(frozen=True)
class Table:
    """A table or view. Names, its columns' too, are as a query must write them: quoted where needed."""

    name: str
    """With its schema, if it is not found without."""
    schema: str
    columns: list[Column]
    primary_key: list[str]
    foreign_keys: list[ForeignKey]
    comment: str | None


@dataclass(frozen=True)
class Result:
    header: list[str]
    rows: Iterable[Sequence[Value]]
    """Fetched as they are read. If there are more than `MAX_ROWS`, at least one more is given."""


class Reader(Protocol):
    """A read-only connection that serves one tool call. It raises `ToolError` in the database's words."""

    dialect: str

    def tables(self) -> list[Table]: ...

    def select(self, sql: str) -> AbstractContextManager[Result]: ...
