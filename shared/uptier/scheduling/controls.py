"""`Client.schedules`: add, list, pause, resume and remove schedules."""

from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from uptier.config import explain
from uptier.errors import RefusedError
from uptier.intake import Files, Intake, listed_files, parse_job
from uptier.link import Link
from uptier.scheduling.submitter import Submitter
from uptier.scheduling.timing import Timing, next_firing, parse_timing
from uptier.store import schedules, sessions
from uptier.store.query import Connection
from uptier.store.schedules import Held, Row
from uptier.tools.registry import refuse_inside_tool_import
from uptier_schemas.base import storable
from uptier_schemas.config import Config
from uptier_schemas.decisions import new_id
from uptier_schemas.runs import Job
from uptier_schemas.schedules import Naming, Schedule, Template


def parse_schedule(
    task: str,
    at: datetime | str | None,
    delay: timedelta | str | None,
    cron: str | None,
    time_zone: str | None,
    name: str | None,
    files: Files,
    options: dict[str, Any],
) -> tuple[str | None, Timing, Job]:
    refuse_inside_tool_import()
    try:
        naming = Naming(name=name and storable(name).strip(), time_zone=time_zone)
    except ValidationError as error:
        raise RefusedError(explain(error, Naming, "option")) from None
    timing = parse_timing(at, delay, cron, naming.time_zone)
    job = parse_job({"task": task, "files": listed_files(files), **options})
    if job.key:
        raise RefusedError("A schedule takes no key, which would stand for one run. Give it a name.")
    return naming.name, timing, job


class Schedules:
    """A schedule is known by its id or its name."""

    def __init__(self, config: Config, link: Link, intake: Intake, tenant: str) -> None:
        self._config, self._link, self._intake, self._tenant = config, link, intake, tenant

    def add(
        self,
        task: str,
        *,
        at: datetime | str | None = None,
        delay: timedelta | str | None = None,
        cron: str | None = None,
        time_zone: str | None = None,
        name: str | None = None,
        files: Files = (),
        **options: Any,
    ) -> Schedule:
        """Submit a task later. The `options` are those of `Client.submit`, except `key`."""
        name, timing, job = parse_schedule(task, at, delay, cron, time_zone, name, files, options)
        self._intake.check([job])
        attached = self._link.database.run(self._intake.attachments, job)
        self._link.require("own-workers")
        return self._link.database.run(self._store, new_id("sch"), name, timing, job, attached)

    def _store(
        self,
        connection: Connection,
        schedule_id: str,
        name: str | None,
        timing: Timing,
        job: Job,
        files: list[tuple[str, str]],
    ) -> Schedule:
        if stored := schedules.report(connection, schedule_id):  # by an earlier try, whose answer was lost
            return stored
        snapshot = self._intake.snapshot_for(job)
        with connection.transaction():
            first_at = timing.first(schedules.now(connection))
            with connection.transaction(force_rollback=True):  # a rehearsal meets whatever a firing would
                submitter = Submitter(self._tenant, self._template(job), snapshot)
                run_id = submitter.submit(connection, files, self._intake.keeps_local)
                local_only = schedules.is_local_only(connection, run_id)  # its session's mark counts too
            names = [Path(each) for each, _ in files]
            template = self._template(job.model_copy(update={"files": names, "local_only": local_only}))
            row = Row(
                id=schedule_id,
                tenant=self._tenant,
                user_id=job.user or "",
                name=name or schedule_id,
                template=template.model_dump_json(),
                snapshot_id=sessions.save_snapshot(connection, snapshot),
                cron=timing.cron,
                at=None if timing.cron else first_at,
                time_zone=timing.time_zone,
                next_at=first_at,
            )
            schedules.add(connection, row, files)
            return _report(connection, schedule_id)

    def _template(self, job: Job) -> Template:
        return Template(job=job, caps=self._config.caps, promote=self._config.memory.promote)

    def list(self, *, user: str | None = None) -> list[Schedule]:
        """The next to fire comes first."""
        return self._link.database.run(schedules.listed, self._tenant, user and storable(user))

    def pause(self, schedule: str) -> Schedule:
        return self._change(schedule, _pause)

    def resume(self, schedule: str) -> Schedule:
        """A cron goes on from now. A single run that is overdue, or was refused, starts at once."""
        self._link.require("own-workers")
        return self._change(schedule, _resume)

    def remove(self, schedule: str) -> Schedule:
        """Returns it as it was. The runs that it has started go on."""
        return self._change(schedule, _remove)

    def _change(self, schedule: str, change: Callable[[Connection, Held], Schedule]) -> Schedule:
        def work(connection: Connection) -> Schedule:
            with connection.transaction():
                return change(
                    connection, schedules.hold(connection, self._tenant, storable(schedule).strip())
                )

        return self._link.database.run(work)


def _report(connection: Connection, schedule_id: str) -> Schedule:
    found = schedules.report(connection, schedule_id)
    assert found
    return found


def _pause(connection: Connection, held: Held) -> Schedule:
    _refuse_if_done(held)
    schedules.move(connection, held.row.id, "paused", None)
    return _report(connection, held.row.id)


def _resume(connection: Connection, held: Held) -> Schedule:
    _refuse_if_done(held)
    row = held.row
    if held.status != "active":  # or a firing that is due would be passed over
        next_at = next_firing(row.cron, row.time_zone, held.now) if row.cron else row.at
        schedules.move(connection, row.id, "active", next_at)
    return _report(connection, row.id)


def _remove(connection: Connection, held: Held) -> Schedule:
    was = _report(connection, held.row.id)
    schedules.remove(connection, held.row.id)
    return was


def _refuse_if_done(held: Held) -> None:
    if held.status == "done":
        raise RefusedError(f"Schedule {held.row.name!r} has fired already, and started {held.last_run}.")
