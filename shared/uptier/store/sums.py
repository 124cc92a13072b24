"""Keep sums of the ledger, the runs and the router's decisions, so that no report reads them all.

A row is marked by the statement that adds it to the sums. So in any snapshot the sums and the unmarked rows
together hold everything once, whatever the order of commits, and however long ago the last fold was. Only
what can no longer change is folded: a call that is not settled stays outside, at what it has reserved.
"""

from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy import (
    CTE,
    BigInteger,
    Boolean,
    ColumnElement,
    FromClause,
    Integer,
    Select,
    Table,
    Text,
    and_,
    case,
    cast,
    column,
    delete,
    func,
    literal,
    select,
    true,
    union_all,
    update,
    values,
)
from sqlalchemy.dialects.postgresql import JSON, JSONB, JSONPATH, Insert, insert

from uptier.store.claims import STEP_KEY, is_step
from uptier.store.query import Connection, Query, Statement, as_records, records, seconds
from uptier.store.tables import Id, calls, runs, sessions, snapshots, steps
from uptier.store.tables.sums import call_sums, run_sums
from uptier_schemas.messages import Usage
from uptier_schemas.orders import ERRANDS
from uptier_schemas.snapshot import Bill

SPANS_SECONDS = (900, 3 * 3600, 86_400, 32 * 86_400)
"""Each is a multiple of the last. Every time zone's midnight falls on a quarter of an hour."""

_BATCH = 500
_ADVISORY_LOCK = 0x7570_7469_0012

Lines = Select[*tuple[Any, ...]]
"""Rows with a `tenant`, a `user_id`, a time `at`, and the other columns of a table of sums."""


def figures(table: Table) -> list[str]:
    return [each.name for each in table.c if not each.primary_key]


def call_lines(call: FromClause) -> Lines:
    return select(
        *call.c["tenant", "user_id"],
        call.c.started_at.label("at"),
        *(call.c[name].collate("C").label(name) for name in ("tier", "model")),
        literal(1).label("calls"),
        *call.c[*Usage.model_fields, "cost_usd"],
        case((call.c.estimated, call.c.cost_usd), else_=0).label("estimated_usd"),
        *(func.coalesce(call.c[name], 0).label(name) for name in Bill._fields),
        func.coalesce(call.c.baseline_usd, call.c.cost_usd).label("baseline_usd"),
    )


def _counting(run: FromClause, **counts: ColumnElement[Any]) -> Lines:
    return select(
        *run.c["tenant", "user_id"],
        run.c.created_at.label("at"),
        *(counts.get(name, literal(0)).label(name) for name in figures(run_sums)),
    ).where(run.c.purpose.not_in(ERRANDS), run.c.tenant != "")


def run_lines(run: FromClause) -> Lines:
    return _counting(run, runs=literal(1))


def _parsed(text: ColumnElement[str], kind: Any) -> ColumnElement[Any]:
    return cast(func.replace(text, r"\u0000", r"\ufffd"), kind)  # Postgres would refuse the whole text


def _tier_names(snapshot_id: ColumnElement[str]) -> ColumnElement[Any]:
    names = func.jsonb_path_query(
        _parsed(snapshots.c.body, JSONB), cast(literal("$.tiers[*].name"), JSONPATH)
    )
    listed = select(names.op("->>")(0)).where(snapshots.c.id == snapshot_id).correlate_except(snapshots)
    return func.array(listed.scalar_subquery())


def new_decisions(*conditions: ColumnElement[bool], limit: int | None = None) -> CTE:
    """Those that are not in the sums, each with whether it `elevated`, by its own session's ladder."""
    of_run = select(sessions.c.snapshot_id).join_from(runs, sessions).where(runs.c.id == steps.c.run_id)
    found = (
        select(*STEP_KEY, steps.c.decision, of_run.scalar_subquery().label("snapshot_id"))
        .where(steps.c.decision.is_not(None), steps.c.elevated.is_(None), *conditions)
        .limit(limit)
        .cte("found")
    )
    used = select(found.c.snapshot_id.label("id")).distinct().subquery()
    ladders = select(used, _tier_names(used.c.id).label("tiers")).cte("ladders").prefix_with("MATERIALIZED")
    tiers = select(ladders.c.tiers).where(ladders.c.id == found.c.snapshot_id).scalar_subquery()
    chosen, previous = (
        func.coalesce(func.array_position(tiers, _field(found, name)), 1)
        for name in ("tier", "previous_tier")
    )
    return select(found, (chosen > previous).label("elevated")).cte("decided").prefix_with("MATERIALIZED")


def _field(step: FromClause, name: str) -> ColumnElement[str]:
    return func.json_extract_path_text(_parsed(step.c.decision, JSON), name, type_=Text)


def decision_lines(step: FromClause, *, are_new: bool = True) -> Lines:
    """They count at the time when their run was submitted."""
    by_run = (
        select(
            step.c.run_id,
            func.count().label("decisions"),
            func.count().filter(step.c.elevated).label("elevations"),
            func.count(_field(step, "failed_open")).label("failed_open"),
        )
        .group_by(step.c.run_id)
        .subquery()
    )
    earlier = steps.alias("earlier")
    is_counted = select(1).where(earlier.c.run_id == by_run.c.run_id, earlier.c.elevated).offset(0).exists()
    is_elevated = and_(by_run.c.elevations > 0, ~is_counted if are_new else true())
    run = select(runs).where(runs.c.id == by_run.c.run_id).correlate(by_run).offset(0).lateral()
    counted = _counting(
        run, **by_run.c["decisions", "elevations", "failed_open"], elevated_runs=cast(is_elevated, Integer)
    )
    return counted.select_from(by_run.join(run, true()))


def _period(moment: ColumnElement[Any], span_seconds: ColumnElement[int]) -> ColumnElement[Any]:
    return func.date_bin(seconds(span_seconds), moment, func.to_timestamp(0))


def _summing(table: Table, lines: FromClause, **changed: ColumnElement[Any]) -> Lines:
    place = {**lines.c, **changed}
    key = [place[each.name].label(each.name) for each in table.primary_key if each.name in place]
    return select(*key, *(func.sum(lines.c[name]).label(name) for name in figures(table))).group_by(*key)


def _adding(table: Table, lines: FromClause) -> Insert:
    """Each line goes into one period of every span, for its user and for its tenant."""
    quarters = _summing(table, lines, at=_period(lines.c.at, literal(SPANS_SECONDS[0]))).subquery()
    kinds = values(
        column("span_seconds", Integer), column("is_total", Boolean), name="kinds", literal_binds=True
    ).data([(span, is_total) for span in SPANS_SECONDS for is_total in (False, True)])
    user_id = case((kinds.c.is_total, ""), else_=quarters.c.user_id)
    sums = _summing(
        table, quarters, **kinds.c, user_id=user_id, at=_period(quarters.c.at, kinds.c.span_seconds)
    )
    new = insert(table).from_select(table.c.keys(), sums.join_from(quarters, kinds, true()))
    added = {name: table.c[name] + new.excluded[name] for name in figures(table)}
    return new.on_conflict_do_update(index_elements=table.primary_key, set_=added)


def _folding(table: Table, marked: CTE, lines: Callable[[FromClause], Lines]) -> Statement:
    added = _adding(table, lines(marked).subquery()).cte("added")
    return select(func.count().label("rows")).select_from(marked).add_cte(added)


def _marking(table: Table, condition: ColumnElement[bool], limit: int | None) -> CTE:
    """It waits for no row, so it can be in no deadlock."""
    free = select(*table.primary_key).where(~table.c.summed, condition).limit(limit)
    found = free.with_for_update(skip_locked=True, key_share=True).cte("found").prefix_with("MATERIALIZED")
    is_found = (each == found.c[each.name] for each in table.primary_key)
    return update(table).where(*is_found).values(summed=True).returning(table).cte("marked")


def _folding_decisions(new: CTE) -> Statement:
    marking = update(steps).where(is_step(new)).values(elevated=new.c.elevated)
    return _folding(run_sums, marking.returning(*new.c).cte("marked"), decision_lines)


_FOLDS = (
    Query(lambda: _folding(call_sums, _marking(calls, calls.c.settled_at.is_not(None), _BATCH), call_lines)),
    # Not a running one, whose steps would have to wait for its row.
    Query(lambda: _folding(run_sums, _marking(runs, runs.c.status != "running", _BATCH), run_lines)),
    Query(lambda: _folding_decisions(new_decisions(limit=_BATCH))),
)


@Query
def _take_turn() -> Statement:
    return select(func.pg_advisory_xact_lock(literal(_ADVISORY_LOCK, BigInteger)))


@Query
def _try_turn() -> Statement:
    return select(func.pg_try_advisory_xact_lock(literal(_ADVISORY_LOCK, BigInteger)).label("is_mine"))


def fold(connection: Connection) -> bool:
    """Add a batch of each kind to the sums. Returns whether more is left, and nobody else is at it."""
    has_more = False
    for query in _FOLDS:
        with connection.transaction():
            if not _try_turn(connection)[0].is_mine:
                return False
            has_more |= query(connection)[0].rows == _BATCH
    return has_more


def _is_listed(run_id: ColumnElement[str]) -> ColumnElement[bool]:
    return run_id.in_(select(records("runs", id=Id).c.id))


_LAST_FOLDS = (
    Query(lambda: _folding(run_sums, _marking(runs, _is_listed(runs.c.id), None), run_lines)),
    Query(lambda: _folding_decisions(new_decisions(_is_listed(steps.c.run_id)))),
)


def _disowning(table: Table, lines: CTE) -> Statement:
    """Yields the keys of the sums that this leaves empty."""
    taken = select(*((-each).label(each.name) if each.name in figures(table) else each for each in lines.c))
    given = select(*(literal("").label(each.name) if each.name == "user_id" else each for each in lines.c))
    moved = _adding(table, union_all(taken, given).subquery()).returning(table).cte("moved")
    key = (moved.c[each.name] for each in table.primary_key)
    return select(*key).where(*(moved.c[name] == 0 for name in figures(table)))


@Query
def _disown_calls() -> Statement:
    return _disowning(call_sums, call_lines(calls).where(_is_listed(calls.c.run_id), calls.c.summed).cte())


@Query
def _disown_runs() -> Statement:
    decided = select(steps).where(_is_listed(steps.c.run_id), steps.c.decision.is_not(None)).subquery()
    lines = union_all(run_lines(runs).where(_is_listed(runs.c.id)), decision_lines(decided, are_new=False))
    return _disowning(run_sums, lines.cte())


def _dropping(table: Table) -> Query:
    def build() -> Statement:
        keys = records("keys", *table.primary_key)
        return delete(table).where(*(each == keys.c[each.name] for each in table.primary_key))

    return Query(build)


_MOVES = ((_disown_calls, _dropping(call_sums)), (_disown_runs, _dropping(run_sums)))


def disown(connection: Connection, run_ids: Iterable[str]) -> None:
    """The sums keep what these runs came to, without their user. The caller holds them, to delete them."""
    listed = as_records([{"id": each} for each in run_ids])
    _take_turn(connection)
    for query in _LAST_FOLDS:
        query(connection, runs=listed)
    for move, drop in _MOVES:
        drop(connection, keys=as_records([row._asdict() for row in move(connection, runs=listed)]))
