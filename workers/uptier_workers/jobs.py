"""What Celery beat schedules. Each job is safe to run twice at once."""

from collections.abc import Callable

import structlog
from celery import Celery

from uptier.broker import qualified
from uptier.errors import UnreachableError
from uptier.memory.expiry import expire
from uptier.memory.longterm import LongTerm
from uptier.memory.promotion import Promoter
from uptier.store.database import Database
from uptier_schemas.config import Config

log = structlog.get_logger()


def beat_schedule(config: Config) -> dict[str, dict[str, object]]:
    return {
        "sweep": _periodic("sweep", "sweep", config.workers.sweep_seconds),
        "batches": _periodic("batches", "decide", config.review.batch_seconds),
        "promote": _periodic("promote", "memory", config.memory.promote_seconds),
        "expire": _periodic("expire", "memory", config.memory.expire_seconds),
    }


def _periodic(task: str, queue: str, every_seconds: float) -> dict[str, object]:
    options = {"queue": qualified(queue), "expires": max(60, 2 * every_seconds), "retry": False}
    return {"task": qualified(task), "schedule": every_seconds, "options": options}


def register_jobs(app: Celery, config: Config, database: Database, memory: LongTerm | None) -> None:
    def register(name: str, job: Callable[[], None]) -> None:
        def run() -> None:
            try:
                job()
            except UnreachableError as error:
                log.warning("job skipped", job=name, why=str(error))

        app.task(name=qualified(name))(run)

    if memory:
        register("promote", Promoter(config, database, memory).tick)
        register("expire", lambda: expire(memory, database))
