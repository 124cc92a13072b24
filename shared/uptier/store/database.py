"""Connections to Postgres, lent for one statement or one transaction and replaced when they die."""

import time
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from uptier.errors import ConfigError, UnreachableError
from uptier.pool import Pool
from uptier.store.query import Connection

P = ParamSpec("P")
R = TypeVar("R")

SCHEMA = "uptier"
_POOL_SIZE = 8
_CONNECTION_LOST = (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout)


# Every statement goes by an index, and its plan is kept. A plan made while a table is small would scan it,
# so scans are discouraged, and plans are dropped now and then in case one slips through as the table grows.
_SESSION = f"""
    SET search_path = {SCHEMA}; SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan; SET jit = off;
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET idle_in_transaction_session_timeout = '20s'  -- a frozen worker must not keep its row locks
"""
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}


def connect(url: str) -> Connection:
    try:
        settings = conninfo_to_dict(url.replace("postgresql+psycopg://", "postgresql://", 1))
    except psycopg.ProgrammingError:
        raise ConfigError("database_url must look like postgresql://user:password@host:5432/name.") from None
    options = {**_DEFAULTS, **settings, "client_encoding": "utf8"}
    return Connection.connect(autocommit=True, prepare_threshold=None, application_name="uptier", **options)  # type: ignore[arg-type]


def unreachable(error: psycopg.Error) -> UnreachableError:
    cause = str(error).partition("\n")[0]
    return UnreachableError(
        f"Cannot reach Postgres ({cause}). Check database_url, and that the server is up."
    )


class Database:
    def __init__(self, url: str, *, patience_seconds: float = 0) -> None:
        self._url = url
        self._patience_seconds = patience_seconds
        self._pool = Pool(self._open, _POOL_SIZE, broken_by=_CONNECTION_LOST)

    def run(self, work: Callable[Concatenate[Connection, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call `work` with a connection on which each statement commits, unless it opens a transaction.

        If the connection dies, `work` is called again on a new one, so it must be safe to repeat: the
        commit may have happened although its answer was lost.
        """
        give_up_at = time.monotonic() + self._patience_seconds
        failures = 0
        while True:
            try:
                with self._pool.borrow() as connection:
                    connection.replan_if_stale()
                    return work(connection, *args, **kwargs)
            except _CONNECTION_LOST as error:
                if failures and time.monotonic() > give_up_at:
                    raise unreachable(error) from None
                time.sleep(min(0.1 * failures, 1))
                failures += 1

    def close(self) -> None:
        self._pool.close()

    def _open(self) -> Connection:
        connection = connect(self._url)
        connection.execute(_SESSION)
        return connection
