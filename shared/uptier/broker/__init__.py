"""Tell Celery's workers of committed steps. Messages carry ids, and losing one loses nothing."""

import logging
import random
import threading
from collections import deque
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from uptier.broker.address import Address, Kind, parse_address
from uptier.broker.senders import Message, RabbitSender, RedisSender, Sender
from uptier.broker.sqs import Sqs
from uptier.errors import ConfigError, UnreachableError
from uptier.pool import Pool
from uptier_schemas.decisions import QUEUE_OF, Ready

QUEUES = ("route", "decide", "execute", "sweep", "memory")
_SENDERS: dict[Kind, Callable[[Address], Sender]] = {
    "redis": RedisSender,
    "rabbitmq": RabbitSender,
    "sqs": Sqs,
}
_FEW = 10  # messages, which a queue holds at times even while its workers keep up
_OVERTAKEN_FOR = timedelta(minutes=5)  # at the longest, or a queue that never drains would hide a loss

log = logging.getLogger("uptier")


def qualified(name: str) -> str:
    """A task's or queue's name on a broker that other programs may use too."""
    return f"uptier.{name}"


def _message(
    task: str, queue: str, arguments: Iterable[Any], is_urgent: bool = False, **headers: str
) -> Message:
    """Celery's message protocol 2, which costs half of what `apply_async` does to say the same."""
    headers |= {"task": task, "id": f"{random.getrandbits(128):032x}"}
    if is_urgent:
        headers["urgent"] = "yes"
    return Message(queue, headers, orjson.dumps([list(arguments), {}, None]), is_urgent)


class Broker:
    def __init__(self, url: str) -> None:
        self._address = address = parse_address(url)
        self._senders = Pool(lambda: _SENDERS[address.kind](address), 1, broken_by=(Exception,))
        self._outbox: deque[Message] = deque()
        self._sending = threading.Lock()

    def check(self) -> None:
        try:
            with self._senders.borrow() as sender:
                sender.depth(qualified("sweep"))
        except ConfigError:
            raise
        except Exception as error:  # each transport has errors of its own
            cause = self._address.censor(str(error) or type(error).__name__).partition("\n")[0].rstrip(".")
            raise UnreachableError(
                f"Cannot reach the broker ({cause}). Check broker_url, and that it is up."
            ) from None

    def announce(self, steps: list[Ready], queue: str | None = None) -> None:
        """Each on the queue of its kind, unless another is named."""
        if steps:
            self._send(
                [
                    _message(
                        qualified(kind), qualified(queue or QUEUE_OF.get(kind, kind)), step, priority > 0
                    )
                    for kind, step, priority in steps
                ]
            )

    def probe(self, queue: str, sent_before: str) -> None:
        self._send([_message(qualified("probe"), qualified(queue), (queue, sent_before))])

    def vouched_for(self, queue: str, sent_before: str) -> str:
        """What a probe proves by arriving. Where it may have overtaken a backlog, that is much less."""
        if self._address.kind != "sqs" or self._has_drained(queue):
            return sent_before
        return (datetime.fromisoformat(sent_before) - _OVERTAKEN_FOR).isoformat()

    def inquire(self, inquiry_id: str) -> None:
        self._send([_message(qualified("answer"), qualified("memory"), (inquiry_id,))])

    def start_job(self, task: str, queue: str, within_seconds: float) -> None:
        """One of beat's, by its qualified names. A worker that gets it late drops it."""
        expires = datetime.now(UTC) + timedelta(seconds=within_seconds)
        self._send([_message(task, queue, (), False, expires=expires.isoformat())])

    def close(self) -> None:
        self._senders.close()

    def _has_drained(self, queue: str) -> bool:
        try:
            with self._senders.borrow() as sender:
                return sender.depth(qualified(queue)) <= _FEW
        except Exception as error:
            log.warning("The broker did not say how long a queue is (%s).", type(error).__name__)
            return False

    def _send(self, messages: list[Message]) -> None:
        """Whichever thread is sending takes the others' messages along, in one round trip."""
        self._outbox.extend(messages)
        while self._outbox and self._sending.acquire(blocking=False):
            try:
                taken = [self._outbox.popleft() for _ in range(len(self._outbox))]
                with self._senders.borrow() as sender:
                    sender.send(taken)
            except Exception as error:
                log.warning(
                    "The broker is unreachable (%s). The sweeper will make up for it.", type(error).__name__
                )
            finally:
                self._sending.release()
