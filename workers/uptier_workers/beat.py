"""Celery beat: which jobs it starts, and how often. It only sends messages, so it imports little."""

import gc

import structlog
from celery import beat

from uptier.broker import Broker, qualified
from uptier_schemas.config import Addresses, Config
from uptier_workers.celery_app import create_app, prepare

_FIRE_SECONDS = 1
_SWEEPS_PER_SUM = 5
_LAPSE_SECONDS = 3600

log = structlog.get_logger()


def run_beat(config: Config, addresses: Addresses) -> None:
    scheduler = _scheduler_through(prepare(addresses))
    log.info("beat started", sweep_seconds=config.workers.sweep_seconds)
    gc.freeze()
    gc.enable()
    app = create_app(config, addresses.broker_url)
    app.conf.beat_schedule = beat_schedule(config)
    app.Beat(scheduler=scheduler, quiet=True).run()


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


def _scheduler_through(broker: Broker) -> type[beat.Scheduler]:
    class Scheduler(beat.Scheduler):  # type: ignore[misc]
        """It keeps no file, and two of it do no harm. Celery's producer would not outlive a connection."""

        producer = None

        def adjust(self, seconds: float, drift: float = 0) -> float:
            """Celery would wake 10 ms early, and spin until the job is due."""
            return seconds

        def apply_entry(self, entry: beat.ScheduleEntry, producer: None = None) -> None:
            broker.start_job(entry.task, entry.options["queue"], entry.options["expires"])

    return Scheduler
