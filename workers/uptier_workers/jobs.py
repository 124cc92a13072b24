"""What Celery beat schedules. Each job is safe to run twice at once."""

from collections.abc import Callable

import structlog
from celery import Celery

from uptier.broker import Broker, qualified
from uptier.errors import UnreachableError
from uptier.memory.expiry import expire
from uptier.memory.longterm import LongTerm
from uptier.memory.promotion import Promoter
from uptier.scheduling.firing import fire_one
from uptier.store import admission, retention, sums
from uptier.store.database import Database
from uptier.webhooks.courier import Courier
from uptier_schemas.config import Config

_FIRE_SECONDS = 1
_SWEEPS_PER_SUM = 5
_LAPSE_SECONDS = 3600

log = structlog.get_logger()


def beat_schedule(config: Config) -> dict[str, dict[str, object]]:
    jobs = {
        "sweep": _periodic("sweep", "sweep", config.workers.sweep_seconds),
        "fire": _periodic("fire", "sweep", min(config.workers.sweep_seconds, _FIRE_SECONDS)),
        "sum": _periodic("sum", "sweep", _SWEEPS_PER_SUM * config.workers.sweep_seconds),
        "batches": _periodic("batches", "decide", config.review.batch_seconds),
        "lapse": _periodic("lapse", "sweep", _LAPSE_SECONDS),
        "promote": _periodic("promote", "memory", config.memory.promote_seconds),
        "expire": _periodic("expire", "memory", config.memory.expire_seconds),
    }
    if config.retention_days:
        jobs["retain"] = _periodic("retain", "sweep", config.memory.expire_seconds)
    return jobs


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

    broker, courier = Broker(app.conf.broker_url), Courier(config, database)
    register("fire", lambda: _fire(config, database, broker, courier))
    register("sum", lambda: _sum(database))
    register("retain", lambda: _retain(config, database))
    register("lapse", lambda: _log_deleted(database.run(retention.delete_lapsed)))
    if memory:
        register("promote", Promoter(config, database, memory).tick)
        register("expire", lambda: expire(memory, database))


def _fire(config: Config, database: Database, broker: Broker, courier: Courier) -> None:
    """Webhooks and schedules that are due. They share a job, since each job costs an idle stack some CPU."""
    courier.tick()
    while database.run(fire_one, config):
        broker.announce(database.run(admission.admit, config.workers.max_active_runs))


def _sum(database: Database) -> None:
    while database.run(sums.fold):
        pass


def _retain(config: Config, database: Database) -> None:
    if config.retention_days:
        _log_deleted(database.run(retention.delete_old, config.retention_days))


def _log_deleted(deleted: dict[str, int]) -> None:
    if any(deleted.values()):
        log.info("old rows deleted", **deleted)
