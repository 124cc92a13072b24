"""Schedules, and what retention needs to find old rows."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ID = sa.Text(collation="C")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "schedules",
        sa.Column("id", ID, primary_key=True),
        sa.Column("tenant", ID, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("name", ID, nullable=False),
        sa.Column("template", sa.Text(), nullable=False),
        sa.Column("snapshot_id", ID, sa.ForeignKey("snapshots.id"), nullable=False),
        sa.Column("cron", sa.Text()),
        sa.Column("at", MOMENT),
        sa.Column("time_zone", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), server_default=sa.text("'active'"), nullable=False),
        sa.Column("next_at", MOMENT),
        sa.Column("last_at", MOMENT),
        sa.Column("last_run", ID),
        sa.Column("problem", sa.Text()),
        sa.Column("started", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("skipped", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("refused", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.UniqueConstraint("tenant", "name"),
        sa.CheckConstraint("(cron IS NULL) <> (at IS NULL)", name="schedules_timing"),
        sa.CheckConstraint(
            "CASE WHEN next_at IS NULL THEN status IN ('paused', 'done', 'refused') "
            "ELSE status = 'active' END",
            name="schedules_status",
        ),
    )
    op.create_table(
        "schedule_files",
        sa.Column("schedule_id", ID, sa.ForeignKey("schedules.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
    )
    op.add_column("documents", sa.Column("stored_at", MOMENT, server_default=sa.func.now(), nullable=False))
    op.create_index("documents_by_age", "documents", ["stored_at", "id"])
    op.create_index("reviews_by_age", "reviews", ["created_at"])
    op.create_index("review_files_by_document", "review_files", ["document_id", "review_id"])
    for name, table, column, condition in (
        ("schedules_due", "schedules", "next_at", "next_at IS NOT NULL"),
        ("schedules_ended", "schedules", "last_at", "status IN ('done', 'refused')"),
        ("runs_by_end", "runs", "finished_at", "finished_at IS NOT NULL"),
        ("promotions_by_errand", "promotions", "errand_id", "errand_id IS NOT NULL"),
    ):
        op.create_index(name, table, [column], postgresql_where=sa.text(condition))
