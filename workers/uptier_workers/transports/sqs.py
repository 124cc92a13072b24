"""A kombu transport that long-polls each SQS queue in a thread of its own.

A message is deleted on receipt, so no visibility time-out bears on a step, however long it runs.
"""

import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

import structlog
from kombu.transport import virtual

from uptier.broker.senders import Message
from uptier.broker.sqs import Sqs

_FULL_SECONDS = 0.05
_RETRY_SECONDS = 1

log = structlog.get_logger()


class Channel(virtual.Channel):  # type: ignore[misc]
    do_restore = False  # what is unacknowledged at the end is being run

    def basic_consume(self, queue: str, *arguments: Any, **options: Any) -> None:
        super().basic_consume(queue, *arguments, **options)
        self.connection.poll(queue, self._room_for)

    def _room_for(self, queue: str) -> int:
        return (self.qos.can_consume_max_estimate() or 0) if queue in self._active_queues else 0

    def _put(self, queue: str, message: dict[str, Any], **_: object) -> None:
        self.connection.sqs.send([Message(queue, message["headers"], message["body"])])


class Transport(virtual.Transport):  # type: ignore[misc]
    Channel = Channel
    driver_type = driver_name = "sqs"
    implements = virtual.Transport.implements.extend(asynchronous=True)
    replies = 0

    def establish_connection(self) -> Any:
        self.sqs = Sqs(self.client.transport_options["address"])
        self._polled: set[str] = set()
        self._failing: set[str] = set()
        self._inbox: deque[Message] = deque()
        self._bell, self._button = socket.socketpair()
        self._handing_over = threading.Lock()
        self._is_open = True
        return super().establish_connection()

    def register_with_event_loop(self, _connection: Any, loop: Any) -> None:
        loop.add_reader(self._bell, self._empty_inbox)

    def close_connection(self, connection: Any) -> None:
        with self._handing_over:
            self._is_open = False
            self._bell.close()
            self._button.close()
        with suppress(Exception):  # the sweeper makes up for it
            self.sqs.send(list(self._inbox))
        super().close_connection(connection)

    def poll(self, queue: str, room_for: Callable[[str], int]) -> None:
        if queue not in self._polled:
            self._polled.add(queue)
            threading.Thread(target=self._keep_polling, args=(queue, room_for), name=queue).start()

    def _keep_polling(self, queue: str, room_for: Callable[[str], int]) -> None:
        while self._is_open and threading.main_thread().is_alive():
            try:
                if room := room_for(queue):
                    self._fetch(queue, room)
                else:
                    time.sleep(_FULL_SECONDS)
            except Exception as error:
                if queue not in self._failing:
                    log.warning("queue not polled", queue=queue, error=type(error).__name__)
                self._failing.add(queue)
                time.sleep(_RETRY_SECONDS)

    def _fetch(self, queue: str, room: int) -> None:
        messages, receipts = self.sqs.receive(queue, room)
        if not self._hand_over(messages):
            self.sqs.send(messages)
        self.sqs.delete(queue, receipts)
        self._failing.discard(queue)
        if not self._failing:  # or one queue's replies would hide that another has none
            self.replies += 1

    def _hand_over(self, messages: list[Message]) -> bool:
        """To the event loop's thread, if it will still look."""
        with self._handing_over:
            if self._is_open and messages:
                self._inbox.extend(messages)
                self._button.send(b".")
            return self._is_open

    def _empty_inbox(self) -> None:
        self._bell.recv(4096)
        while self._inbox:
            queue, headers, body, _ = self._inbox.popleft()
            properties = {
                "delivery_tag": uuid4().hex,
                "delivery_info": {"exchange": "", "routing_key": queue},
            }
            self._deliver(
                {
                    "body": body,
                    "headers": headers,
                    "content-type": "application/json",
                    "properties": properties,
                },
                queue,
            )
