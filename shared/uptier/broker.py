"""Tell Celery's workers of committed steps. Messages carry ids, and losing one loses nothing."""

import logging
import random
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import nullcontext
from functools import cache
from typing import Any

import kombu
import orjson

from uptier.errors import ConfigError, UnreachableError
from uptier.pool import Pool
from uptier_schemas.decisions import QUEUE_OF, Ready

QUEUES = ("route", "decide", "execute", "sweep", "memory")
TRANSPORT_OPTIONS = {
    "ack_emulation": False,  # the sweeper owns redelivery
    "priority_steps": [0],  # and admission owns priorities
    "socket_timeout": 10,  # without it, publishing to a dead server can block for ever
    "socket_connect_timeout": 5,
    "max_retries": 0,
}

_Message = tuple[str, str, Iterable[Any]]
"""A task, its queue and its arguments."""

log = logging.getLogger("uptier")


def qualified(name: str) -> str:
    """A task's or queue's name on a broker that other programs may use too."""
    return f"uptier.{name}"


class _Producer:
    def __init__(self, url: str) -> None:
        self.connection = kombu.Connection(url, transport_options=TRANSPORT_OPTIONS)
        self.close = self.connection.release
        channel = self.connection.default_channel
        if self.connection.transport.driver_type == "redis":
            channel.Client = cache(channel.Client)  # or kombu builds a Redis client for every message
        self._producer = kombu.Producer(channel)

    def send(self, messages: list[_Message]) -> None:
        """Celery's message protocol 2, which costs half of what `apply_async` does to say the same."""
        with self._producer.batch() if len(messages) > 1 else nullcontext():
            for task, queue, arguments in messages:
                self._producer.publish(
                    orjson.dumps([list(arguments), {}, None]),
                    routing_key=qualified(queue),
                    headers={"task": qualified(task), "id": f"{random.getrandbits(128):032x}"},
                    content_type="application/json",
                    content_encoding="utf-8",
                )


class Broker:
    def __init__(self, url: str) -> None:
        if "://" not in url:
            raise ConfigError("broker_url must look like redis://host:6379/0.")
        self._producers = Pool(lambda: _Producer(url), 1, broken_by=(Exception,))
        self._outbox: deque[_Message] = deque()
        self._sending = threading.Lock()

    def check(self) -> None:
        try:
            with self._producers.borrow() as producer:
                producer.connection.default_channel.queue_declare(qualified("sweep"))
        except Exception as error:  # each transport has errors of its own
            cause = str(error).rstrip(".")
            raise UnreachableError(
                f"Cannot reach the broker ({cause}). Check broker_url, and that it is up."
            ) from None

    def announce(self, steps: list[Ready], queue: str | None = None) -> None:
        """Each on the queue of its kind, unless another is named."""
        if steps:
            self._send([(kind, queue or QUEUE_OF.get(kind, kind), step) for kind, step in steps])

    def probe(self, queue: str, sent_before: str) -> None:
        self._send([("probe", queue, (queue, sent_before))])

    def inquire(self, inquiry_id: str) -> None:
        self._send([("answer", "memory", (inquiry_id,))])

    def close(self) -> None:
        self._producers.close()

    def _send(self, messages: list[_Message]) -> None:
        """Whichever thread is sending takes the others' messages along, in one round trip."""
        self._outbox.extend(messages)
        while self._outbox and self._sending.acquire(blocking=False):
            try:
                taken = [self._outbox.popleft() for _ in range(len(self._outbox))]
                with self._producers.borrow() as producer:
                    producer.send(taken)
            except Exception as error:
                log.warning(
                    "The broker is unreachable (%s). The sweeper will make up for it.", type(error).__name__
                )
            finally:
                self._sending.release()
