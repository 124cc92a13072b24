"""Run a worker in this process, until it is told to stop."""

import gc
import os
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import structlog

from uptier import cores, tracing
from uptier.broker import QUEUES, qualified
from uptier.errors import ConfigError, unknown
from uptier.ladder import check_keys
from uptier.loop.route import Predict, no_router
from uptier.loop.runtime import Runtime
from uptier.routing.serving import Scorers
from uptier.store import bundles
from uptier.store.database import Database
from uptier.store.migrations import migrate
from uptier_schemas.config import Addresses, Config
from uptier_workers.celery_app import create_app, prepare
from uptier_workers.jobs import register_jobs
from uptier_workers.limits import allow_many_sockets
from uptier_workers.presence import present
from uptier_workers.tasks import register_tasks

if TYPE_CHECKING:  # only a memory worker should pay for importing it
    from uptier.memory.longterm import LongTerm

_YOUNG_OBJECTS = 20_000  # at the usual 700, a collection would mostly walk steps that are still under way

log = structlog.get_logger()


def run_worker(config: Config, addresses: Addresses, queues: Sequence[str]) -> int:
    signal.signal(
        signal.SIGTERM, lambda *_: sys.exit(0)
    )  # until Celery takes over, there is nothing to drain
    for queue in queues:
        if queue not in QUEUES:
            raise ConfigError(unknown("queue", queue, QUEUES))
    if "decide" in queues:
        check_keys(config)
    migrate(addresses.database_url)
    broker = prepare(addresses)
    allow_many_sockets()
    _let_threads_finish_their_turn()
    app = create_app(config, addresses.broker_url)
    predict = _predictor(config, addresses) if "route" in queues else no_router
    memory = _memory(config, addresses) if "memory" in queues else None
    runtime = _runtime_class()(config, addresses, predict, memory)
    database = Database(addresses.database_url)
    register_tasks(app, runtime, broker, memory)
    register_jobs(app, config, database, memory)
    for queue in queues:  # counts as consumed from now on, until the sweeper's probes say otherwise
        runtime.probe(queue, "1970-01-01T00:00:00Z")
    settings = config.workers
    # A worker for tools alone leaves what it cannot start soon on the queue, for other workers.
    threads = (
        min(settings.threads, 2 * settings.tool_processes) if set(queues) == {"execute"} else settings.threads
    )
    worker = app.Worker(
        hostname=f"uptier-{os.getpid()}@{socket.gethostname()}",
        queues=[qualified(queue) for queue in queues],
        pool="threads",
        concurrency=threads,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.consumer.on_drain.append(runtime.drain)
    if settings.one_core and not memory:  # embedding does use several
        cores.keep_to_one()
    gc.set_threshold(_YOUNG_OBJECTS)
    gc.freeze()  # what has been imported is never garbage, so collections need not walk it
    gc.enable()
    log.info("worker started", queues=list(queues), threads=threads)
    with present(database, worker.consumer, queues, settings):
        worker.start()
    return int(worker.exitcode or 0)


def _runtime_class() -> type[Runtime]:
    if not tracing.is_configured():
        return Runtime
    from uptier.tracing.runtime import TracedRuntime

    return TracedRuntime


def _predictor(config: Config, addresses: Addresses) -> Predict:
    database = Database(addresses.database_url)
    scorers = Scorers(lambda bundle: database.run(bundles.archive, bundle), config.router.timeout_seconds)
    if config.router.mode != "off" and len(config.tiers) > 1:  # so that the first run does not wait for it
        scorers.start(database.run(bundles.current, config.tenant).live)
    return scorers.predict


def _memory(config: Config, addresses: Addresses) -> "LongTerm":
    from uptier.memory.longterm import LongTerm

    memory = LongTerm(config, Database(addresses.database_url))
    memory.start()
    return memory


def _let_threads_finish_their_turn() -> None:
    """By default Linux runs a thread as soon as it is woken, only for it to find the GIL taken."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
