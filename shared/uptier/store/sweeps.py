"""Queue again what a dead worker or a forgetful broker has lost, and what has become due.

A queued step that nobody takes is either lost or behind a backlog. To tell which, the sweeper sends a
probe down the same queue. Once a worker receives it, every step sent well before it should have been taken.
"""

from datetime import datetime
from typing import Any, get_args

from sqlalchemy import ColumnElement, Double, Update, case, exists, func, null, or_, select, update

from uptier.store import roster
from uptier.store.claims import STEP_KEY, is_step, run_is_live
from uptier.store.query import Connection, Query, Statement, arg, seconds
from uptier.store.tables import Moment, queues, runs, steps
from uptier.store.threads import READY_COLUMNS, ready
from uptier_schemas.decisions import QUEUE_OF, Ready, WaitReason
from uptier_schemas.health import Backlog, Health, QueueHealth

_PROBES_PER_LEASE = 3
_QUEUE = case(QUEUE_OF, value=steps.c.kind, else_=steps.c.kind)


def _requeuing(condition: ColumnElement[bool]) -> Update:
    found = (
        select(*STEP_KEY)
        .where(steps.c.due_at <= func.now(), condition, exists().where(run_is_live()))
        .with_for_update(of=steps, skip_locked=True, key_share=True)
        .cte("found")
    )
    return (
        update(steps)
        .where(is_step(found))
        .values(state="queued", lease=null(), lease_until=null(), sent_at=func.now())
        .returning(*READY_COLUMNS)
    )


@Query
def _expired_or_due() -> Update:
    # While Postgres was down no worker could renew, so the live ones get half a lease's time to do it.
    has_been_up = func.pg_postmaster_start_time() + seconds(arg("lease_seconds", Double) / 2) < func.now()
    expired = (steps.c.state == "running") & (steps.c.lease_until < func.now()) & has_been_up
    return _requeuing(expired | ((steps.c.state == "queued") & steps.c.sent_at.is_(None)))


@Query
def _set_aside() -> Update:
    """A failed run's other steps wait for a retry too, or every sweep would pass over them."""
    has_failed = (runs.c.status == "failed") & (runs.c.finished_at < func.now() - seconds("lease_seconds"))
    is_held = func.coalesce(steps.c.lease_until >= func.now(), False)
    # The run's row is held, so that a retry either comes first or finds the step waiting.
    its_run = select(runs.c.id).where(runs.c.id == steps.c.run_id, has_failed).correlate(steps)
    found = (
        select(*STEP_KEY)
        .where(steps.c.due_at <= func.now(), ~is_held)
        .where(its_run.with_for_update(skip_locked=True, key_share=True).exists())
        .with_for_update(of=steps, skip_locked=True, key_share=True)
        .cte("found")
    )
    closed = dict.fromkeys(("lease", "lease_until", "due_at", "sent_at", "note"), null())
    return update(steps).where(is_step(found)).values(state="waiting", wait_reason="failed", **closed)


def requeue_expired_and_due(connection: Connection, lease_seconds: float) -> list[Ready]:
    _set_aside(connection, lease_seconds=lease_seconds)
    return ready(_expired_or_due(connection, lease_seconds=lease_seconds))


def _is_untaken(queue: ColumnElement[str], sent_before: ColumnElement[Any]) -> ColumnElement[bool]:
    return (steps.c.state == "queued") & (queue == _QUEUE) & (steps.c.sent_at < sent_before)


@Query
def _overdue() -> Update:
    deciders_are_up = exists().where(
        queues.c.name == "decide", queues.c.answered_at > func.now() - seconds("silence_seconds")
    )
    return _requeuing(_is_untaken(arg("queue"), func.now() - seconds("timeout_seconds")) & deciders_are_up)


def requeue_overdue(
    connection: Connection, queue: str, timeout_seconds: float, silence_seconds: float
) -> list[Ready]:
    """Those that no router or memory worker has taken in time, for the models' workers to take."""
    return ready(
        _overdue(connection, queue=queue, timeout_seconds=timeout_seconds, silence_seconds=silence_seconds)
    )


@Query
def _probes() -> Update:
    has_untaken = exists().where(
        steps.c.due_at <= func.now(),
        _is_untaken(queues.c.name, func.now() - seconds("grace_seconds")),
        run_is_live(),
    )
    is_routine = queues.c.probed_at < func.now() - seconds("routine_seconds")
    return (
        update(queues)
        .where(or_(is_routine, has_untaken))
        .values(probed_at=func.now())
        .returning(queues.c.name, (func.now() - seconds("grace_seconds")).label("sent_before"))
    )


def probes_to_send(
    connection: Connection, grace_seconds: float, lease_seconds: float
) -> list[tuple[str, datetime]]:
    """Each queue to probe, and the time that its probe vouches for. Idle queues are probed for `health`."""
    return _probes(connection, grace_seconds=grace_seconds, routine_seconds=lease_seconds / _PROBES_PER_LEASE)


@Query
def _lost() -> Update:
    answered = update(queues).where(queues.c.name == arg("queue")).values(answered_at=func.now())
    return _requeuing(_is_untaken(arg("queue"), arg("sent_before", Moment))).add_cte(answered.cte("answered"))


def requeue_lost(connection: Connection, queue: str, sent_before: datetime) -> list[Ready]:
    """A probe has come through its queue."""
    return ready(_lost(connection, queue=queue, sent_before=sent_before))


@Query
def _queue_health() -> Statement:
    def over_steps(figure: ColumnElement[Any], condition: ColumnElement[bool]) -> Any:
        is_open = steps.c.due_at.is_not(None) & (queues.c.name == _QUEUE)
        return (
            select(figure)
            .select_from(steps)
            .where(is_open, condition, exists().where(run_is_live()))
            .scalar_subquery()
        )

    is_queued = steps.c.state == "queued"
    longest_wait = roster.seconds_since(func.min(steps.c.due_at))
    return select(
        queues.c.name,
        over_steps(func.count(), is_queued).label("queued"),
        over_steps(longest_wait, is_queued & (steps.c.due_at <= func.now())).label("oldest_wait_seconds"),
        over_steps(func.count(), steps.c.lease_until > func.now()).label("running"),
        (queues.c.answered_at > func.now() - seconds("silence_seconds")).label("consuming"),
    ).order_by(queues.c.name)


def _is_watched() -> ColumnElement[bool]:
    return arg("tenant").is_(None) | (runs.c.tenant == arg("tenant"))


@Query
def _unfinished() -> Statement:
    unfinished = runs.c.status.in_(["queued", "running", "waiting"])
    counted = select(runs.c.status, func.count().label("runs"))
    return counted.where(unfinished, _is_watched()).group_by(runs.c.status)


@Query
def _backlog() -> Statement:
    resumed_at = select(func.max(steps.c.due_at)).where(steps.c.run_id == runs.c.id).scalar_subquery()
    since = case((runs.c.started_at.is_(None), runs.c.created_at), else_=resumed_at)
    return select(
        func.count().label("runs"), roster.seconds_since(func.min(since)).label("oldest_wait_seconds")
    ).where(runs.c.status == "queued", ~runs.c.blocked, _is_watched())


@Query
def _waiting() -> Statement:
    return (
        select(steps.c.wait_reason, func.count(runs.c.id.distinct()).label("runs"))
        .join_from(runs, steps)
        .where(runs.c.status == "waiting", steps.c.state == "waiting", _is_watched())
        .where(steps.c.wait_reason.in_(get_args(WaitReason)))
        .group_by(steps.c.wait_reason)
    )


def health(connection: Connection, silence_seconds: float, tenant: str | None = None) -> Health:
    """A queue counts as consumed if a probe has come through it within `silence_seconds`."""
    rows = _queue_health(connection, silence_seconds=silence_seconds)
    return Health(
        runs={"queued": 0, "running": 0, "waiting": 0, **dict(_unfinished(connection, tenant=tenant))},
        backlog=Backlog(**_backlog(connection, tenant=tenant)[0]._asdict()),
        waiting_for=dict.fromkeys(get_args(WaitReason), 0) | dict(_waiting(connection, tenant=tenant)),
        queues=[QueueHealth(**row._asdict()) for row in rows],
        workers=roster.listed(connection, silence_seconds) if tenant is None else [],
    )
