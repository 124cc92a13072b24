"""`Client.monitor`: what the health checks and the metrics read. A tenant of None is all of them."""

from functools import cached_property

from uptier.broker import Broker
from uptier.link import Link
from uptier.store import spending, sweeps
from uptier.store.database import Database
from uptier_schemas.config import Addresses, Config
from uptier_schemas.costs import Totals
from uptier_schemas.health import Health


class Monitor:
    def __init__(self, config: Config, link: Link) -> None:
        self._config, self._link = config, link

    def health(self, tenant: str | None) -> Health:
        """One tenant is shown its own runs and the queues, but not the workers."""
        return self._link.database.run(sweeps.health, self._config.workers.silence_seconds, tenant)

    def totals(self, tenant: str | None) -> list[Totals]:
        return [each for each in self._link.database.run(spending.totals) if tenant in (None, each.tenant)]

    def check_postgres(self) -> None:
        self._database.run(lambda connection: connection.execute("SELECT"))

    def check_broker(self) -> None:
        self._broker.check()

    @cached_property
    def _database(self) -> Database:
        """Checks have connections of their own, so that they neither wait for busy ones nor try again."""
        return Database(self._addresses.database_url)

    @cached_property
    def _broker(self) -> Broker:
        return Broker(self._addresses.broker_url)

    @property
    def _addresses(self) -> Addresses:
        return self._config.addresses or self._link.require("servers")
