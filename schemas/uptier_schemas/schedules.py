"""Runs that start later."""

from datetime import datetime
from typing import Literal

from uptier_schemas.base import Contract, TimeZone
from uptier_schemas.config import Caps
from uptier_schemas.runs import Job, Label, Status

ScheduleStatus = Literal["active", "paused", "done", "refused"]
"""A cron ends only if its next time cannot be worked out."""


class Naming(Contract):
    name: Label | None = None
    time_zone: TimeZone | None = None


class Template(Contract):
    """A job, with what its client's config had to say about it. The workers' config may say otherwise."""

    job: Job
    caps: Caps
    promote: bool


class Schedule(Contract):
    id: str
    name: str
    status: ScheduleStatus
    task: str
    user: str | None
    local_only: bool
    cron: str | None
    at: datetime | None
    time_zone: str
    next_at: datetime | None
    overdue: bool
    """Its time has long passed, so beat or the workers are down."""
    last_at: datetime | None
    """When it last came due."""
    problem: str | None
    """Why that firing was skipped or refused."""
    last_run: str | None
    last_run_status: Status | None
    started: int
    skipped: int
    refused: int
