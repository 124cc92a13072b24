"""What `uptier status` reports."""

from uptier_schemas.base import Contract
from uptier_schemas.runs import Status


class QueueHealth(Contract):
    name: str
    queued: int
    running: int
    consuming: bool


class Health(Contract):
    runs: dict[Status, int]
    """Unfinished runs, by status."""
    queues: list[QueueHealth]
