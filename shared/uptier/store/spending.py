"""What was spent, up to the moment: the sums, and the few rows that are not in them yet."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import ValidationError
from sqlalchemy import ColumnElement, FromClause, Integer, Table, func, select, true, union_all
from sqlalchemy.dialects.postgresql import ARRAY

from uptier.config import explain
from uptier.errors import RefusedError
from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.sums import (
    SPANS_SECONDS,
    Lines,
    call_lines,
    decision_lines,
    figures,
    new_decisions,
    run_lines,
)
from uptier.store.tables import Moment, calls, runs, steps
from uptier.store.tables.sums import call_sums, run_sums
from uptier_schemas.costs import Calendar, CostLine, Costs, Day, RunCounts, Spending, Totals

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPANS = [timedelta(seconds=each) for each in SPANS_SECONDS]
_END_OF_TIME = _EPOCH + 80_000 * _SPANS[-1]


def _floor(moment: datetime, span: timedelta) -> datetime:
    return moment - (moment - _EPOCH) % span


def _ceiling(moment: datetime, span: timedelta) -> datetime:
    return moment + (_EPOCH - moment) % span


def _pieces(start: datetime, end: datetime, level: int = len(_SPANS) - 1) -> Iterator[dict[str, Any]]:
    """The fewest periods that fill the time between two quarters of an hour, in stretches."""
    if start >= end:
        return
    first, last = _ceiling(start, _SPANS[level]), _floor(end, _SPANS[level])
    if first >= last:
        yield from _pieces(start, end, level - 1)
        return
    yield from _pieces(start, first, level - 1)
    yield {"span_seconds": SPANS_SECONDS[level], "since": first, "until": last}
    yield from _pieces(last, end, level - 1)


def _summed(table: Table) -> Lines:
    return select(*(each for each in table.c if each.name not in ("span_seconds", "is_total")))


def _unsummed(table: Table, *, of_tenant: bool) -> list[Lines]:
    def is_wanted(source: Table) -> ColumnElement[bool]:
        return source.c.tenant == arg("tenant") if of_tenant else true()

    def new(source: Table) -> FromClause:
        # Fenced off from the conditions outside, which might tempt the planner to an index of all rows.
        return select(source).where(~source.c.summed, is_wanted(source)).offset(0).subquery()

    if table is call_sums:
        return [call_lines(new(calls))]
    return [run_lines(new(runs)), decision_lines(new_decisions(is_wanted(steps)))]


def _sums(table: Table, lines: FromClause, *by: ColumnElement[Any]) -> Statement:
    key = [*by, *(lines.c[name] for name in ("tier", "model") if name in table.c)]
    sums = (func.sum(lines.c[name]).cast(table.c[name].type).label(name) for name in figures(table))
    return select(*key, *sums).group_by(*key).order_by(*key)


def _in_pieces(table: Table, of_user: bool) -> Lines:
    piece = records("pieces", span_seconds=Integer, since=Moment, until=Moment)
    is_own = ~table.c.is_total if of_user else table.c.is_total
    periods = (
        _summed(table)
        .where(is_own, table.c.tenant == arg("tenant"), table.c.user_id == (arg("user") if of_user else ""))
        .where(table.c.span_seconds == piece.c.span_seconds)
        .where(table.c.at >= piece.c.since, table.c.at < piece.c.until)
    )
    in_piece = periods.correlate(piece).offset(0).lateral()
    return select(in_piece).select_from(piece.join(in_piece, true()))


def _before_the_first_period() -> Lines:
    """Their sums also hold earlier calls, so they are read from the ledger."""
    is_between = (calls.c.started_at >= arg("since", Moment)) & (calls.c.started_at < arg("first", Moment))
    return call_lines(calls).where(calls.c.tenant == arg("tenant"), calls.c.summed, is_between)


@cache
def _by_stretch(table: Table, of_user: bool) -> Query:
    def build() -> Statement:
        edge = [_before_the_first_period()] if table is call_sums else []
        lines = union_all(_in_pieces(table, of_user), *edge, *_unsummed(table, of_tenant=True)).subquery()
        stretch = func.width_bucket(lines.c.at, select(arg("bounds", ARRAY(Moment))).scalar_subquery()) - 1
        wanted = (
            select(lines, stretch.label("stretch"))
            .where(lines.c.at >= arg("since", Moment), lines.c.at < arg("until", Moment))
            .where(lines.c.user_id == arg("user") if of_user else true())
            .subquery()
        )
        return _sums(table, wanted, wanted.c.stretch)

    return Query(build)


def _between(
    connection: Connection, table: Table, tenant: str, user: str | None, bounds: Sequence[datetime]
) -> dict[int, list[dict[str, Any]]]:
    """The sums for each stretch from one bound to the next. Only the first may fall within a period."""
    first = _ceiling(bounds[0], _SPANS[0])
    rows = _by_stretch(table, user is not None)(
        connection,
        tenant=tenant,
        user=user,
        pieces=as_records([each for ends in pairwise([first, *bounds[1:]]) for each in _pieces(*ends)]),
        bounds="{" + ",".join(each.isoformat() for each in bounds) + "}",
        since=bounds[0],
        first=first,
        until=bounds[-1],
    )
    return _grouped(rows)


def _grouped(rows: list[Any]) -> dict[Any, list[dict[str, Any]]]:
    """By their first column."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[0]].append(dict(zip(row._fields[1:], row[1:], strict=True)))
    return groups


def _total(lines: list[dict[str, Any]], name: str) -> Decimal:
    return sum((line[name] for line in lines), Decimal(0))


def _by(lines: list[dict[str, Any]], *names: str) -> list[tuple[tuple[str, ...], list[dict[str, Any]]]]:
    groups = defaultdict(list)
    for line in lines:
        groups[tuple(line[name] for name in names)].append(line)
    return sorted(groups.items())


def _costs(lines: list[dict[str, Any]]) -> Costs:
    cost_usd, baseline_usd = _total(lines, "cost_usd"), _total(lines, "baseline_usd")
    by_model = [
        CostLine(
            tier=tier, model=model, **{name: sum(each[name] for each in own) for name in figures(call_sums)}
        )
        for (tier, model), own in _by(lines, "tier", "model")
    ]
    return Costs(
        cost_usd=cost_usd, baseline_usd=baseline_usd, saving_usd=baseline_usd - cost_usd, by_model=by_model
    )


def _counts(lines: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: sum(each[name] for each in lines) for name in RunCounts.model_fields}


def costs(connection: Connection, tenant: str, user: str | None, since: datetime | None) -> Costs:
    start = min(max(since or _EPOCH, _EPOCH), _END_OF_TIME).astimezone(UTC)
    return _costs(_between(connection, call_sums, tenant, user, [start, _END_OF_TIME])[0])


def calendar(days: int, time_zone: str) -> Calendar:
    try:
        return Calendar(days=days, time_zone=time_zone)
    except ValidationError as error:
        raise RefusedError(explain(error, Calendar, "argument")) from None


@Query
def _now() -> Statement:
    return select(func.now())


def _midnight(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def spending(connection: Connection, tenant: str, user: str | None, asked: Calendar) -> Spending:
    zone = ZoneInfo(asked.time_zone)
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        today = _now(connection)[0][0].astimezone(zone).date()
        dates = [today + timedelta(days=offset) for offset in range(1 - asked.days, 2)]
        midnights = [_midnight(each, zone) for each in dates]
        spent, counted = (
            _between(connection, table, tenant, user, midnights) for table in (call_sums, run_sums)
        )
    return Spending(
        time_zone=asked.time_zone,
        days=[
            Day(
                day=day,
                cost_usd=_total(spent[index], "cost_usd"),
                baseline_usd=_total(spent[index], "baseline_usd"),
                by_tier={tier: _total(own, "cost_usd") for (tier,), own in _by(spent[index], "tier")},
                **_counts(counted[index]),
            )
            for index, day in enumerate(dates[:-1])
        ],
        costs=_costs([line for lines in spent.values() for line in lines]),
        **_counts([line for lines in counted.values() for line in lines]),
    )


@cache
def _by_tenant(table: Table) -> Query:
    def build() -> Statement:
        longest = _summed(table).where(table.c.span_seconds == SPANS_SECONDS[-1], table.c.is_total)
        lines = union_all(longest, *_unsummed(table, of_tenant=False)).subquery()
        return _sums(table, lines, lines.c.tenant)

    return Query(build)


def totals(connection: Connection) -> list[Totals]:
    """Each tenant's, for all time. Deleting runs takes nothing away from them."""
    spent, counted = (_grouped(_by_tenant(table)(connection)) for table in (call_sums, run_sums))
    return [
        Totals(tenant=tenant, costs=_costs(spent[tenant]), **_counts(counted[tenant]))
        for tenant in sorted({*spent, *counted})
    ]
