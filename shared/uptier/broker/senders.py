"""Publish to Redis and RabbitMQ, through kombu."""

from base64 import b64encode
from collections import defaultdict
from typing import Any, NamedTuple, Protocol, cast

import kombu
import orjson
from hiredis import pack_command
from redis import ConnectionError as RedisConnectionError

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


class RedisSender(_KombuSender):
    """It pushes kombu's envelopes itself, many to a command, for a fifth of what kombu's producer costs."""

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._redis = self._producer.channel.pool.get_connection()

    def send(self, messages: list[Message]) -> None:
        # kombu's own priorities would need a list for each, and give the lowest the name of the queue.
        commands = defaultdict[tuple[str, str], list[bytes]](list)
        for message in messages:
            commands["RPUSH" if message.is_urgent else "LPUSH", message.queue].append(_envelope(message))
        packed = b"".join(pack_command(cast("Any", (*name, *items))) for name, items in commands.items())
        try:
            self._push(packed, len(commands))
        except RedisConnectionError:  # Redis has closed an idle connection, or restarted
            self._push(packed, len(commands))

    def _push(self, packed: bytes, commands: int) -> None:
        self._redis.send_packed_command([packed], check_health=False)
        for _ in range(commands):
            self._redis.read_response()


def _envelope(message: Message) -> bytes:
    delivery = {"exchange": "", "routing_key": message.queue}
    return orjson.dumps(
        {
            "body": b64encode(message.body).decode(),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": message.headers,
            "properties": {
                "delivery_tag": message.headers["id"],
                "delivery_info": delivery,
                "body_encoding": "base64",
            },
        }
    )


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
