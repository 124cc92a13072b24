"""`Client.keys`: make, list and revoke keys, and tell whose a secret is."""

import secrets
from hashlib import sha256
from typing import get_args

from uptier.errors import NotFoundError, RefusedError, unknown
from uptier.intake import parse_job
from uptier.link import Link
from uptier.store import keys
from uptier_schemas.base import storable
from uptier_schemas.decisions import new_id
from uptier_schemas.keys import Key, NewKey, Role, Use
from uptier_schemas.memory import MAX_DAYS

LINK_SECONDS = 3600
BROWSER_SECONDS = 14 * 86_400
_MAX_NAME_CHARS = 200


def _hash(secret: str) -> str:
    """A secret has 256 random bits, so a slow hash would add nothing."""
    return sha256(storable(secret).encode()).hexdigest()


class Keys:
    def __init__(self, link: Link, tenant: str) -> None:
        self._link, self._tenant = link, tenant

    def create(
        self,
        *,
        role: Role | None = None,
        user: str | None = None,
        name: str | None = None,
        days: float | None = None,
    ) -> NewKey:
        """A service key, or one for a `user` alone. It lasts for `days`, or until it is revoked."""
        role = role or ("service" if user is None else "user")
        if role not in get_args(Role):
            raise RefusedError(unknown("role", role, get_args(Role)))
        if (role == "user") != (user is not None):
            raise RefusedError('A key has a user if its role is "user", and only then.')
        if days is not None and not 0 < days <= MAX_DAYS:
            raise RefusedError(f"A key lasts for more than 0 and at most {MAX_DAYS:,} days.")
        return self._mint("api", self._tenant, role, user, name, days and days * 86_400)

    def list(self) -> list[Key]:
        """The newest first, with those that are revoked."""
        return self._link.database.run(keys.listed, self._tenant)

    def revoke(self, key_id: str) -> Key:
        """Of any tenant. It stops working at once, as do the browsers that it has signed in."""
        if revoked := self._link.database.run(keys.revoke, storable(key_id).strip()):
            return revoked
        raise NotFoundError("There is no key with that id. `uptier keys list` lists them.")

    def find(self, secret: str, use: Use = "api") -> Key | None:
        """Of any tenant. None if it is unknown, revoked or expired."""
        return self._link.database.run(keys.find, _hash(secret), use)

    def link(self, *, name: str | None = None, user: str | None = None) -> str:
        """The secret of a sign-in link."""
        role: Role = "service" if user is None else "user"
        return self._mint("link", self._tenant, role, user, name, LINK_SECONDS).key

    def sign_in(self, secret: str) -> NewKey | None:
        """Trade a link's secret or a key for a browser's own."""
        linked = self._link.database.run(keys.take, _hash(secret), "link")
        if (key := linked or self.find(secret)) is None:
            return None
        parent_id = None if linked else key.id
        return self._mint("browser", key.tenant, key.role, key.user, key.name, BROWSER_SECONDS, parent_id)

    def sign_out(self, secret: str) -> None:
        self._link.database.run(keys.take, _hash(secret), "browser")

    def sign_out_all(self) -> int:
        """Every browser of the tenant, and every link that is not used yet. Returns how many."""
        return self._link.database.run(keys.revoke_browsers, self._tenant)

    def _mint(
        self,
        use: Use,
        tenant: str,
        role: Role,
        user: str | None,
        name: str | None,
        seconds: float | None,
        parent_id: str | None = None,
    ) -> NewKey:
        key_id, secret = new_id("key"), f"upt_{secrets.token_urlsafe(32)}"
        user = parse_job({"task": "-", "user": user}).user
        if len(name := storable(name or user or key_id)) > _MAX_NAME_CHARS:
            raise RefusedError(f"A key's name has at most {_MAX_NAME_CHARS} characters.")
        key = self._link.database.run(
            keys.add,
            id=key_id,
            hash=_hash(secret),
            tenant=tenant,
            user_id=user or "",
            role=role,
            name=name,
            use=use,
            parent_id=parent_id,
            seconds=seconds,
        )
        return NewKey(**dict(key), key=secret)
