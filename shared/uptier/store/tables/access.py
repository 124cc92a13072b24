"""Keys, and what people have ruled on tool calls."""

from sqlalchemy import CheckConstraint, Column, ForeignKey, Index, Integer, Table, Text

from uptier.store.tables.base import Id, Moment, belongs_to, metadata, owner, required

keys = Table(
    "keys",
    metadata,
    Column("id", Id, primary_key=True),
    *owner(),
    required("role", Text),
    required("name", Text),
    required("use", Text),
    Column("hash", Id, nullable=False, unique=True),
    Column("parent_id", Id, ForeignKey("keys.id", ondelete="CASCADE")),  # the key that signed a browser in
    required("created_at", Moment, "now()"),
    Column("expires_at", Moment),
    Column("revoked_at", Moment),
    CheckConstraint("(role = 'user') = (user_id <> '')", name="keys_user"),
    Index("keys_by_tenant", "tenant", "user_id"),
)

rulings = Table(
    "rulings",
    metadata,
    belongs_to("run", primary_key=True),
    Column("thread_id", Id, primary_key=True),
    Column("seq", Integer, primary_key=True),
    Column("at", Moment, primary_key=True),
    required("action", Text),
    required("actor", Text),
    Column("key_id", Id),
    Column("arguments", Text),  # if they were edited
)
