"""The ledger's sums, and the day's budget."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime

from uptier_schemas.api import NewBudget
from uptier_schemas.costs import Costs, DayBudget
from uptier_workers.web.api.paging import User
from uptier_workers.web.callers import Member, Service

router = APIRouter(tags=["Costs"])


@router.get("/costs")
def costs(
    caller: Member,
    user: User = None,
    since: Annotated[AwareDatetime | None, Query(description="With its offset from UTC.")] = None,
) -> Costs:
    """By tier, model and cache class, with the saving against the top tier."""
    return caller.client.costs(user=caller.user(user), since=since)


@router.get("/budget")
def show_budget(caller: Service) -> DayBudget:
    """The tenant's budget for today."""
    return caller.client.budget()


@router.put("/budget")
def set_budget(caller: Service, asked: NewBudget) -> DayBudget:
    """Change it until midnight."""
    return caller.client.budget(asked.today_usd)
