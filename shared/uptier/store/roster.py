"""Which workers there are, and which of them have stopped consuming."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Delete, Insert, case, delete, exists, func, select
from sqlalchemy.dialects.postgresql import insert

from uptier.store.query import Connection, Query, Statement, arg, seconds
from uptier.store.tables import workers
from uptier_schemas.health import WorkerHealth

_SILENCES_UNTIL_FORGOTTEN = 15


class Worker(NamedTuple):
    id: str
    host: str
    pid: int
    queues: str


class Pulse(NamedTuple):
    steps: int
    is_full: bool
    is_draining: bool
    unheard_seconds: float


def seconds_since(moment: ColumnElement[Any]) -> ColumnElement[Any]:
    return func.date_part("epoch", func.now() - moment)


def _is_silent(worker: Any, silences: int = 1) -> Any:
    return worker.c.seen_at < func.now() - seconds("silence_seconds") * silences


@Query
def _report() -> Insert:
    row = insert(workers).values(
        {name: arg(name, workers.c[name].type) for name in Worker._fields + Pulse._fields}
    )
    changes = {name: row.excluded[name] for name in (*Pulse._fields, "seen_at")}
    return row.on_conflict_do_update(index_elements=[workers.c.id], set_=changes)


def report(connection: Connection, worker: Worker, pulse: Pulse) -> None:
    _report(connection, **worker._asdict(), **pulse._asdict())


@Query
def _leave() -> Delete:
    return delete(workers).where(workers.c.id == arg("id"))


def leave(connection: Connection, worker: Worker) -> None:
    _leave(connection, id=worker.id)


@Query
def _forget() -> Delete:
    return delete(workers).where(_is_silent(workers, _SILENCES_UNTIL_FORGOTTEN))


def forget_the_dead(connection: Connection, silence_seconds: float) -> None:
    _forget(connection, silence_seconds=silence_seconds)


@Query
def _listed() -> Statement:
    later = workers.alias("later")
    is_replaced = exists().where(
        later.c.queues == workers.c.queues, later.c.started_at > workers.c.seen_at, ~_is_silent(later)
    )
    state = case(
        (_is_silent(workers) & (workers.c.is_draining | is_replaced), "gone"),
        (_is_silent(workers), "silent"),
        (workers.c.is_draining, "draining"),
        (seconds(workers.c.unheard_seconds) > seconds("silence_seconds"), "cut_off"),
        (workers.c.is_full, "busy"),
        else_="consuming",
    )
    return (
        select(
            *workers.c["host", "pid", "steps"],
            func.string_to_array(workers.c.queues, ",").label("queues"),
            func.greatest(seconds_since(workers.c.seen_at), 0).label("last_seen_seconds"),
            state.label("state"),
        )
        .where(~_is_silent(workers, _SILENCES_UNTIL_FORGOTTEN))
        .order_by(workers.c.queues, workers.c.host, workers.c.started_at)
    )


def listed(connection: Connection, silence_seconds: float) -> list[WorkerHealth]:
    return [WorkerHealth(**row._asdict()) for row in _listed(connection, silence_seconds=silence_seconds)]
