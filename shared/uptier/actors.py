"""Who is acting, for the record."""

import getpass

from uptier_schemas.base import storable
from uptier_schemas.keys import Actor


def login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None


def actor_of(by: str | Actor | None) -> Actor:
    """By default, whoever runs this process."""
    return by if isinstance(by, Actor) else Actor(name=storable(by or login_name() or "unknown"))


def name_of(by: str | Actor | None) -> str | None:
    """For the HTTP API, which records the key by itself."""
    return by.name if isinstance(by, Actor) else by
