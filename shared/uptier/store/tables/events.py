"""Changes of status, and webhooks. A trigger on `runs` fills the first two tables."""

from sqlalchemy import Column, Index, Integer, Numeric, Table, Text, Uuid, text

from uptier.store.tables.base import Id, Moment, belongs_to, metadata, required
from uptier.store.tables.loop import event_id

status_changes = Table(
    "status_changes",
    metadata,
    belongs_to("run", primary_key=True),
    event_id(primary_key=True),
    required("status", Text),
    required("at", Moment, "clock_timestamp()"),
)

deliveries = Table(
    "deliveries",
    metadata,
    belongs_to("run", primary_key=True),
    Column("id", Uuid, primary_key=True, server_default=text("gen_random_uuid()")),
    required("lane", Id),  # its host and tenant
    # How the run ended, which a retry would overwrite in its own row.
    required("finished_at", Moment),
    required("status", Text),
    required("cost_usd", Numeric),
    required("budget_usd", Numeric),
    Column("error_code", Text),
    Column("error", Text),
    required("attempts", Integer, "0"),
    Column("due_at", Moment, server_default=text("now()")),  # null once it is delivered or given up
    Column("delivered_at", Moment),
    Column("problem", Text),
    Index("deliveries_due", "lane", "due_at", postgresql_where=text("due_at IS NOT NULL")),
)

webhook_secrets = Table(
    "webhook_secrets",
    metadata,
    Column("tenant", Id, primary_key=True),
    required("secret", Text),
    Column("previous", Text),  # signs too, for a while after a rotation
    Column("previous_until", Moment),
)
