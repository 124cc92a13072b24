"""Long-term memory: single facts, each one user's or the tenant's."""

from datetime import datetime
from typing import Literal

from uptier_schemas.base import Contract, storable

MAX_DAYS = 36_500
MAX_QUERY_CHARS = 2000

Kind = Literal["instruction", "preference", "decision", "profile", "knowledge"]
"""An instruction is a standing preference, which reaches every run. Knowledge is the whole tenant's."""
Effect = Literal["added", "refreshed", "superseded"]
"""A stated fact was new; or repeated one; or took the place of another."""


class Remembered(Contract):
    """A fact as a run was given it."""

    id: str
    text: str
    kind: Kind
    refreshed_at: datetime


class Fact(Remembered):
    user: str | None
    """None in the knowledge base."""
    source_run: str | None
    """None if a person added it."""
    local_only: bool
    """It came from a `local_only` session, and is recalled only in such sessions."""
    created_at: datetime
    expires_at: datetime
    superseded_by: str | None


class Recall(Contract):
    """What long-term memory gave one run."""

    facts: tuple[Remembered, ...] = ()
    unavailable: str | None = None
    """Why there was no search. Standing instructions come from Postgres, so they are given even then."""
    withdraws: bool = False
    """A fact that an earlier run of the session was given is now replaced, forgotten or expired."""


class Inquiry(Contract):
    """What a client asks of the memory worker: a search, or without a query, to index the tenant anew."""

    tenant: str
    user: str = ""
    query: str | None = None
    limit: int = 0


class Answer(Contract):
    ids: list[str] = []
    indexed: int = 0
    error: str | None = None


def excerpt_of(query: str, chars: int = MAX_QUERY_CHARS) -> str:
    """A long task says what it wants at its start or at its end."""
    half, query = chars // 2, query.strip()
    return storable(query if len(query) <= chars else f"{query[: half - 1]} {query[-half:]}")
