"""Runs that are to start later."""

from sqlalchemy import (
    CheckConstraint,
    Column,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from uptier.store.tables.base import Id, Moment, belongs_to, metadata, owner, required

schedules = Table(
    "schedules",
    metadata,
    Column("id", Id, primary_key=True),
    *owner(),
    required("name", Id),
    required("template", Text),
    Column("snapshot_id", Id, ForeignKey("snapshots.id"), nullable=False),
    Column("cron", Text),
    Column("at", Moment),
    required("time_zone", Text),
    required("status", Text, "'active'"),
    Column("next_at", Moment),
    Column("last_at", Moment),
    Column("last_run", Id),
    Column("problem", Text),
    *(required(outcome, Integer, "0") for outcome in ("started", "skipped", "refused")),
    UniqueConstraint("tenant", "name"),
    CheckConstraint("(cron IS NULL) <> (at IS NULL)", name="schedules_timing"),
    CheckConstraint(
        "CASE WHEN next_at IS NULL THEN status IN ('paused', 'done', 'refused') ELSE status = 'active' END",
        name="schedules_status",
    ),
    Index("schedules_due", "next_at", postgresql_where=text("next_at IS NOT NULL")),
    Index("schedules_ended", "last_at", postgresql_where=text("status IN ('done', 'refused')")),
)

schedule_files = Table(
    "schedule_files",
    metadata,
    belongs_to("schedule", primary_key=True),
    Column("position", Integer, primary_key=True),
    required("name", Text),
    required("text", Text),
)
