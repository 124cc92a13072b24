"""A worker takes from the broker what it has threads for, and hands back what it cannot begin.

A message is acknowledged, or deleted, however its task ends, since the sweeper owns redelivery.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, get_args

import orjson
import structlog
from celery import Task
from celery.worker import consumer, state

from uptier.broker import qualified
from uptier.errors import frames_of
from uptier.urgency import is_urgent
from uptier_schemas.decisions import StepKind
from uptier_workers.transports.redis import Channel as RedisChannel

_STEPS = {qualified(kind) for kind in get_args(StepKind)}
_TEND_SECONDS = 1
_RABBITMQ_PREFETCH = 16


log = structlog.get_logger()
_celery_log = logging.getLogger("celery")


class Consumer(consumer.Consumer):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # RabbitMQ closes a channel whose message is unacknowledged for 30 minutes, and a step may take hours.
        # So there it is acknowledged as the step begins, and the prefetch counts only what has not begun.
        # With the others, acknowledging is local, and frees a place among as many as there are threads.
        self._is_rabbitmq = self.conninfo.transport.driver_type == "amqp"
        if self._is_rabbitmq:
            self.initial_prefetch_count = min(self.pool.limit, _RABBITMQ_PREFETCH)
        self.on_drain: list[Callable[[], None]] = []
        self._fetched: dict[Any, Task] = {}
        self._running: dict[Any, Task] = {}
        self._lingering: set[Any] = set()
        self._is_paused = False
        self._replies = 0
        self._heard_at = time.monotonic()

    @property
    def steps_held(self) -> int:
        return sum(task.name in _STEPS for task in self._running.copy().values())

    @property
    def is_full(self) -> bool:
        return bool(len(self._running) >= self.pool.limit)

    @property
    def is_draining(self) -> bool:
        return state.should_stop is not None

    @property
    def unheard_seconds(self) -> float:
        """Since the broker last answered on the connection that messages come by."""
        return time.monotonic() - self._heard_at

    def create_task_handler(self) -> Callable[[Any], None]:
        """Celery's own tracks ETAs, results and retries, which we keep in Postgres."""
        tasks = {name: task for name, task in self.app.tasks.items() if name.startswith(qualified(""))}
        refuse = super().create_task_handler()

        def take(message: Any) -> None:
            if task := tasks.get(message.headers.get("task")):
                self._fetched[message] = task
                self.pool.executor.submit(self._run, message)
            else:
                refuse(message)

        return take

    def ensure_connected(self, connection: Any) -> Any:
        """Celery's pauses between tries would grow to 30 seconds, and outlast a restart of the broker."""

        def complain(error: Exception, _pause: float) -> None:
            log.warning("broker not reached", error=type(error).__name__)

        return connection.ensure_connection(
            complain, interval_start=1, interval_step=1, interval_max=3, callback=state.maybe_shutdown
        )

    def register_with_event_loop(self, hub: Any) -> None:
        """Called for each new connection."""
        super().register_with_event_loop(hub)
        self._is_paused = False
        hub.call_repeatedly(_TEND_SECONDS, self._tend)

    def stop(self) -> None:
        """Celery would stay connected, and keep what it had fetched, until the last step had ended."""
        for callback in self.on_drain:
            callback()
        super().stop()
        self._hand_back()
        self.shutdown()

    def _run(self, message: Any) -> None:
        if self.is_draining or not (task := self._fetched.pop(message, None)):
            return
        self._running[message] = task
        is_urgent.set("urgent" in message.headers)
        if self._is_rabbitmq:
            self._acknowledge(message)
        try:
            if not _has_expired(message):
                task.run(*orjson.loads(message.body)[0])
        except Exception as error:
            log.error("step crashed", task=task.name, error=type(error).__name__, frames=frames_of(error))
        finally:
            del self._running[message]
            if not self._is_rabbitmq:
                self._acknowledge(message)

    def _acknowledge(self, message: Any) -> None:
        if not isinstance(message.channel, RedisChannel):
            self.call_soon(message.ack_log_error, _celery_log, self.connection_errors)
            return
        message.ack()
        if not message.channel.is_asking:  # only then need the event loop be woken, to see the free place
            self.call_soon(lambda: None)

    def _tend(self) -> None:
        connection = self.connection
        replies = connection.connection.bytes_recv if self._is_rabbitmq else connection.transport.replies
        if replies != self._replies or self.is_full:  # a full worker asks for nothing
            self._replies, self._heard_at = replies, time.monotonic()
        if self.is_full and not self._lingering.isdisjoint(self._fetched.copy()):
            self._is_paused = True
            self.task_consumer.cancel()
            self._hand_back()
        elif self._is_paused and not self.is_full:
            self._is_paused = False
            self.task_consumer.consume()
        self._lingering = set(self._fetched.copy())

    def _hand_back(self) -> None:
        for message in self._fetched.copy():
            if self._fetched.pop(message, None):  # unless a thread has just begun it
                with suppress(Exception):  # the sweeper makes up for it
                    message.requeue()


def _has_expired(message: Any) -> bool:
    expires = message.headers.get("expires")
    return bool(expires) and datetime.fromisoformat(expires) < datetime.now(UTC)
