"""The Celery app: the step tasks, and the sweeper with its probe."""

import logging
from collections.abc import Callable
from typing import Any, get_args

import orjson
import structlog
from celery import Celery, signals
from kombu.transport import TRANSPORT_ALIASES

from uptier.broker import TRANSPORT_OPTIONS, qualified
from uptier.loop.runtime import Runtime, frames_of
from uptier.memory.longterm import LongTerm
from uptier_schemas.config import Config
from uptier_schemas.decisions import StepId, StepKind
from uptier_workers.jobs import beat_schedule

log = structlog.get_logger()

TRANSPORT_ALIASES.update(dict.fromkeys(("redis", "rediss"), "uptier_workers.transport:Transport"))


def create_app(config: Config, broker_url: str) -> Celery:
    app = Celery("uptier", broker=broker_url, set_as_current=True)
    app.conf.update(
        broker_transport_options=TRANSPORT_OPTIONS,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        accept_content=["json"],
        task_ignore_result=True,
        task_acks_late=True,  # with a multiplier of 1, a worker takes no more than it has threads for
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,  # leases decide who may commit
        worker_disable_rate_limits=True,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
        beat_scheduler="celery.beat:Scheduler",  # it keeps no file, and two of it do no harm
        beat_schedule=beat_schedule(config),
    )
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps Celery from replacing our logging
    return app


def register_tasks(app: Celery, runtime: Runtime, memory: LongTerm | None) -> None:
    def step_task(kind: StepKind) -> Callable[[str, str, int, int], None]:
        def step(run_id: str, thread_id: str, seq: int, hop: int) -> None:
            runtime.step(kind, StepId(run_id, thread_id, seq, hop))

        return step

    def sweep() -> None:
        runtime.sweep()

    def batches() -> None:
        runtime.tend_batches()

    def probe(queue: str, sent_before: str) -> None:
        runtime.probe(queue, sent_before)

    for kind in get_args(StepKind):
        app.task(name=qualified(kind), Strategy=staticmethod(_dispatch_directly))(step_task(kind))
    for job in (sweep, batches, probe):
        app.task(name=qualified(job.__name__))(job)
    if memory:

        @app.task(name=qualified("answer"))  # type: ignore[untyped-decorator]
        def answer(inquiry_id: str) -> None:
            memory.answer(inquiry_id)


def _dispatch_directly(task: Any, app: Celery, consumer: Any, **_: object) -> Callable[..., None]:
    """A Celery strategy. The default one tracks ETAs, results and retries, which we keep in Postgres."""

    def run(body: bytes, acknowledge: Callable[..., None]) -> None:
        try:
            task.run(*orjson.loads(body)[0])
        except Exception as error:
            log.error("step crashed", task=task.name, error=type(error).__name__, frames=frames_of(error))
        finally:
            acknowledge(logging.getLogger("celery"), consumer.connection_errors)

    def receive(message: Any, _payload: object, acknowledge: Callable[..., None], *_: object) -> None:
        consumer.pool.apply_async(run, (message.body, acknowledge), callback=lambda _: None)

    return receive
