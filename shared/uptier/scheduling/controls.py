"""What a person can do with schedules."""

from uptier.intake import Intake
from uptier.link import Link
from uptier_schemas.config import Config


class Schedules:
    def __init__(self, config: Config, link: Link, intake: Intake, tenant: str) -> None:
        self._config, self._link, self._intake, self._tenant = config, link, intake, tenant
