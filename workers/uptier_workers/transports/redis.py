"""kombu's Redis transport, taking a backlog in bursts.

Taken one at a time, messages cost a round trip each, and their steps reach Postgres too far apart to share
a statement.
"""

from queue import Empty
from typing import Any

import orjson
from kombu.transport import redis

_BURST = 63


class Channel(redis.Channel):  # type: ignore[misc]
    do_restore = False  # what is unacknowledged at the end is being run

    @property
    def is_asking(self) -> bool:
        return bool(self._in_poll)

    def _brpop_read(self, **options: Any) -> Any:
        try:
            return super()._brpop_read(**options)
        except Empty:
            self.connection.replies += 1
            raise


class Transport(redis.Transport):  # type: ignore[misc]
    Channel = Channel
    replies = 0

    def _deliver(self, message: dict[str, Any], queue: str) -> None:
        self.replies += 1
        super()._deliver(message, queue)
        channel = next((each for each in self.channels if queue in each.active_queues), None)
        if channel is None:  # the worker has stopped consuming, and the message has gone back
            return
        room = channel.qos.can_consume_max_estimate()
        # Unless the worker is busy, a backlog is too unlikely to ask for.
        if room and room < channel.qos.prefetch_count - 1:
            for item in channel.client.rpop(queue, min(room, _BURST)) or ():
                super()._deliver(orjson.loads(item), queue)
