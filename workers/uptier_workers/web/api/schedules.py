"""Runs that start later. Their names are the whole tenant's, so they take a service key."""

from fastapi import APIRouter
from pydantic import Field

from uptier_schemas.api import Page
from uptier_schemas.base import TimeZone
from uptier_schemas.runs import Label
from uptier_schemas.schedules import Schedule
from uptier_workers.web.api.jobs import NewRun, job_of
from uptier_workers.web.api.paging import Limit, Place, User, page_of_all
from uptier_workers.web.callers import Service

router = APIRouter(tags=["Schedules"])


class NewSchedule(NewRun):
    """With one of `at`, `delay` and `cron`."""

    at: Label | None = Field(None, examples=["2030-03-04 09:00"])
    delay: Label | None = Field(None, examples=["1h30m"])
    cron: Label | None = Field(None, examples=["0 9 * * MON-FRI"])
    time_zone: TimeZone = "UTC"
    name: Label | None = None


@router.post("/schedules", status_code=201)
def add_schedule(caller: Service, asked: NewSchedule) -> Schedule:
    """Submit a task later, once or again and again."""
    when = asked.model_dump(include=NewSchedule.model_fields.keys() - NewRun.model_fields.keys())
    return caller.client.schedules.add(**dict(job_of(caller, asked)), **when)


@router.get("/schedules")
def list_schedules(
    caller: Service, user: User = None, limit: Limit = 100, cursor: Place = 0
) -> Page[Schedule]:
    """List them, the next to fire first."""
    return page_of_all(caller.client.schedules.list(user=user), limit, cursor)


@router.post("/schedules/{schedule:path}/pause")
def pause_schedule(caller: Service, schedule: str) -> Schedule:
    """Keep it from firing."""
    return caller.client.schedules.pause(schedule)


@router.post("/schedules/{schedule:path}/resume")
def resume_schedule(caller: Service, schedule: str) -> Schedule:
    """Let it fire again."""
    return caller.client.schedules.resume(schedule)


@router.delete("/schedules/{schedule:path}")
def remove_schedule(caller: Service, schedule: str) -> Schedule:
    """Remove it, by its id or its name. The runs that it has started go on."""
    return caller.client.schedules.remove(schedule)
