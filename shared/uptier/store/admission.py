"""Let a bounded number of runs reach the broker: by priority, and then by tenants' turns.

Active and queued runs stand in one ranking: by priority, and within it each tenant's first, then each one's
second, and so on. A free place goes to the best queued run. As a run may keep its place for hours, there are
spare places too, and a run takes one if fewer runs rank ahead of it than there are spare places left. So a
flood takes only half of them at once, and leaves the rest for whatever outranks it in turn.
"""

from typing import Any

from sqlalchemy import (
    CTE,
    BigInteger,
    ColumnElement,
    Exists,
    Integer,
    ScalarSelect,
    Select,
    Table,
    Update,
    exists,
    func,
    literal,
    select,
    true,
    union_all,
    update,
)

from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import facts, owners, runs, sessions, steps, tenants, threads
from uptier.store.threads import READY_COLUMNS, Append, FollowUp, append_to_each, ready
from uptier_schemas.decisions import Ready
from uptier_schemas.messages import UserMessage
from uptier_schemas.orders import ERRANDS

_ADVISORY_LOCK = 0x7570_7469_0002
_PLACES_PER_SPARE = 4
_LONGEST_PAUSE = "3s"  # every worker's finishing steps would queue behind one that froze in its turn


def _is_admissible(run: Any) -> Any:
    return (run.c.status == "queued") & ~run.c.blocked


def _active() -> ScalarSelect[int]:
    active = runs.alias("active")
    return select(func.count()).where(active.c.status == "running").scalar_subquery()


def _with_spare_places() -> ColumnElement[int]:
    return arg("limit", Integer) + arg("limit", Integer) // _PLACES_PER_SPARE


def _has_any(table: Table) -> Exists:
    """Whether a run's user, or its tenant's knowledge base, has a row there."""
    return (
        exists()
        .where(table.c.tenant == runs.c.tenant, table.c.user_id.in_([runs.c.user_id, ""]))
        .correlate(runs)
    )


@Query
def _is_worthwhile() -> Statement:
    return select(literal(1)).where(exists().where(_is_admissible(runs)), _active() < _with_spare_places())


@Query
def _take_turn() -> Statement:
    return select(
        func.set_config("idle_in_transaction_session_timeout", _LONGEST_PAUSE, True),
        func.pg_advisory_xact_lock(literal(_ADVISORY_LOCK, BigInteger)),
    )


def _contenders(per_tenant: ColumnElement[int]) -> CTE:
    """The active runs, and the first of each tenant's backlog, with their turns."""

    def described(run: Any, is_queued: bool) -> Select[*tuple[Any, ...]]:
        return select(*run.c["id", "priority", "number", "started_at"], literal(is_queued).label("is_queued"))

    active, queued = runs.alias("active"), runs.alias("queued")
    own = union_all(
        described(active, False)
        .where(active.c.tenant == tenants.c.name, active.c.status == "running")
        .correlate(tenants),
        described(queued, True)
        .where(queued.c.tenant == tenants.c.name, _is_admissible(queued))
        .order_by(queued.c.priority.desc(), queued.c.number)
        .limit(per_tenant)
        .correlate(tenants),
    ).lateral("own")
    turn = func.row_number().over(
        partition_by=(tenants.c.name, own.c.priority), order_by=(own.c.is_queued, own.c.number)
    )
    return (
        select(own, turn.label("turn"), tenants.c.last_admitted_at)
        .join_from(tenants, own, true())
        .cte("contenders")
    )


def _chosen() -> CTE:
    counted = select(_active().label("runs")).cte("counted")
    active = select(counted.c.runs).scalar_subquery()
    # One more than there are free places, for a spare one.
    each = _contenders(func.greatest(arg("limit", Integer) - active, 0) + 1)
    ranking = (each.c.priority.desc(), *each.c["turn", "is_queued", "last_admitted_at", "number"])
    ranked = select(
        *each.c["id", "started_at", "is_queued"],
        func.count().over(order_by=ranking).label("rank"),
        (active + func.count().filter(each.c.is_queued).over(order_by=ranking)).label("place"),
    ).cte("ranked")
    is_spare = ranked.c.place > arg("limit", Integer)
    ahead, spare_left = ranked.c.rank - 1, _with_spare_places() - ranked.c.place + 1
    return (
        select(*ranked.c["id", "started_at"], is_spare.label("is_spare"))
        .where(ranked.c.is_queued, ~is_spare | (ahead < spare_left))
        .cte("chosen")
    )


@Query
def _admit() -> Statement:
    chosen = _chosen()
    admitted = (
        update(runs)
        .where(runs.c.id == chosen.c.id, runs.c.status == "queued")
        .values(status="running", started_at=func.coalesce(runs.c.started_at, func.now()))
        .returning(
            *runs.c["id", "number", "priority", "tenant", "session_id", "task", "attachments", "first_step"],
            runs.c.purpose,
            _has_any(facts).label("has_facts"),
            _has_any(owners).label("had_facts"),
            chosen.c.started_at.is_(None).label("is_new"),
            chosen.c.is_spare,
        )
        .cte("admitted")
    )
    served = update(tenants).where(tenants.c.name.in_(select(admitted.c.tenant)))
    return (
        select(admitted, sessions.c.thread_id, threads.c.length)
        .join_from(admitted, sessions, sessions.c.id == admitted.c.session_id)
        .join(threads, threads.c.id == sessions.c.thread_id)
        .order_by(admitted.c.priority.desc(), admitted.c.number)
        .add_cte(served.values(last_admitted_at=func.clock_timestamp()).cte("served"))
    )


@Query
def _resend() -> Update:
    return (
        update(steps)
        .where(steps.c.run_id == arg("run_id"), steps.c.state == "queued", steps.c.due_at <= func.now())
        .values(sent_at=func.now())
        .returning(*READY_COLUMNS)
    )


def resend(connection: Connection, run_id: str) -> list[Ready]:
    """The due steps of a run that goes on after a pause."""
    return ready(_resend(connection, run_id=run_id))


def admit(connection: Connection, limit: int) -> list[Ready]:
    """Fill the free places. Called after anything that queues a run or frees a place, and by the sweeper."""
    if not _is_worthwhile(connection, limit=limit):
        return []
    with connection.transaction():
        _take_turn(connection)
        admitted = latest = _admit(connection, limit=limit)
        while any(run.is_spare for run in latest):  # the statement gives a tenant one of those at a time
            latest = _admit(connection, limit=limit)
            admitted = admitted + latest
        resumed, openings = [], {}
        for run in admitted:
            if run.is_new:
                # An errand's thread has held all that it asks since it was submitted.
                request = None if run.purpose in ERRANDS else UserMessage(text=run.task + run.attachments)
                recalls = run.has_facts or (run.had_facts and run.length)  # a note may need withdrawing
                is_conversation = request and run.purpose != "review"
                first = FollowUp("recall" if is_conversation and recalls else run.first_step)
                openings[run.id] = Append(run.thread_id, run.length, request, [first])
            else:
                resumed += resend(connection, run.id)
        return resumed + append_to_each(connection, openings)
