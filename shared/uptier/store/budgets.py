"""Budgets that many runs share: a review's, and a tenant's for a day.

A budget's row holds an upper bound on what has been spent, which each reservation raises under the row's
lock. Settling a call leaves it alone: only when it would pass the limit is it counted again from the ledger.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Numeric, Select, Update, func, literal_column, select, update
from sqlalchemy.dialects.postgresql import insert

from uptier.store import ledger, waking
from uptier.store.ledger import Reservation
from uptier.store.query import Connection, Query, Statement, arg, seconds
from uptier.store.tables import budgets, calls, runs, steps
from uptier_schemas.config import DailyBudget

_RECOUNT_SECONDS = 0.5
_UNCOUNTED: ColumnElement[Decimal] = literal_column("'Infinity'::numeric")


class Shortage(NamedTuple):
    scope: Literal["run", "review", "day"]
    budget_usd: Decimal
    spent_usd: Decimal
    """For good: without what is reserved for calls under way."""


class _Share(NamedTuple):
    scope: Literal["review", "day"]
    name: str
    """The review or the tenant."""
    daily: DailyBudget | None = None


@dataclass(slots=True)
class _Account:
    id: str
    limit_usd: Decimal
    held_usd: Decimal
    spent_usd: Decimal
    exhausted_usd: Decimal | None
    is_stale: bool
    asked_usd: Decimal = Decimal(0)


@Query
def _set_limit() -> Statement:
    given = arg("limit_usd", Numeric)
    new = insert(budgets).values(id=arg("id"), limit_usd=func.coalesce(given, arg("default_usd", Numeric)))
    return new.on_conflict_do_update(
        index_elements=budgets.primary_key, set_={"limit_usd": func.coalesce(given, budgets.c.limit_usd)}
    ).returning(budgets.c.limit_usd)


def set_limit(connection: Connection, name: str, limit_usd: Decimal | None, default_usd: Decimal) -> Decimal:
    """With no `limit_usd`, a budget keeps the limit that it has. Returns the limit."""
    return Decimal(_set_limit(connection, id=name, limit_usd=limit_usd, default_usd=default_usd)[0].limit_usd)


def _account() -> list[Any]:
    is_stale = budgets.c.counted_at < func.clock_timestamp() - seconds("recount_seconds")
    limit_usd = func.coalesce(budgets.c.limit_usd, arg("daily_usd", Numeric))
    return [budgets.c.id, limit_usd, *budgets.c["held_usd", "spent_usd", "exhausted_usd"], is_stale]


def _midnight() -> ColumnElement[Any]:
    return func.date_trunc("day", func.now(), arg("time_zone"))


@Query
def _hold_review() -> Statement:
    return select(*_account()).where(budgets.c.id == arg("name")).with_for_update()


@Query
def _hold_day() -> Statement:
    day = func.concat("day/", func.date_part("epoch", _midnight()), "/", arg("name"))
    new = insert(budgets).values(id=day, held_usd=_UNCOUNTED)
    limit_usd = func.coalesce(arg("today_usd", Numeric), budgets.c.limit_usd)
    held = new.on_conflict_do_update(index_elements=budgets.primary_key, set_={"limit_usd": limit_usd})
    return held.returning(*_account())


def _hold(connection: Connection, share: _Share, today_usd: Decimal | None = None) -> _Account:
    daily_usd, time_zone = share.daily or (None, None)
    [row] = (_hold_day if share.daily else _hold_review)(
        connection,
        name=share.name,
        daily_usd=daily_usd,
        time_zone=time_zone,
        today_usd=today_usd,
        recount_seconds=_RECOUNT_SECONDS,
    )
    return _Account(*row)


def _recounting(its_calls: Select[Any]) -> Update:
    spent = its_calls.where(~ledger.is_under_way())
    return (
        update(budgets)
        .where(budgets.c.id == arg("id"))
        .values(held_usd=its_calls.scalar_subquery(), spent_usd=spent.scalar_subquery())
        .values(counted_at=func.clock_timestamp())
        .returning(budgets.c.held_usd, budgets.c.spent_usd)
    )


def _total() -> Select[Any]:
    return select(func.coalesce(func.sum(calls.c.cost_usd), 0))


@Query
def _recount_review() -> Update:
    return _recounting(_total().join_from(runs, calls).where(runs.c.review_id == arg("name")))


@Query
def _recount_day() -> Update:
    return _recounting(_total().where(calls.c.tenant == arg("name"), calls.c.started_at >= _midnight()))


def _recount(connection: Connection, share: _Share, account: _Account) -> None:
    [(account.held_usd, account.spent_usd)] = (_recount_day if share.daily else _recount_review)(
        connection, id=account.id, name=share.name, time_zone=share.daily and share.daily.time_zone
    )
    account.is_stale = False


@Query
def _write_back() -> Update:
    values = {name: arg(name, Numeric) for name in ("held_usd", "exhausted_usd")}
    return update(budgets).where(budgets.c.id == arg("id")).values(values)


def reserve(connection: Connection, reservations: Sequence[Reservation]) -> list[bool | Shortage]:
    """As `ledger.reserve`, but first within the budgets that the runs share."""
    shares = sorted({share for each in reservations for share in _shares_of(each)})
    if not shares:
        return list(ledger.reserve(connection, reservations))
    with connection.transaction():  # budgets are locked before runs, and in order
        accounts = {share: _hold(connection, share) for share in shares}
        shortages = [_ask(connection, accounts, each) for each in reservations]
        for each in accounts.values():
            held_usd = each.held_usd + each.asked_usd
            _write_back(connection, id=each.id, held_usd=held_usd, exhausted_usd=each.exhausted_usd)
        affordable = [each for each, shortage in zip(reservations, shortages, strict=True) if not shortage]
        granted = iter(ledger.reserve(connection, affordable))
    return [shortage or next(granted) for shortage in shortages]


def _shares_of(reservation: Reservation) -> list[_Share]:
    claim, daily = reservation.claim, reservation.daily_budget
    shares = [_Share("review", claim.review_id)] if claim.review_id else []
    shares += [_Share("day", claim.tenant, daily)] if daily else []
    return shares if reservation.reserved_usd else []


def _ask(
    connection: Connection, accounts: dict[_Share, _Account], reservation: Reservation
) -> Shortage | None:
    usd, own = reservation.reserved_usd, {share: accounts[share] for share in _shares_of(reservation)}
    for share, account in own.items():
        room_usd = account.limit_usd - account.asked_usd - usd
        if account.is_stale and account.spent_usd <= room_usd < account.held_usd:
            _recount(connection, share, account)
        if account.held_usd > room_usd:
            if account.spent_usd + usd > account.limit_usd:
                account.exhausted_usd = account.limit_usd
            return Shortage(share.scope, account.limit_usd, account.spent_usd)
    for account in own.values():
        account.asked_usd += usd
    return None


def today(
    connection: Connection, tenant: str, daily: DailyBudget, limit_usd: Decimal | None
) -> tuple[Decimal, Decimal]:
    """The day's limit, and what is spent and reserved. A `limit_usd` holds until midnight."""
    with connection.transaction():
        account = _hold(connection, share := _Share("day", tenant, daily), limit_usd)
        _recount(connection, share, account)
    return account.limit_usd, account.held_usd


@Query
def _tenants_out_of_money() -> Statement:
    return select(steps.c.tenant).where(steps.c.wait_reason == "daily_budget").distinct()


_WAKE = waking.Waker(lambda: (steps.c.wait_reason == "daily_budget") & (steps.c.tenant == arg("tenant")))


def reopen_days(connection: Connection, daily_budget: Callable[[str], DailyBudget | None]) -> None:
    """Wake the runs that wait for a day's budget, if that day is over or its limit has been raised."""
    for (tenant,) in _tenants_out_of_money(connection):
        daily = daily_budget(tenant)
        account = daily and _hold(connection, _Share("day", tenant, daily))
        if not account or account.exhausted_usd is None or account.limit_usd > account.exhausted_usd:
            _WAKE(connection, tenant=tenant)
