"""A worker reports itself for `uptier status`: to Postgres, so that it can tell of a lost broker."""

import os
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

import structlog

from uptier.store import roster
from uptier.store.database import Database
from uptier_schemas.config import WorkerConfig
from uptier_schemas.decisions import new_id
from uptier_workers.consumer import Consumer

_REPORTS_PER_LEASE = 3

log = structlog.get_logger()


@contextmanager
def present(
    database: Database, consumer: Consumer, queues: Sequence[str], settings: WorkerConfig
) -> Iterator[None]:
    worker = roster.Worker(new_id("worker"), socket.gethostname(), os.getpid(), ",".join(sorted(set(queues))))
    is_leaving: SimpleQueue[bool] = SimpleQueue()

    def write(query: Callable[..., None], *arguments: object) -> None:
        try:
            database.run(query, *arguments)
        except Exception as error:
            log.warning("presence not recorded", error=type(error).__name__)

    def keep_reporting() -> None:
        write(roster.forget_the_dead, settings.silence_seconds)
        while True:
            pulse = roster.Pulse(
                consumer.steps_held, consumer.is_full, consumer.is_draining, consumer.unheard_seconds
            )
            write(roster.report, worker, pulse)
            with suppress(Empty):
                if is_leaving.get(timeout=settings.lease_seconds / _REPORTS_PER_LEASE):
                    return write(roster.leave, worker)

    consumer.on_drain.append(lambda: is_leaving.put(False))  # report that at once
    reporter = threading.Thread(target=keep_reporting, name="presence", daemon=True)
    reporter.start()
    try:
        yield
    finally:
        is_leaving.put(True)
        reporter.join()
