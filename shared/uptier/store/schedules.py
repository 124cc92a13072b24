"""Schedules as rows. Whoever fires or changes one holds its row."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Integer, Select, cast, delete, func, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from uptier.errors import NotFoundError, RefusedError
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import Moment, runs, sessions
from uptier.store.tables.schedules import schedule_files, schedules
from uptier_schemas.runs import Status
from uptier_schemas.schedules import Schedule, ScheduleStatus, Template

_OVERDUE = timedelta(seconds=30)
_OUTCOMES = ("started", "skipped", "refused")


class Row(NamedTuple):
    id: str
    tenant: str
    user_id: str
    name: str
    template: str
    snapshot_id: str
    cron: str | None
    at: datetime | None
    time_zone: str
    next_at: datetime | None


class Held(NamedTuple):
    row: Row
    status: ScheduleStatus
    last_run: str | None
    now: datetime


class Firing(NamedTuple):
    outcome: Literal["started", "skipped", "refused"]
    run_id: str | None = None
    problem: str | None = None


@Query
def _now() -> Statement:
    return select(func.now())


def now(connection: Connection) -> datetime:
    moment: datetime = _now(connection)[0][0]
    return moment


@Query
def _add() -> Statement:
    fields = {name: arg(name, Moment) if name.endswith("at") else arg(name) for name in Row._fields}
    return insert(schedules).values(fields).on_conflict_do_nothing().returning(schedules.c.id)


@Query
def _add_file() -> Statement:
    texts = {name: arg(name) for name in ("schedule_id", "name", "text")}
    return insert(schedule_files).values({**texts, "position": arg("position", Integer)})


def add(connection: Connection, row: Row, files: Sequence[tuple[str, str]]) -> None:
    if not _add(connection, **row._asdict()):
        raise RefusedError(f"There is a schedule {row.name!r} already. Remove it, or choose another name.")
    for position, (name, text) in enumerate(files):
        _add_file(connection, schedule_id=row.id, position=position, name=name, text=text)


@Query
def _files() -> Statement:
    own = select(*schedule_files.c["name", "text"]).where(schedule_files.c.schedule_id == arg("id"))
    return own.order_by(schedule_files.c.position)


def files(connection: Connection, schedule_id: str) -> list[tuple[str, str]]:
    return _files(connection, id=schedule_id)


def _held() -> Select[*tuple[Any, ...]]:
    return select(*schedules.c[*Row._fields, "status", "last_run"], func.now()).limit(1)


def _as_held(rows: list[Any]) -> Held | None:
    return next((Held(Row(*fields), status, run, moment) for *fields, status, run, moment in rows), None)


@Query
def _hold_due() -> Statement:
    due = _held().where(schedules.c.next_at <= func.now()).order_by(schedules.c.next_at)
    return due.with_for_update(skip_locked=True)


def hold_due(connection: Connection) -> Held | None:
    """The one that has been due for longest, of those that nobody else is firing."""
    return _as_held(_hold_due(connection))


@Query
def _hold() -> Statement:
    is_meant = or_(schedules.c.id == arg("which"), schedules.c.name == arg("which"))
    return _held().where(schedules.c.tenant == arg("tenant"), is_meant).with_for_update()


def hold(connection: Connection, tenant: str, which: str) -> Held:
    """By its id or its name."""
    if held := _as_held(_hold(connection, tenant=tenant, which=which)):
        return held
    raise NotFoundError(f"There is no schedule {which!r}. `uptier schedule list` lists them.")


@Query
def _run() -> Statement:
    return (
        select(runs.c.status, sessions.c.local_only).join_from(runs, sessions).where(runs.c.id == arg("id"))
    )


def status_of_run(connection: Connection, run_id: str) -> Status | None:
    """None if it has been deleted."""
    return next((row.status for row in _run(connection, id=run_id)), None)


def is_local_only(connection: Connection, run_id: str) -> bool:
    return bool(_run(connection, id=run_id)[0].local_only)


def _is_named() -> ColumnElement[bool]:
    return schedules.c.id == arg("id")


@Query
def _move() -> Statement:
    return update(schedules).where(_is_named()).values(status=arg("status"), next_at=arg("next_at", Moment))


@Query
def _drop_files() -> Statement:
    return delete(schedule_files).where(schedule_files.c.schedule_id == arg("id"))


def move(connection: Connection, schedule_id: str, status: ScheduleStatus, next_at: datetime | None) -> None:
    _move(connection, id=schedule_id, status=status, next_at=next_at)
    if status == "done":
        _drop_files(connection, id=schedule_id)


@Query
def _record() -> Statement:
    return (
        update(schedules)
        .where(_is_named())
        .values({name: schedules.c[name] + cast(arg("outcome") == name, Integer) for name in _OUTCOMES})
        .values(last_run=func.coalesce(arg("run_id"), schedules.c.last_run))
        .values(last_at=func.now(), problem=arg("problem"))
    )


def record(connection: Connection, schedule_id: str, firing: Firing) -> None:
    _record(connection, id=schedule_id, **firing._asdict())


@Query
def _remove() -> Statement:
    return delete(schedules).where(_is_named())


def remove(connection: Connection, schedule_id: str) -> None:
    _remove(connection, id=schedule_id)


def _reports() -> Select[*tuple[Any, ...]]:
    stored = (schedules.c[name] for name in Schedule.model_fields if name in schedules.c)
    status = select(runs.c.status).where(runs.c.id == schedules.c.last_run).scalar_subquery()
    return select(*stored, status.label("last_run_status"), schedules.c.template, func.now().label("now"))


def _as_report(row: Any) -> Schedule:
    fields = row._asdict()
    job, moment = Template.model_validate_json(fields.pop("template")).job, fields.pop("now")
    is_overdue = bool(row.next_at and row.next_at + _OVERDUE < moment)
    return Schedule(**fields, task=job.task, user=job.user, local_only=job.local_only, overdue=is_overdue)


@Query
def _report() -> Statement:
    return _reports().where(_is_named())


def report(connection: Connection, schedule_id: str) -> Schedule | None:
    return next(map(_as_report, _report(connection, id=schedule_id)), None)


@Query
def _listed() -> Statement:
    return (
        _reports()
        .where(schedules.c.tenant == arg("tenant"))
        .where(arg("user").is_(None) | (schedules.c.user_id == arg("user")))
        .order_by(schedules.c.next_at, schedules.c.last_at.desc(), schedules.c.name)
    )


def listed(connection: Connection, tenant: str, user: str | None) -> list[Schedule]:
    return list(map(_as_report, _listed(connection, tenant=tenant, user=user)))
