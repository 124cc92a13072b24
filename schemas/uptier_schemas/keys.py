"""Keys: who may call the HTTP API or open the dashboard, and as whom."""

from datetime import datetime
from typing import Literal

from uptier_schemas.base import Contract

Role = Literal["service", "user", "monitor"]
"""It acts for any user of its tenant; or for one; or it only reads the health and the metrics."""
Use = Literal["api", "link", "browser"]
"""A bearer key; a sign-in link, which works once; or the cookie of a browser that has signed in."""


class Key(Contract):
    id: str
    name: str
    tenant: str
    role: Role
    user: str | None
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class NewKey(Key):
    key: str
    """The secret. Only its hash is stored, so it is never shown again."""


class Actor(Contract):
    """Who approved a call or corrected a cell."""

    name: str
    key_id: str | None = None
    """None for a client that reaches Postgres itself."""
