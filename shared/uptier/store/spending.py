"""What was spent."""

from datetime import datetime
from decimal import Decimal

from sqlalchemy import func, or_, select

from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import Moment, calls
from uptier_schemas.costs import CostLine, Costs
from uptier_schemas.messages import Usage
from uptier_schemas.snapshot import Bill


@Query
def _costs() -> Statement:
    return (
        select(
            calls.c.tier,
            calls.c.model,
            func.count().label("calls"),
            *(func.sum(calls.c[name]).label(name) for name in (*Usage.model_fields, "cost_usd")),
            func.coalesce(func.sum(calls.c.cost_usd).filter(calls.c.estimated), 0).label("estimated_usd"),
            *(func.coalesce(func.sum(calls.c[name]), 0).label(name) for name in Bill._fields),
            func.sum(func.coalesce(calls.c.baseline_usd, calls.c.cost_usd)).label("baseline_usd"),
        )
        .where(
            calls.c.tenant == arg("tenant"),
            calls.c.started_at >= func.coalesce(arg("since", Moment), "-infinity"),
        )
        .where(or_(arg("user").is_(None), calls.c.user_id == arg("user")))
        .group_by(calls.c.tier, calls.c.model)
        .order_by(calls.c.tier, calls.c.model)
    )


def costs(connection: Connection, tenant: str, user: str | None, since: datetime | None) -> Costs:
    lines = [CostLine(**row._asdict()) for row in _costs(connection, tenant=tenant, user=user, since=since)]
    cost_usd = sum((line.cost_usd for line in lines), Decimal(0))
    baseline_usd = sum((line.baseline_usd for line in lines), Decimal(0))
    return Costs(
        cost_usd=cost_usd, baseline_usd=baseline_usd, saving_usd=baseline_usd - cost_usd, by_model=lines
    )
