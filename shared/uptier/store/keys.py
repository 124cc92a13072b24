"""Keys, found by the hash of their secret."""

from typing import Any

from sqlalchemy import ColumnElement, Update, delete, exists, func, insert, select, update

from uptier.store.query import Connection, Query, Statement, arg, seconds
from uptier.store.tables.access import keys
from uptier_schemas.keys import Key, Role, Use

_FIELDS = (
    *keys.c["name", "tenant", "role", "created_at", "expires_at", "revoked_at"],
    func.coalesce(keys.c.parent_id, keys.c.id).label("id"),  # a browser acts as the key that signed it in
    func.nullif(keys.c.user_id, "").label("user"),
)


def _first(rows: list[Any]) -> Key | None:
    return Key(**rows[0]._asdict()) if rows else None


@Query
def _add() -> Statement:
    names = ("id", "tenant", "user_id", "role", "name", "use", "hash", "parent_id")
    values = {name: arg(name) for name in names} | {"expires_at": func.now() + seconds("seconds")}
    lapsed = delete(keys).where(keys.c.tenant == arg("tenant"), keys.c.use != "api", ~_is_current(keys))
    return insert(keys).values(values).returning(*_FIELDS).add_cte(lapsed.cte("lapsed"))


def add(
    connection: Connection,
    *,
    id: str,
    hash: str,
    tenant: str,
    user_id: str,
    role: Role,
    name: str,
    use: Use,
    parent_id: str | None,
    seconds: float | None,
) -> Key:
    who = {"tenant": tenant, "user_id": user_id, "role": role, "name": name, "parent_id": parent_id}
    added = find(connection, hash, use) or _first(  # found if an earlier try's answer was lost
        _add(connection, id=id, hash=hash, use=use, seconds=seconds, **who)
    )
    assert added
    return added


def _is_current(key: Any) -> ColumnElement[bool]:
    current: ColumnElement[bool] = key.c.revoked_at.is_(None) & (
        func.coalesce(key.c.expires_at, "infinity") > func.now()
    )
    return current


def _is_meant() -> ColumnElement[bool]:
    parent = keys.alias("parent")
    has_lapsed = exists().where(parent.c.id == keys.c.parent_id, ~_is_current(parent))
    return (keys.c.hash == arg("hash")) & (keys.c.use == arg("use")) & _is_current(keys) & ~has_lapsed


@Query
def _find() -> Statement:
    return select(*_FIELDS).where(_is_meant())


def find(connection: Connection, hash: str, use: Use) -> Key | None:
    return _first(_find(connection, hash=hash, use=use))


@Query
def _take() -> Statement:
    return delete(keys).where(_is_meant()).returning(*_FIELDS)


def take(connection: Connection, hash: str, use: Use) -> Key | None:
    """Find it, and see to it that nobody else does."""
    return _first(_take(connection, hash=hash, use=use))


@Query
def _listed() -> Statement:
    own = select(*_FIELDS).where(keys.c.tenant == arg("tenant"), keys.c.use == "api")
    return own.order_by(keys.c.created_at.desc())


def listed(connection: Connection, tenant: str) -> list[Key]:
    return [Key(**row._asdict()) for row in _listed(connection, tenant=tenant)]


def _revoking() -> Update:
    return update(keys).values(revoked_at=func.coalesce(keys.c.revoked_at, func.now()))


@Query
def _revoke() -> Statement:
    return _revoking().where(keys.c.id == arg("id")).returning(*_FIELDS)


def revoke(connection: Connection, key_id: str) -> Key | None:
    return _first(_revoke(connection, id=key_id))


@Query
def _revoke_browsers() -> Statement:
    return _revoking().where(keys.c.tenant == arg("tenant"), keys.c.use != "api").returning(keys.c.id)


def revoke_browsers(connection: Connection, tenant: str) -> int:
    return len(_revoke_browsers(connection, tenant=tenant))


@Query
def _erase() -> Statement:
    return delete(keys).where(keys.c.tenant == arg("tenant"), keys.c.user_id == arg("user_id"))


def erase(connection: Connection, tenant: str, user_id: str) -> None:
    _erase(connection, tenant=tenant, user_id=user_id)
