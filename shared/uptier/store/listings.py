"""Lists of a tenant's runs, and what lasts from one run of a session to the next."""

from collections.abc import Iterable
from functools import cache
from typing import Any, get_args

from sqlalchemy import ColumnElement, Integer, Subquery, func, select, union_all

from uptier.errors import NotFoundError
from uptier.store import reports
from uptier.store import sessions as session_store
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.submissions import for_each
from uptier.store.tables import runs, sessions
from uptier_schemas.orders import ERRANDS
from uptier_schemas.runs import RunSummary, SessionReport, Status


def _is_the_session() -> ColumnElement[bool]:
    return (
        (sessions.c.tenant == arg("tenant"))
        & (sessions.c.user_id == func.coalesce(arg("user"), ""))
        & (sessions.c.name == arg("session"))
    )


def newest(statuses: Iterable[Any], *conditions: ColumnElement[bool]) -> Subquery:
    """The ids of the tenant's latest jobs and cases, as many as the argument `limit`.

    Each status is read from its own stretch of an index, so no run is passed over on the way.
    """
    listed = select(*runs.c["id", "number"]).where(
        runs.c.tenant == arg("tenant"), runs.c.purpose.in_(["work", "eval"]), *conditions
    )
    ordered = listed.order_by(runs.c.number.desc()).limit(arg("limit", Integer))
    found = union_all(*(ordered.where(runs.c.status == each) for each in statuses)).subquery()
    return select(found).order_by(found.c.number.desc()).limit(arg("limit", Integer)).subquery()


@cache
def _latest(*filters: str) -> Query:
    """A statement for each choice of filters, so that each has the plan that suits it."""

    def build() -> Statement:
        last = runs.alias("last")
        its_number = select(last.c.number).where(last.c.id == arg("before"), last.c.tenant == arg("tenant"))
        its_id = select(sessions.c.id).where(_is_the_session()).correlate(None)
        conditions = {
            "status": runs.c.status == arg("status"),
            # In a session, it is hidden from the planner, which might go through all of the user's runs.
            "user": (runs.c.user_id.concat("") if "session" in filters else runs.c.user_id) == arg("user"),
            "session": runs.c.session_id == its_id.scalar_subquery(),
            "review": runs.c.review_id == arg("review"),
            "before": runs.c.number < its_number.scalar_subquery(),
        }
        if {"session", "review"} & set(filters):  # which have indexes of their own
            chosen = reports.summaries().where(
                runs.c.purpose.not_in(ERRANDS), *(conditions[name] for name in filters)
            )
            return chosen.order_by(runs.c.number.desc()).limit(arg("limit", Integer))
        statuses = [arg("status")] if "status" in filters else get_args(Status)
        found = newest(statuses, *(conditions[name] for name in filters if name != "status"))
        summary = for_each(found, reports.summaries().where(runs.c.id == found.c.id))
        return summary.order_by(found.c.number.desc())

    return Query(build)


def latest(
    connection: Connection,
    tenant: str,
    limit: int,
    *,
    status: Status | None,
    user: str | None,
    session: str | None,
    review: str | None,
    before: str | None,
) -> list[RunSummary]:
    given = {"status": status, "user": user, "session": session, "review": review, "before": before}
    query = _latest(*(name for name, value in given.items() if value is not None))
    rows = query(connection, tenant=tenant, limit=limit, **given)
    if before and not rows:
        reports.status(connection, tenant, before)  # an unknown run must not pass for the end of the list
    return [RunSummary(**reports.summary_fields(row)) for row in rows]


@Query
def _session() -> Statement:
    return select(*sessions.c["id", "snapshot_id", "local_only"]).where(_is_the_session())


def session(connection: Connection, tenant: str, user: str | None, name: str) -> SessionReport:
    for row in _session(connection, tenant=tenant, user=user, session=name):
        snapshot = session_store.load_snapshot(connection, row.snapshot_id)
        ranks = session_store.load_locks(connection, row.id)
        locks = {agent: ranks.get(snapshot.lock_name(agent), 0) for agent in snapshot.agents}
        tiers = {agent: snapshot.tiers[rank].name for agent, rank in locks.items()}
        return SessionReport(name=name, user=user, team=snapshot.team, local_only=row.local_only, locks=tiers)
    raise NotFoundError(f"There is no session {name!r}{f' of {user}' if user else ' without a user'}.")
