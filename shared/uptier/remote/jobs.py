"""A job as the HTTP API takes it."""

from typing import Any

from uptier.remote.server import Server
from uptier_schemas.runs import Job


def bodies_of(server: Server, jobs: list[Job]) -> list[dict[str, Any]]:
    return [job.model_dump(exclude={"files"}, exclude_defaults=True) for job in jobs]
