"""Start the runs that are due. A firing and the move to the next commit together, under the row's lock."""

import psycopg
import structlog

from uptier.errors import UptierError, frames_of
from uptier.scheduling.submitter import Submitter
from uptier.scheduling.timing import next_firing
from uptier.store import schedules, sessions
from uptier.store.query import Connection
from uptier.store.schedules import Firing, Held
from uptier_schemas.base import storable
from uptier_schemas.config import Config
from uptier_schemas.schedules import ScheduleStatus, Template

log = structlog.get_logger()


def fire_one(connection: Connection, config: Config) -> bool:
    """Returns whether any was due."""
    with connection.transaction():
        if (due := schedules.hold_due(connection)) is None:
            return False
        row, next_at = due.row, None
        try:
            # From now, not from when it was due: all that was missed comes to this one firing.
            next_at = next_firing(row.cron, row.time_zone, due.now) if row.cron else None
            with connection.transaction():
                firing = _skip(connection, due) or _start(connection, due, config.keeps_local(row.tenant))
        except psycopg.OperationalError:
            raise  # no fault of the schedule, which stays due
        except Exception as error:
            firing = Firing("refused", problem=_why(row.id, error))
        status: ScheduleStatus = "active" if next_at else "done" if firing.run_id else "refused"
        schedules.record(connection, row.id, firing)
        schedules.move(connection, row.id, status, next_at)
    log.info("schedule fired", schedule=row.id, outcome=firing.outcome, run=firing.run_id)
    return True


def _skip(connection: Connection, due: Held) -> Firing | None:
    status = due.last_run and schedules.status_of_run(connection, due.last_run)
    if status in ("queued", "running", "waiting"):
        return Firing("skipped", problem=f"Skipped: {due.last_run} was still {status}.")
    return None


def _start(connection: Connection, due: Held, keeps_local: bool) -> Firing:
    row = due.row
    snapshot = sessions.load_snapshot(connection, row.snapshot_id)
    submitter = Submitter(row.tenant, Template.model_validate_json(row.template), snapshot)
    return Firing("started", submitter.submit(connection, schedules.files(connection, row.id), keeps_local))


def _why(schedule_id: str, error: Exception) -> str:
    if isinstance(error, UptierError):
        return storable(f"Refused: {error}")
    log.error("firing crashed", schedule=schedule_id, error=type(error).__name__, frames=frames_of(error))
    return f"Refused: Uptier met an unexpected {type(error).__name__}."
