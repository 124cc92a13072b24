"""Each kind of fault. They are dealt like cards, so that every kind comes and the seed decides the order."""

from collections import Counter
from contextlib import closing

from uptier.broker import Broker
from uptier_schemas.decisions import Ready, StepId

OF_THE_PROVIDER = ("provider_429", "provider_529", "cut_stream")
KINDS = (
    *("kill_worker", "kill_tools", "kill_beat", "freeze_worker", "freeze_tools"),
    *("flush_redis", "restart_redis", "restart_postgres", "double_messages"),
    *OF_THE_PROVIDER,
)


def deal(chance):
    while True:
        yield from chance.sample(KINDS, len(KINDS))


class Faults:
    def __init__(self, cluster, model, freeze_seconds):
        self._cluster, self._model = cluster, model
        self._freeze_seconds = freeze_seconds
        self._counts = Counter()

    @property
    def counts(self):
        """Of those that have really happened. For the provider's, the requests that met them."""
        return {kind: (self._counts + self._model.troubles)[kind] for kind in KINDS}

    def inflict(self, kind):
        if kind in OF_THE_PROVIDER:
            self._model.trouble(kind)
        elif self._harm(*kind.split("_")):
            self._counts[kind] += 1

    def _harm(self, verb, target):
        """Whether there was anything to harm."""
        cluster, victim = self._cluster, self._cluster.victim(target)
        match verb:
            case "kill" if victim:
                cluster.crash(victim)
            case "freeze" if victim:
                cluster.freeze(victim, self._freeze_seconds)
            case "flush":
                cluster.redis.connection_pool.disconnect()  # Redis may have been restarted
                cluster.redis.flushdb()
            case "restart":
                cluster.servers.restart(target)
            case "double":
                return self._double_messages()
            case _:
                return False
        return True

    def _double_messages(self):
        """Those of every open step, and some of steps that are done."""
        rows = self._cluster.sql(
            "SELECT kind, run_id, thread_id, seq, hop FROM steps WHERE state <> 'done' OR random() < 0.02"
        )
        with closing(Broker(self._cluster.broker_url)) as broker:
            broker.announce([Ready(row.kind, StepId(*row[1:])) for row in rows] * 2)
        return bool(rows)
