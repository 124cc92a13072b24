"""Spend and savings over time, in the viewer's own days."""

from decimal import Decimal
from functools import cache
from typing import Annotated
from zoneinfo import available_timezones

from fastapi import APIRouter, Query, Request, Response

from uptier_schemas.costs import Day, Spending
from uptier_workers.web.callers import Member
from uptier_workers.web.pages.charts import Chart, Column, chart
from uptier_workers.web.pages.fields import Filter
from uptier_workers.web.pages.formats import counted, money, percent, shade
from uptier_workers.web.pages.rendering import render

router = APIRouter()

_zones = cache(available_timezones)


@router.get("/costs")
def show(
    request: Request, caller: Member, user: Filter = None, days: Annotated[int, Query(ge=1, le=366)] = 30
) -> Response:
    zone = request.cookies.get("zone", "")  # the script sets it
    spending = caller.client.spending(
        user=caller.user(user), days=days, time_zone=zone if zone in _zones() else "UTC"
    )
    charts = _charts(spending, [tier.name for tier in caller.client.config.tiers])
    return render(request, caller, "costs.html", spending=spending, charts=charts, user=user, days=days)


def _charts(spending: Spending, tiers: list[str]) -> dict[str, Chart]:
    days = spending.days
    return {
        "spend": chart([_spend(day, tiers) for day in days], _dollars, Decimal("0.0001")),
        "elevations": chart([_elevations(day) for day in days], "{:.0%}".format, Decimal("0.01")),
        "failures": chart([_failures(day) for day in days], "{:,.0f}".format, Decimal(1)),
    }


def _dollars(amount: Decimal) -> str:
    return f"${amount.normalize():,f}" if amount % 1 == 0 or amount % Decimal("0.01") else f"${amount:,.2f}"


def _spend(day: Day, tiers: list[str]) -> Column:
    names = [name for name in dict.fromkeys([*tiers, *day.by_tier]) if name in day.by_tier]
    saving_usd = day.baseline_usd - day.cost_usd
    lines = [f"{money(day.cost_usd)} spent, {money(saving_usd)} saved"]
    lines += [f"{name} {money(day.by_tier[name])}" for name in names]
    parts = [(shade(name, tiers), day.by_tier[name]) for name in names]
    return Column(day.day, "\n".join(lines), [*parts, ("saved", max(saving_usd, Decimal(0)))])


def _elevations(day: Day) -> Column:
    title = f"{percent(day.elevated_runs, day.runs)} of {counted(day.runs, 'run')}"
    return Column(day.day, title, [("top", Decimal(day.elevated_runs) / max(day.runs, 1))])


def _failures(day: Day) -> Column:
    title = f"{day.failed_open:,} of {counted(day.decisions, 'decision')}"
    return Column(day.day, title, [("middle", Decimal(day.failed_open))])
