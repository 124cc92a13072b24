"""Publish to Redis and RabbitMQ, through kombu."""

from contextlib import nullcontext
from functools import cache
from typing import NamedTuple, Protocol

import kombu
import orjson

from uptier.broker.address import Address


class Message(NamedTuple):
    queue: str
    headers: dict[str, str]
    body: bytes
    is_urgent: bool = False
    """On Redis, it goes to the head of its queue."""


class Sender(Protocol):
    def send(self, messages: list[Message]) -> None: ...

    def depth(self, queue: str) -> int:
        """How many messages wait there. A queue that does not exist is created."""

    def close(self) -> None: ...


class _KombuSender:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._connect()

    def depth(self, queue: str) -> int:
        declared = self._producer.channel.queue_declare(queue, durable=True, auto_delete=False)
        return int(declared.message_count)

    def close(self) -> None:
        self._connection.release()

    def _connect(self) -> None:
        # No heartbeats: nothing would send them while it is idle, and RabbitMQ would hang up.
        address = self._address
        self._connection = kombu.Connection(
            address.url, transport_options=address.transport_options, ssl=address.tls, heartbeat=0
        )
        self._producer = kombu.Producer(self._connection.default_channel)

    def _publish(self, messages: list[Message]) -> None:
        for queue, headers, body, _ in messages:
            self._producer.publish(
                body,
                routing_key=queue,
                headers=headers,
                content_type="application/json",
                content_encoding="utf-8",
                delivery_mode=kombu.Exchange.TRANSIENT_DELIVERY_MODE,
            )


class RedisSender(_KombuSender):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        channel = self._producer.channel
        channel.Client = cache(channel.Client)  # or kombu builds a Redis client for every message

    def send(self, messages: list[Message]) -> None:
        for message in messages:
            if message.is_urgent:
                self._put_first(message)
        others = [message for message in messages if not message.is_urgent]
        with self._producer.batch() if len(others) > 1 else nullcontext():
            self._publish(others)

    def _put_first(self, message: Message) -> None:
        """kombu's own priorities would need a list for each, and give the lowest the name of the queue."""
        channel = self._producer.channel
        envelope = channel.prepare_message(message.body, 0, "application/json", "utf-8", message.headers)
        channel._inplace_augment_message(envelope, "", message.queue)
        channel.client.rpush(message.queue, orjson.dumps(envelope))


class RabbitSender(_KombuSender):
    def send(self, messages: list[Message]) -> None:
        """A message to a missing queue, or down a dead connection, would vanish. Declaring finds out both."""
        for queue in {message.queue for message in messages}:
            try:
                self.depth(queue)
            except self._connection.connection_errors:
                self._connection.collect()
                self._connect()
                self.depth(queue)
        self._publish(messages)
