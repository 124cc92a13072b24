"""kombu's Redis transport, taking a backlog in bursts.

Taken one at a time, messages cost a round trip each, and their steps reach Postgres too far apart to share
a statement.
"""

from typing import Any

import orjson
from kombu.transport import redis

_BURST = 63


class Transport(redis.Transport):  # type: ignore[misc]
    def _deliver(self, message: dict[str, Any], queue: str) -> None:
        super()._deliver(message, queue)
        channel = next(each for each in self.channels if queue in each.active_queues)
        room = channel.qos.can_consume_max_estimate()
        is_busy = (
            room and room < channel.qos.prefetch_count - 1
        )  # if not, a backlog is too unlikely to ask for
        if is_busy:
            for item in channel.client.rpop(queue, min(room, _BURST)) or ():
                super()._deliver(orjson.loads(item), queue)
