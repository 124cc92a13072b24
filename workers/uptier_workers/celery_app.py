"""The Celery app: the step tasks, and the sweeper with its probe."""

import math
from collections.abc import Callable
from typing import get_args

from celery import Celery, beat, signals
from kombu.transport import TRANSPORT_ALIASES

from uptier.broker import Broker, qualified
from uptier.broker.address import parse_address
from uptier.loop.runtime import Runtime
from uptier.memory.longterm import LongTerm
from uptier_schemas.config import Config
from uptier_schemas.decisions import StepId, StepKind
from uptier_workers.consumer import Consumer
from uptier_workers.jobs import beat_schedule

TRANSPORT_ALIASES.update(dict.fromkeys(("redis", "rediss"), "uptier_workers.transports.redis:Transport"))
TRANSPORT_ALIASES["sqs"] = "uptier_workers.transports.sqs:Transport"


def create_app(config: Config, broker_url: str) -> Celery:
    address = parse_address(broker_url)
    is_sqs = address.kind == "sqs"  # whose URL is ours, not kombu's, to read
    app = Celery("uptier", broker="sqs://aws" if is_sqs else broker_url, set_as_current=True)
    app.conf.update(
        broker_transport_options={"address": address} if is_sqs else address.transport_options,
        broker_use_ssl=address.tls,
        broker_heartbeat=math.ceil(config.workers.lease_seconds / 2),  # also shows that RabbitMQ is there
        broker_channel_error_retry=True,
        broker_connection_retry_on_startup=True,
        accept_content=["json"],
        task_ignore_result=True,
        worker_consumer=Consumer,
        worker_prefetch_multiplier=1,  # a worker takes no more than it has threads for
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,  # leases decide who may commit
        worker_disable_rate_limits=True,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
        beat_schedule=beat_schedule(config),
    )
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps Celery from replacing our logging
    return app


def scheduler_through(broker: Broker) -> type[beat.Scheduler]:
    class Scheduler(beat.Scheduler):  # type: ignore[misc]
        """It keeps no file, and two of it do no harm. Celery's producer would not outlive a connection."""

        producer = None

        def adjust(self, seconds: float, drift: float = 0) -> float:
            """Celery would wake 10 ms early, and spin until the job is due."""
            return seconds

        def apply_entry(self, entry: beat.ScheduleEntry, producer: None = None) -> None:
            broker.start_job(entry.task, entry.options["queue"], entry.options["expires"])

    return Scheduler


def register_tasks(app: Celery, runtime: Runtime, broker: Broker, memory: LongTerm | None) -> None:
    def step_task(kind: StepKind) -> Callable[[str, str, int, int], None]:
        def step(run_id: str, thread_id: str, seq: int, hop: int) -> None:
            runtime.step(kind, StepId(run_id, thread_id, seq, hop))

        return step

    def sweep() -> None:
        runtime.sweep()

    def batches() -> None:
        runtime.tend_batches()

    def probe(queue: str, sent_before: str) -> None:
        runtime.probe(queue, broker.vouched_for(queue, sent_before))

    for kind in get_args(StepKind):
        app.task(name=qualified(kind))(step_task(kind))
    for job in (sweep, batches, probe):
        app.task(name=qualified(job.__name__))(job)
    if memory:

        @app.task(name=qualified("answer"))  # type: ignore[untyped-decorator]
        def answer(inquiry_id: str) -> None:
            memory.answer(inquiry_id)
