"""Time whole searches, the query's embedding and Postgres included, while the other users multiply."""

import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context

import numpy as np

from benchmarks.memory.quality import remember, search
from uptier.memory.index import open_index
from uptier.memory.longterm import LongTerm
from uptier.memory.shelves import point_of
from uptier.store.database import Database
from uptier.store.facts import Owner, label_of

FACTS_EACH = 1000
_QUERIES = 300
_TENANT, _USER = "latency", "user-0"
_COPY = """
    WITH owner AS (INSERT INTO owners (tenant, user_id) VALUES (%(tenant)s, %(other)s))
    INSERT INTO facts (id, tenant, user_id, kind, text, gist, source_run, local_only, expires_at)
    SELECT id || %(other)s, tenant, %(other)s, kind, text, gist, source_run, local_only, expires_at
    FROM facts WHERE tenant = %(tenant)s AND user_id = %(user)s RETURNING id
"""


class Crowd:
    """One user with real facts and vectors, among others with copies of those facts and random vectors."""

    def __init__(self, config, database, embedder, corpora):
        self._config, self._database, self._embedder = config, database, embedder
        self._queries = [each.text for corpus in corpora for each in corpus.questions][:_QUERIES]
        self._users = 1
        passages, stored = (each for corpus in corpora for each in corpus.passages), set()
        with closing(LongTerm(config, database, embedder)) as memory:
            while len(stored) < FACTS_EACH:
                passage = next(passages)
                stored.add(remember(memory, _TENANT, _USER, passage.text, passage.run)[0].id)
            memory.reindex(_TENANT)

    def grow_to(self, facts):
        random, dimensions = np.random.default_rng(facts), self._embedder.embed(["Any text."]).shape[1]
        with closing(open_index(self._config, self._embedder.identity())) as index:
            for number in range(self._users, facts // FACTS_EACH):
                other = Owner(_TENANT, f"user-{number}")
                points = [point_of(fact_id) for (fact_id,) in self._database.run(_copy_facts, other.user)]
                vectors = random.standard_normal((len(points), dimensions), np.float32)
                index.add(label_of(other), points, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
            index.save()
        self._users = facts // FACTS_EACH

    def measure(self):
        """In milliseconds, and in a new process, whose first search has to import and load everything."""
        with ProcessPoolExecutor(1, get_context("spawn")) as worker:
            times = worker.submit(_time_all, self._config, self._queries).result()
        wall, cpu = 1000 * times[1:].T
        percentiles = {
            "p50": np.median(wall),
            "p95": np.percentile(wall, 95),
            "cpu_p95": np.percentile(cpu, 95),
        }
        return {**percentiles, "first": 1000 * times[0, 0]}


def _copy_facts(connection, other):
    return connection.execute(_COPY, {"tenant": _TENANT, "user": _USER, "other": other}).fetchall()


def _time_all(config, queries):
    with closing(LongTerm(config, Database(config.database_url))) as memory:
        return np.array([_timed(memory, query) for query in queries])


def _timed(memory, query):
    wall, cpu = time.perf_counter(), time.process_time()
    search(memory, _TENANT, _USER, query, 10)
    return time.perf_counter() - wall, time.process_time() - cpu
