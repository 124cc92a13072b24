"""Budgets that many runs share.

A budget's row holds an upper bound on what has been spent, which each reservation raises under the row's
lock. Settling a call leaves it alone: only when it would pass the limit is it counted again from the ledger.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import Numeric, Update, func, select, update
from sqlalchemy.dialects.postgresql import insert

from uptier.store import ledger
from uptier.store.ledger import Reservation
from uptier.store.query import Connection, Query, Statement, arg, seconds
from uptier.store.tables import budgets, calls, runs

_RECOUNT_SECONDS = 0.5


class Shortage(NamedTuple):
    whose: str
    budget_usd: Decimal
    spent_usd: Decimal
    """For good: without what is reserved for calls under way."""


@dataclass(slots=True)
class _Account:
    limit_usd: Decimal
    held_usd: Decimal
    spent_usd: Decimal
    is_stale: bool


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


@Query
def _hold() -> Statement:
    is_stale = budgets.c.counted_at < func.clock_timestamp() - seconds("recount_seconds")
    found = select(*budgets.c["limit_usd", "held_usd", "spent_usd"], is_stale.label("is_stale"))
    return found.where(budgets.c.id == arg("id")).with_for_update()


@Query
def _recount() -> Update:
    def total(*conditions: Any) -> Any:
        of_review = select(func.coalesce(func.sum(calls.c.cost_usd), 0)).join_from(runs, calls)
        return of_review.where(runs.c.review_id == arg("id"), *conditions).scalar_subquery()

    return (
        update(budgets)
        .where(budgets.c.id == arg("id"))
        .values(held_usd=total(), spent_usd=total(~ledger.is_under_way()), counted_at=func.clock_timestamp())
        .returning(budgets.c.held_usd, budgets.c.spent_usd)
    )


@Query
def _raise_bound() -> Update:
    return update(budgets).where(budgets.c.id == arg("id")).values(held_usd=arg("held_usd", Numeric))


def reserve(connection: Connection, reservations: Sequence[Reservation]) -> list[bool | Shortage]:
    """As `ledger.reserve`, but first within the budgets that the runs share."""
    names = sorted({name for each in reservations if (name := _budget_of(each))})
    if not names:
        return list(ledger.reserve(connection, reservations))
    with connection.transaction():  # budgets are locked before runs, and in order
        accounts = {
            name: _Account(*_hold(connection, id=name, recount_seconds=_RECOUNT_SECONDS)[0]) for name in names
        }
        asked = dict.fromkeys(names, Decimal(0))
        shortages = {}
        for each in reservations:
            if name := _budget_of(each):
                if _has_room(connection, name, accounts[name], asked[name] + each.reserved_usd):
                    asked[name] += each.reserved_usd
                else:
                    account = accounts[name]
                    shortages[each.call_id] = Shortage(f"review {name}", account.limit_usd, account.spent_usd)
        for name, account in accounts.items():
            _raise_bound(connection, id=name, held_usd=account.held_usd + asked[name])
        granted = iter(
            ledger.reserve(connection, [each for each in reservations if each.call_id not in shortages])
        )
    return [shortages.get(each.call_id) or next(granted) for each in reservations]


def _budget_of(reservation: Reservation) -> str | None:
    return reservation.claim.review_id if reservation.reserved_usd else None


def _has_room(connection: Connection, name: str, account: _Account, usd: Decimal) -> bool:
    may_have_room = account.spent_usd + usd <= account.limit_usd
    if account.held_usd + usd > account.limit_usd and may_have_room and account.is_stale:
        [(account.held_usd, account.spent_usd)] = _recount(connection, id=name)
        account.is_stale = False
    return account.held_usd + usd <= account.limit_usd
