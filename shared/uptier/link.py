"""A client's way to its servers: the configured ones, or the local stack, which is started when needed."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from uptier.errors import ConfigError, RefusedError, UnreachableError
from uptier.home import Need
from uptier.ladder import check_keys
from uptier.store import admission
from uptier.store.database import Database
from uptier.store.migrations import migrate
from uptier_schemas.config import Addresses, Config
from uptier_schemas.decisions import Ready

if TYPE_CHECKING:
    from uptier.broker import Broker

_PATIENCE_SECONDS = 30  # for a Postgres that has answered before, and so is probably restarting

StartStack = Callable[[Config, Need], Addresses]


def start_stack_in_subprocess(config: Config, need: Need) -> Addresses:
    """The stack belongs to the workers' package, which the library does not import."""
    command = [sys.executable, "-P", "-m", "uptier_workers.stack", need]
    done = subprocess.run(
        command, input=config.model_dump_json().encode(), stdout=subprocess.PIPE, check=False
    )
    if done.returncode == 0:
        return Addresses.model_validate_json(done.stdout)
    problem = json.loads(
        done.stdout or '{"code": "unreachable", "message": "The local stack did not start."}'
    )
    kinds = {kind.code: kind for kind in (ConfigError, RefusedError)}
    raise kinds.get(problem["code"], UnreachableError)(problem["message"])


class Link:
    def __init__(self, config: Config, start_stack: StartStack) -> None:
        self._config = config
        self._start_stack = start_stack
        self._met: dict[Need, Addresses] = {}

    def require(self, need: Need) -> Addresses:
        if self._has_gone_down():
            self._met.clear()
        if need not in self._met:
            self._met[need] = self._met.get("own-workers") or self._meet(need)
        return self._met[need]

    def _has_gone_down(self) -> bool:
        """`uptier down` takes the local Redis's socket with it."""
        local = self._met.get("servers") if self._config.uses_local_stack else None
        return bool(local and not Path(unquote(local.broker_url.partition("://")[2])).exists())

    def _meet(self, need: Need) -> Addresses:
        addresses = self._config.addresses
        if addresses is None:
            if need == "own-workers":
                check_keys(self._config)
            return self._start_stack(self._config, need)
        if need == "servers":
            migrate(
                addresses.database_url, upgrade=False
            )  # an upgrade is for the workers, or an operator, to make
        elif need == "own-workers":
            self.broker.check()
        return addresses

    @property
    def database(self) -> Database:
        self.require("servers")
        return self._database

    @cached_property
    def _database(self) -> Database:
        return Database(self.require("servers").database_url, patience_seconds=_PATIENCE_SECONDS)

    @cached_property
    def broker(self) -> "Broker":
        from uptier.broker import Broker  # or a command that only reads would wait for Redis's client to load

        return Broker(self.require("servers").broker_url)

    def dispatch(self, steps: list[Ready]) -> None:
        """Announce these steps, and those of any run that there is now a place for."""
        self.broker.announce(steps + self.database.run(admission.admit, self._config.workers.max_active_runs))

    def close(self) -> None:
        for name in ("_database", "broker"):
            if name in vars(self):
                vars(self).pop(name).close()
