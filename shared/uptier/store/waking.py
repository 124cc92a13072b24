"""Wake, many at a time, the steps that wait for something other than a person."""

from collections.abc import Callable

from sqlalchemy import ColumnElement, Update, exists, func, null, select, update

from uptier.store.query import Connection, Query, Statement, as_batch, batch
from uptier.store.tables import runs, steps

_RUNS_AT_ONCE = 500


@Query
def _resume() -> Update:
    held = batch(steps.c.run_id)
    still_waits = exists().where(steps.c.run_id == runs.c.id, steps.c.state == "waiting")
    found = update(runs).where(runs.c.id == held.c.run_id, runs.c.status == "waiting", ~still_waits)
    return found.values(status="queued")


class Waker:
    """For the steps that meet a condition. Their runs go back to admission."""

    def __init__(self, is_ready: Callable[[], ColumnElement[bool]]) -> None:
        def hold() -> Statement:
            ready = select(steps.c.run_id).where(is_ready()).limit(_RUNS_AT_ONCE)
            held = select(runs.c.id.label("run_id")).where(runs.c.id.in_(ready)).order_by(runs.c.id)
            return held.with_for_update(of=runs, key_share=True)

        def wake() -> Update:
            return (
                update(steps)
                .where(steps.c.run_id == batch(steps.c.run_id).c.run_id, is_ready())
                .values(state="queued", due_at=func.now(), sent_at=null(), wait_reason=null(), note=null())
                .values(excused=steps.c.excused + 1)
            )

        self._hold, self._wake = Query(hold), Query(wake)

    def __call__(self, connection: Connection, **arguments: object) -> None:
        while True:
            with connection.transaction():
                if not (held := [row._asdict() for row in self._hold(connection, **arguments)]):
                    return
                self._wake(connection, batch=as_batch(held), **arguments)
                _resume(connection, batch=as_batch(held))
