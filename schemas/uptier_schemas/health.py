"""What `uptier status` reports."""

from typing import Literal

from uptier_schemas.base import Contract
from uptier_schemas.decisions import WaitReason
from uptier_schemas.runs import Status

WorkerState = Literal["consuming", "busy", "draining", "cut_off", "silent", "gone"]
"""`cut_off` lives but hears nothing from the broker. `silent` is dead or frozen, and so is `gone`, which is
not missed: it was draining, or another has been started in its place."""


class QueueHealth(Contract):
    name: str
    queued: int
    oldest_wait_seconds: float | None
    """Among the queued steps that are due."""
    running: int
    consuming: bool


class WorkerHealth(Contract):
    host: str
    pid: int
    queues: list[str]
    steps: int
    """How many it held when it was last seen."""
    last_seen_seconds: float
    state: WorkerState


class Backlog(Contract):
    """The queued runs that lack only a place among the active ones."""

    runs: int
    oldest_wait_seconds: float | None


class Health(Contract):
    runs: dict[Status, int]
    """Unfinished runs, by status."""
    backlog: Backlog
    waiting_for: dict[WaitReason, int]
    """Waiting runs, by reason. One run may have several."""
    queues: list[QueueHealth]
    workers: list[WorkerHealth]

    @property
    def is_healthy(self) -> bool:
        """Every queue moves, and no worker has stopped consuming."""
        has_stopped = any(worker.state in ("cut_off", "silent") for worker in self.workers)
        return not has_stopped and all(queue.consuming or queue.running for queue in self.queues)

    def has_worker_on(self, host: str) -> bool:
        """One that works, whatever has become of its forerunners."""
        return any(
            each.host == host and each.state in ("consuming", "busy", "draining") for each in self.workers
        )
