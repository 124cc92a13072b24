"""The workers, as each last reported itself."""

from sqlalchemy import Boolean, Column, Double, Integer, Table, Text

from uptier.store.tables.base import Id, Moment, metadata, required

workers = Table(
    "workers",
    metadata,
    Column("id", Id, primary_key=True),
    required("host", Text),
    required("pid", Integer),
    required("queues", Text),  # sorted, with commas between
    required("steps", Integer),
    required("is_full", Boolean),
    required("is_draining", Boolean),
    required("unheard_seconds", Double),  # how long it had had no word from the broker
    required("started_at", Moment, "now()"),
    required("seen_at", Moment, "now()"),
)
