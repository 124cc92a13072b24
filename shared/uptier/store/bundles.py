"""Router bundles, and which of them each tenant has put to work."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, LargeBinary, Select, delete, func, select
from sqlalchemy.dialects.postgresql import Insert, insert

from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import activations, bundles
from uptier_schemas.routing import STARTER


class Activation(NamedTuple):
    live: str = STARTER
    shadow: str | None = None
    activated_at: datetime | None = None
    number: int = 0


def in_force(tenant: ColumnElement[str], *columns: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    return (
        select(*columns).where(activations.c.tenant == tenant).order_by(activations.c.number.desc()).limit(1)
    )


@Query
def _current() -> Statement:
    return in_force(arg("tenant"), *activations.c[Activation._fields])


def current(connection: Connection, tenant: str) -> Activation:
    return next((Activation(*row) for row in _current(connection, tenant=tenant)), Activation())


@Query
def _save() -> Insert:
    return insert(bundles).values(id=arg("id"), archive=arg("archive", LargeBinary)).on_conflict_do_nothing()


def save(connection: Connection, bundle: str, archive: bytes) -> None:
    _save(connection, id=bundle, archive=b"\\x" + archive.hex().encode())


@Query
def _archive() -> Statement:
    return select(bundles.c.archive).where(bundles.c.id == arg("id"))


def archive(connection: Connection, bundle: str) -> bytes:
    """Empty for the starter, which comes with the code."""
    return b"" if bundle == STARTER else bytes(_archive(connection, id=bundle)[0].archive)


@Query
def _take_turn() -> Statement:
    return select(func.pg_advisory_xact_lock(func.hashtextextended(arg("tenant"), 1)))


@Query
def _push() -> Insert:
    return insert(activations).values(tenant=arg("tenant"), live=arg("live"), shadow=arg("shadow"))


def activate(connection: Connection, tenant: str, bundle: str, as_shadow: bool) -> None:
    """A shadow that goes live stops being the shadow. Activating what is active changes nothing."""
    with connection.transaction():
        _take_turn(connection, tenant=tenant)
        was = current(connection, tenant)
        live, shadow = (was.live, bundle) if as_shadow else (bundle, was.shadow)
        shadow = None if shadow == live else shadow
        if (live, shadow) != (was.live, was.shadow):
            _push(connection, tenant=tenant, live=live, shadow=shadow)


@Query
def _pop() -> Statement:
    return delete(activations).where(
        activations.c.tenant == arg("tenant"),
        activations.c.number == arg("number", activations.c.number.type),
    )


def roll_back(connection: Connection, tenant: str, activation: Activation) -> None:
    _pop(connection, tenant=tenant, number=activation.number)
