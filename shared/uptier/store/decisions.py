"""Read what the `route` steps decided."""

from typing import get_args

from sqlalchemy import Integer, func, select, true

from uptier.store import listings, reports
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import steps, threads
from uptier.store.windows import window, windowed
from uptier_schemas.routing import Decision, PlacedDecision
from uptier_schemas.runs import Status


@Query
def _of_run() -> Statement:
    # A specialist's decisions belong at the place in the lead's thread that its report fills.
    place = func.coalesce(threads.c.parent_seq, steps.c.seq)
    return windowed(
        select(steps.c.decision, threads.c.agent, threads.c.id, steps.c.seq)
        .join_from(steps, threads, threads.c.id == steps.c.thread_id)
        .where(steps.c.run_id == arg("run_id"), steps.c.decision.is_not(None))
        .order_by(place, steps.c.seq, steps.c.hop)
    )


def of_run(
    connection: Connection, tenant: str, run_id: str, first: int, count: int | None
) -> list[PlacedDecision]:
    reports.status(connection, tenant, run_id)  # which refuses another tenant's run
    return [
        PlacedDecision(**vars(Decision.model_validate_json(body)), agent=agent, thread=thread, seq=seq)
        for body, agent, thread, seq in _of_run(connection, run_id=run_id, **window(first, count))
    ]


@Query
def _latest() -> Statement:
    recent = listings.newest(each for each in get_args(Status) if each != "queued")
    own = (
        select(steps.c.decision).where(steps.c.run_id == recent.c.id, steps.c.decision.is_not(None)).lateral()
    )
    return select(own.c.decision).join_from(recent, own, true()).limit(arg("limit", Integer))


def latest(connection: Connection, tenant: str, limit: int) -> list[Decision]:
    return [Decision.model_validate_json(body) for (body,) in _latest(connection, tenant=tenant, limit=limit)]
