"""Statements are built once with SQLAlchemy Core, and run prepared on psycopg's own cursor."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import orjson
import psycopg
from sqlalchemy import (
    BindParameter,
    ClauseElement,
    ColumnElement,
    Double,
    Table,
    Text,
    bindparam,
    cast,
    column,
    func,
)
from sqlalchemy.dialects.postgresql import JSON
from sqlalchemy.dialects.postgresql.base import PGCompiler, PGDialect
from sqlalchemy.sql.selectable import TableValuedAlias

Cursor = psycopg.RawCursor[Any]
Statement = ClauseElement


class _Compiler(PGCompiler):
    def visit_bindparam(self, bindparam: BindParameter[Any], **options: Any) -> str:  # type: ignore[override]
        # Constants are written out: a prepared plan can use a partial index only if it sees them.
        options["literal_binds"] = not bindparam.required
        return str(super().visit_bindparam(bindparam, **options))  # type: ignore[no-untyped-call]


_DIALECT = PGDialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
_DIALECT.statement_compiler = _Compiler


class Query:
    """Decorates a function that builds a statement. Calling the result runs it and returns its rows."""

    def __init__(self, build: Callable[[], Statement]) -> None:
        self._build = build

    @cached_property
    def _compiled(self) -> tuple[bytes, list[str]]:
        compiled = self._build().compile(dialect=_DIALECT)
        assert isinstance(compiled, PGCompiler)
        return compiled.string.encode(), [name.removeprefix("arg_") for name in compiled.positiontup or ()]

    def __call__(self, cursor: Cursor, /, **arguments: object) -> list[Any]:
        sql, names = self._compiled
        cursor.execute(sql, [arguments[name] for name in names], prepare=True)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


def arg(name: str, kind: Any = Text) -> ColumnElement[Any]:
    """An argument, given by this name when the query runs."""
    return cast(bindparam(f"arg_{name}", required=True), kind)


def seconds(name: str) -> ColumnElement[Any]:
    """An argument in seconds, as an interval."""
    return func.make_interval(0, 0, 0, 0, 0, 0, arg(name, Double))


def records(name: str, like: Table, *columns: str) -> TableValuedAlias:
    """An argument made by `as_records`, as rows with these columns of a table."""
    typed = [
        column(each, Text if isinstance(like.c[each].type, Text) else like.c[each].type) for each in columns
    ]
    return func.json_to_recordset(arg(name, JSON)).table_valued(*typed).render_derived(name, with_types=True)


def as_records(rows: list[dict[str, Any]]) -> str:
    return orjson.dumps(rows, default=str).decode()
