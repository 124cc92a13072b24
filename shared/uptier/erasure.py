"""Erase all of one user's data."""

from uptier.errors import RefusedError
from uptier.link import Link
from uptier_schemas.config import Config


def erase(config: Config, link: Link, tenant: str, user: str) -> dict[str, int]:
    raise RefusedError("This version cannot erase a user's data.")
