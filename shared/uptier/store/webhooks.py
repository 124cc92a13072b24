"""Deliveries of webhooks, which a trigger adds when a run ends, and the secrets that sign them."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Integer, Uuid, case, func, null, select, tuple_, update
from sqlalchemy.dialects.postgresql import Insert, insert

from uptier.store import reports
from uptier.store.query import Connection, Query, Statement, arg, seconds
from uptier.store.tables import runs
from uptier.store.tables.events import deliveries, webhook_secrets
from uptier_schemas.runs import RunSummary
from uptier_schemas.webhooks import Delivery

_ENDING = ("status", "finished_at", "cost_usd", "budget_usd", "error_code", "error")


class Attempt(NamedTuple):
    id: str
    number: int
    tenant: str
    url: str
    run: RunSummary
    """As it was when it ended."""


@Query
def _due() -> Statement:
    return select(deliveries.c.lane, func.count()).where(deliveries.c.due_at <= func.now()).group_by("lane")


def due_by_lane(connection: Connection) -> dict[str, int]:
    return dict(_due(connection))


@Query
def _claim() -> Statement:
    due = deliveries.alias("due")
    first = (
        select(due.c.run_id, due.c.id)
        .where(due.c.lane == arg("lane"), due.c.due_at <= func.now())
        .order_by(due.c.due_at)
        .limit(1)
        .with_for_update(skip_locked=True)
    )
    return (
        update(deliveries)
        .where(tuple_(*deliveries.primary_key) == first.scalar_subquery(), runs.c.id == deliveries.c.run_id)
        .values(attempts=deliveries.c.attempts + 1, due_at=func.now() + seconds("lease_seconds"))
        .returning(*deliveries.c["id", "run_id", "attempts", *_ENDING], *runs.c["tenant", "webhook"])
    )


@Query
def _summary() -> Statement:
    return reports.summaries().where(runs.c.id == arg("run_id"))


def claim(connection: Connection, lane: str, lease_seconds: float) -> Attempt | None:
    """If nothing more is heard of the attempt, the delivery is due again after its lease."""
    for row in _claim(connection, lane=lane, lease_seconds=lease_seconds):
        for now in _summary(connection, tenant=row.tenant, run_id=row.run_id):
            then = now._replace(**{name: getattr(row, name) for name in _ENDING})
            if row.status != "succeeded":
                then = then._replace(answer=None, cut_short=None)
            run = RunSummary(**reports.summary_fields(then))
            return Attempt(str(row.id), row.attempts, row.tenant, row.webhook, run)
    return None


def _is_meant() -> ColumnElement[bool]:
    is_named = (deliveries.c.run_id == arg("run_id")) & (deliveries.c.id == arg("id", Uuid))
    return is_named & deliveries.c.delivered_at.is_(None)


@Query
def _delivered() -> Statement:
    return (
        update(deliveries).where(_is_meant()).values(delivered_at=func.now(), due_at=null(), problem=null())
    )


def delivered(connection: Connection, attempt: Attempt) -> None:
    _delivered(connection, run_id=attempt.run.id, id=attempt.id)


@Query
def _failed() -> Statement:
    own = update(deliveries).where(_is_meant(), deliveries.c.attempts == arg("number", Integer))
    return own.values(problem=arg("problem"), due_at=func.now() + seconds("after_seconds"))


def failed(connection: Connection, attempt: Attempt, problem: str, after_seconds: float | None) -> None:
    """It is tried again after so long, or never."""
    which = {"run_id": attempt.run.id, "id": attempt.id, "number": attempt.number}
    _failed(connection, **which, problem=problem, after_seconds=after_seconds)


@Query
def _of_run() -> Statement:
    state = case(
        (deliveries.c.delivered_at.is_not(None), "delivered"),
        (deliveries.c.due_at.is_(None), "failed"),
        else_="pending",
    )
    return (
        select(
            *deliveries.c["id", "attempts", "problem", "delivered_at"],
            runs.c.webhook.label("url"),
            state.label("state"),
            deliveries.c.finished_at.label("created_at"),
            deliveries.c.due_at.label("next_attempt_at"),
        )
        .join_from(deliveries, runs)
        .where(runs.c.id == arg("run_id"))
        .order_by(deliveries.c.finished_at)
    )


def of_run(connection: Connection, tenant: str, run_id: str) -> list[Delivery]:
    reports.status(connection, tenant, run_id)  # raises unless it is the tenant's
    return [Delivery(**row._asdict() | {"id": str(row.id)}) for row in _of_run(connection, run_id=run_id)]


def _new_secret() -> Insert:
    return insert(webhook_secrets).values(tenant=arg("tenant"), secret=arg("secret"))


@Query
def _first_secret() -> Statement:
    return _new_secret().on_conflict_do_nothing()


@Query
def _secrets() -> Statement:
    previous = case((webhook_secrets.c.previous_until > func.now(), webhook_secrets.c.previous))
    return select(webhook_secrets.c.secret, previous).where(webhook_secrets.c.tenant == arg("tenant"))


def secrets_of(connection: Connection, tenant: str, if_none: str) -> list[str]:
    """The current one, and then one that has lately been replaced."""
    while not (found := _secrets(connection, tenant=tenant)):
        _first_secret(connection, tenant=tenant, secret=if_none)
    return [each for each in found[0] if each]


@Query
def _rotate() -> Statement:
    old = {"previous": webhook_secrets.c.secret, "previous_until": func.now() + seconds("overlap_seconds")}
    return _new_secret().on_conflict_do_update(
        index_elements=["tenant"],
        set_={"secret": arg("secret"), **old},
        where=webhook_secrets.c.secret != arg("secret"),  # or this is a repeat, its answer being lost
    )


def rotate(connection: Connection, tenant: str, secret: str, overlap_seconds: float) -> None:
    _rotate(connection, tenant=tenant, secret=secret, overlap_seconds=overlap_seconds)
