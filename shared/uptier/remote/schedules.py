"""Schedules, through the HTTP API."""

from datetime import datetime, timedelta
from typing import Any

from uptier.intake import Files
from uptier.remote.jobs import bodies_of
from uptier.remote.server import Server, path
from uptier.scheduling.controls import Schedules, parse_schedule
from uptier_schemas.schedules import Schedule


class RemoteSchedules(Schedules):
    def __init__(self, server: Server) -> None:
        self._server = server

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
        # Parsed here, so that a time without a zone is this machine's, and not the server's.
        name, timing, job = parse_schedule(task, at, delay, cron, time_zone, name, files, options)
        seconds = None if timing.delay is None else f"{timing.delay.total_seconds():f}s"
        when = {"at": timing.at, "delay": seconds, "cron": timing.cron, "time_zone": timing.time_zone}
        [body] = bodies_of(self._server, [job])
        return self._server.send(Schedule, "POST", "schedules", body | when | {"name": name})

    def list(self, *, user: str | None = None) -> list[Schedule]:
        return [*self._server.pages(Schedule, "schedules", user=user)]

    def pause(self, schedule: str) -> Schedule:
        return self._server.send(Schedule, "POST", path("schedules", schedule, "pause"))

    def resume(self, schedule: str) -> Schedule:
        return self._server.send(Schedule, "POST", path("schedules", schedule, "resume"))

    def remove(self, schedule: str) -> Schedule:
        return self._server.send(Schedule, "DELETE", path("schedules", schedule))
