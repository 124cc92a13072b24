"""Runs that are to start later, and what retention needs to find old rows."""

from sqlalchemy import (
    CheckConstraint,
    Column,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    func,
    text,
)

from uptier.store.tables.base import Id, Moment, belongs_to, metadata, owner, required
from uptier.store.tables.loop import runs
from uptier.store.tables.memory import promotions
from uptier.store.tables.review import documents, review_files, reviews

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

documents.append_column(Column("stored_at", Moment, nullable=False, server_default=func.now()))
Index("documents_by_age", documents.c.stored_at, documents.c.id)
Index("runs_by_end", runs.c.finished_at, postgresql_where=text("finished_at IS NOT NULL"))
Index("reviews_by_age", reviews.c.created_at)
Index("review_files_by_document", review_files.c.document_id, review_files.c.review_id)
Index("promotions_by_errand", promotions.c.errand_id, postgresql_where=text("errand_id IS NOT NULL"))
