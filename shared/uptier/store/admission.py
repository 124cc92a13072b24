"""Let a bounded number of runs reach the broker: by priority, and then by tenants' turns."""

from typing import Any

from sqlalchemy import BigInteger, Exists, Integer, Table, Update, exists, func, literal, select, true, update

from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import facts, owners, runs, sessions, steps, tenants, threads
from uptier.store.threads import READY_COLUMNS, Append, FollowUp, append_to_each, ready
from uptier_schemas.decisions import Ready
from uptier_schemas.messages import UserMessage
from uptier_schemas.orders import ERRANDS

_ADVISORY_LOCK = 0x7570_7469_0002


def _is_admissible(run: Any) -> Any:
    return (run.c.status == "queued") & ~run.c.blocked


def _free_places() -> Any:
    active = runs.alias("active")
    count = select(func.count()).where(active.c.status == "running").scalar_subquery()
    return func.greatest(arg("limit", Integer) - count, 0)


def _has_any(table: Table) -> Exists:
    """Whether a run's user, or its tenant's knowledge base, has a row there."""
    return (
        exists()
        .where(table.c.tenant == runs.c.tenant, table.c.user_id.in_([runs.c.user_id, ""]))
        .correlate(runs)
    )


@Query
def _is_worthwhile() -> Statement:
    return select(literal(1)).where(exists().where(_is_admissible(runs)), _free_places() > 0)


@Query
def _take_turn() -> Statement:
    return select(func.pg_advisory_xact_lock(literal(_ADVISORY_LOCK, BigInteger)))


@Query
def _admit() -> Statement:
    free = select(_free_places().label("places")).cte("free")
    places = select(free.c.places).scalar_subquery()
    queued = runs.alias("queued")
    heads = (
        select(queued.c.id, queued.c.priority, queued.c.number, queued.c.started_at)
        .where(queued.c.tenant == tenants.c.name, _is_admissible(queued))
        .order_by(queued.c.priority.desc(), queued.c.number)
        .limit(places)
        .lateral("heads")
    )
    round_ = func.row_number().over(partition_by=(tenants.c.name, heads.c.priority), order_by=heads.c.number)
    chosen = (
        select(heads, round_.label("round"), tenants.c.last_admitted_at)
        .join_from(tenants, heads, true())
        .order_by(heads.c.priority.desc(), "round", tenants.c.last_admitted_at, heads.c.number)
        .limit(places)
        .cte("chosen")
    )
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
        resumed, openings = [], {}
        for run in _admit(connection, limit=limit):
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
