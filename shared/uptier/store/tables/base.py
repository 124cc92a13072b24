"""What the tables are made of."""

from typing import Any

from sqlalchemy import (
    Column,
    DateTime,
    ForeignKey,
    MetaData,
    Text,
    text,
)

metadata = MetaData()

Id = Text(collation="C")
Moment = DateTime(timezone=True)


def required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text(default) if default else None)


def belongs_to(table: str, *, primary_key: bool = False) -> Column[str]:
    parent = ForeignKey(f"{table}s.id", ondelete="CASCADE")
    return Column(f"{table}_id", Id, parent, nullable=False, primary_key=primary_key)


def owner() -> list[Column[Any]]:
    """Whose row it is. A run without a user has the empty string."""
    return [required("tenant", Id), required("user_id", Id)]
