"""Statements are built once with SQLAlchemy Core, prepared once on each connection, and run through libpq."""

import time
from collections import namedtuple
from collections.abc import Callable
from functools import cache, cached_property
from operator import itemgetter
from typing import Any

import orjson
import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import ConnStatus, ExecStatus
from psycopg.pq.abc import PGresult
from sqlalchemy import (
    CTE,
    BindParameter,
    ClauseElement,
    ColumnElement,
    Double,
    Text,
    bindparam,
    cast,
    column,
    func,
    select,
)
from sqlalchemy.dialects.postgresql import JSON
from sqlalchemy.dialects.postgresql.base import PGCompiler, PGDialect
from sqlalchemy.sql.selectable import TableValuedAlias

Statement = ClauseElement

_REPLAN_SECONDS = 3


class _Compiler(PGCompiler):
    def visit_bindparam(self, bindparam: BindParameter[Any], **options: Any) -> str:  # type: ignore[override]
        # Constants are written out: a prepared plan can use a partial index only if it sees them.
        options["literal_binds"] = not bindparam.required
        return str(super().visit_bindparam(bindparam, **options))  # type: ignore[no-untyped-call]


_DIALECT = PGDialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
_DIALECT.statement_compiler = _Compiler


class Connection(psycopg.Connection[Any]):
    _planned_at = 0.0

    def replan_if_stale(self) -> None:
        if time.monotonic() > self._planned_at + _REPLAN_SECONDS:
            self.execute("DISCARD PLANS")
            self._planned_at = time.monotonic()

    @cached_property
    def prepared(self) -> "dict[Query, _Prepared]":
        return {}


class Query:
    """Decorates a function that builds a statement. Calling the result runs it and returns its rows."""

    def __init__(self, build: Callable[[], Statement]) -> None:
        self._build = build

    @cached_property
    def _compiled(self) -> tuple[bytes, list[str]]:
        compiled = self._build().compile(dialect=_DIALECT)
        assert isinstance(compiled, PGCompiler)
        return compiled.string.encode(), [name.removeprefix("arg_") for name in compiled.positiontup or ()]

    def __call__(self, connection: Connection, /, **arguments: object) -> list[Any]:
        sql, names = self._compiled
        if self not in connection.prepared:
            connection.prepared[self] = _Prepared(connection, sql)
        return connection.prepared[self].run([_as_text(arguments[name]) for name in names])


class _Prepared:
    """A cursor gives up the GIL several times a statement, which a busy worker pays for. This does once."""

    def __init__(self, connection: Connection, sql: bytes) -> None:
        self._libpq = connection.pgconn
        self._name = b"uptier_%d" % len(connection.prepared)
        self._checked(self._libpq.prepare(self._name, sql))
        self._loader = Transformer(connection)
        self._make_row: Any = None

    def run(self, values: list[Any]) -> list[Any]:
        result = self._checked(self._libpq.exec_prepared(self._name, values))
        self._loader.set_pgresult(result, set_loaders=self._make_row is None)
        if self._make_row is None:
            self._make_row = _row_maker(
                *((result.fname(each) or b"").decode() for each in range(result.nfields))
            )
        return self._loader.load_rows(0, result.ntuples, self._make_row)

    def _checked(self, result: PGresult) -> PGresult:
        if result.status != ExecStatus.FATAL_ERROR:
            return result
        if self._libpq.status == ConnStatus.BAD:
            raise psycopg.OperationalError(result.get_error_message())
        raise psycopg.errors.error_from_result(result)


@cache
def _row_maker(*names: str) -> Any:
    return namedtuple("Row", names, rename=True)._make  # type: ignore[attr-defined]


def _as_text(value: object) -> bytes | None:
    """Every argument is cast in its statement, so Postgres can read it from plain text."""
    if value is None or isinstance(value, bytes):
        return value
    text = str(value).encode()
    if b"\0" in text:
        raise ValueError("libpq would cut this text short at its NUL character")
    return text


def arg(name: str, kind: Any = Text) -> ColumnElement[Any]:
    """An argument, given by this name when the query runs."""
    return cast(bindparam(f"arg_{name}", required=True), kind)


def seconds(amount: str | ColumnElement[Any]) -> ColumnElement[Any]:
    """A column or an argument in seconds, as an interval."""
    return func.make_interval(0, 0, 0, 0, 0, 0, arg(amount, Double) if isinstance(amount, str) else amount)


def records(source: str | ColumnElement[Any], *like: ColumnElement[Any], **typed: Any) -> TableValuedAlias:
    """A JSON list of objects, in a column or an argument made by `as_records`, as rows."""
    kinds = {each.name: Text if isinstance(each.type, Text) else each.type for each in like} | typed
    rows = func.json_to_recordset(arg(source, JSON) if isinstance(source, str) else source)
    return rows.table_valued(*(column(*each) for each in kinds.items())).render_derived(with_types=True)


def as_records(rows: list[dict[str, Any]]) -> bytes:
    return orjson.dumps(rows, default=str)


def batch(*like: ColumnElement[Any], **typed: Any) -> CTE:
    """The argument `batch`, made by `as_batch`: a row for each of several runs."""
    rows = records("batch", *like, **typed)
    # Every row passes. The planner would assume 100, and scan any table still small; now it assumes one.
    return select(rows).where(func.octet_length(rows.c.run_id).between(1, 1000)).cte("batch")


def as_batch(rows: list[dict[str, Any]]) -> bytes:
    """In the order of their runs, so that two batches lock their common rows in the same order."""
    return as_records(sorted(rows, key=itemgetter("run_id")))
