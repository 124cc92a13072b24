"""Long-term memory: single facts, each one user's or the tenant's."""

from datetime import datetime
from typing import Literal

from uptier_schemas.base import Contract

Kind = Literal["instruction", "preference", "decision", "profile", "knowledge"]
"""An instruction is a standing preference, which reaches every run. Knowledge is the whole tenant's."""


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
