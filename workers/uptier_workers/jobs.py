"""What Celery beat schedules. Each job is safe to run twice at once."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import structlog
from celery import Celery

from uptier.broker import Broker, qualified
from uptier.errors import UnreachableError
from uptier.scheduling.firing import fire_one
from uptier.store import admission, retention, sums
from uptier.store.database import Database
from uptier.webhooks.courier import Courier
from uptier_schemas.config import Config

if TYPE_CHECKING:  # only a memory worker should pay for importing it
    from uptier.memory.longterm import LongTerm

log = structlog.get_logger()


def register_jobs(app: Celery, config: Config, database: Database, memory: "LongTerm | None") -> None:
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
        from uptier.memory.expiry import expire
        from uptier.memory.promotion import Promoter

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
