"""The ledger's sums, and the day's budget."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime

from uptier_schemas.api import NewBudget
from uptier_schemas.base import TimeZone
from uptier_schemas.costs import MAX_DAYS, Costs, DayBudget, Spending
from uptier_workers.web.api.paging import User
from uptier_workers.web.callers import Member, Service

router = APIRouter(tags=["Costs"])


@router.get("/costs")
def costs(
    caller: Member,
    user: User = None,
    since: Annotated[AwareDatetime | None, Query(description="With its offset from UTC.")] = None,
) -> Costs:
    """The spend by tier, model and cache class, with the saving against the top tier."""
    return caller.client.costs(user=caller.user(user), since=since)


@router.get("/spending")
def spending(
    caller: Member,
    user: User = None,
    days: Annotated[int, Query(ge=1, le=MAX_DAYS, description="Up to and including today.")] = 30,
    time_zone: Annotated[TimeZone, Query(description="An IANA name, such as Asia/Seoul.")] = "UTC",
) -> Spending:
    """Each day's cost, runs and elevations, and the costs of the whole period."""
    return caller.client.spending(user=caller.user(user), days=days, time_zone=time_zone)


@router.get("/budget")
def show_budget(caller: Service) -> DayBudget:
    """The tenant's budget for today."""
    return caller.client.budget()


@router.put("/budget")
def set_budget(caller: Service, asked: NewBudget) -> DayBudget:
    """Change it until midnight."""
    return caller.client.budget(asked.today_usd)
