"""Read finished runs back whole, a session at a time, for the router to learn from."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, FromClause, and_, case, exists, func, or_, select

from uptier.memory.shortterm import SUMMARY
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import Moment, calls, messages, runs, sessions, steps, threads
from uptier.store.threads import of_run
from uptier_schemas.messages import Usage

PAGE_SESSIONS = 200


class Selection(NamedTuple):
    """Which finished runs. Those that only label or judge others are never among them."""

    tenant: str
    since: datetime | None
    user: str | None


class SessionRows(NamedTuple):
    threads: list[Any]
    """The lead's, and then those of the selected runs' specialists."""
    messages: list[Any]
    calls: list[Any]
    """Every attempt of the selected runs, in the order made."""
    steps: list[Any]
    """Those that hold a rejected draft, or never filled their place."""


def _is_selected(run: FromClause) -> ColumnElement[bool]:
    return and_(
        run.c.tenant == arg("tenant"),
        run.c.finished_at.is_not(None),
        run.c.purpose.in_(["work", "eval"]),
        run.c.created_at >= func.coalesce(arg("since", Moment), "-infinity"),
        or_(arg("user").is_(None), run.c.user_id == arg("user")),
    )


def _is_selected_in_session() -> ColumnElement[bool]:
    return (runs.c.session_id == arg("session_id")) & _is_selected(runs)


@Query
def _sessions() -> Statement:
    earlier = runs.alias("earlier")
    has_earlier = exists().where(
        earlier.c.session_id == runs.c.session_id, earlier.c.number < runs.c.number, _is_selected(earlier)
    )
    return (
        select(runs.c.number, *sessions.c["id", "user_id", "name", "snapshot_id", "local_only"])
        .add_columns(case((runs.c.purpose == "eval", func.md5(runs.c.task))).label("case_digest"))
        .join_from(runs, sessions)
        .where(_is_selected(runs), runs.c.number > arg("after", BigInteger), ~has_earlier)
        .order_by(runs.c.number)
        .limit(PAGE_SESSIONS)
    )


def sessions_after(connection: Connection, selection: Selection, number: int) -> list[Any]:
    """A page of sessions, in the order of the `number` of their first selected run."""
    return _sessions(connection, **selection._asdict(), after=number)


@Query
def _threads() -> Statement:
    return (
        select(*threads.c["id", "agent", "parent_id", "parent_seq"])
        .where(threads.c.session_id == arg("session_id"), exists().where(of_run(), _is_selected_in_session()))
        .order_by(threads.c.parent_seq.nulls_first())
    )


@Query
def _messages() -> Statement:
    return (
        select(*messages.c["thread_id", "seq", "body"])
        .join_from(threads, messages)
        .where(threads.c.session_id == arg("session_id"), exists().where(of_run(), _is_selected_in_session()))
        .order_by(messages.c.seq)
    )


@Query
def _calls() -> Statement:
    return (
        select(
            *calls.c["run_id", "thread_id", "seq", "tier", "model", "reason", "started_at", "estimated"],
            *calls.c[*Usage.model_fields],
            (calls.c.error.is_(None) & calls.c.settled_at.is_not(None)).label("answered"),
            runs.c.cut_short,
        )
        .join_from(runs, calls)
        .where(_is_selected_in_session(), calls.c.reason != SUMMARY)
        .order_by(calls.c.seq, calls.c.started_at)
    )


@Query
def _steps() -> Statement:
    return (
        select(*steps.c["thread_id", "seq", "hop", "state", "input"])
        .join_from(runs, steps)
        .where(_is_selected_in_session(), steps.c.kind != "execute")
        .where((steps.c.state != "done") | steps.c.input.is_not(None))
        .order_by(steps.c.hop)
    )


def session_rows(connection: Connection, selection: Selection, session_id: str) -> SessionRows:
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        queries = (_threads, _messages, _calls, _steps)
        return SessionRows(
            *(query(connection, **selection._asdict(), session_id=session_id) for query in queries)
        )
