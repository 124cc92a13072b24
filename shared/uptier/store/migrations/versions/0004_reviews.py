"""Document reviews, budgets that runs share, and calls that wait in a provider's batch."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.Text(collation="C")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("runs", sa.Column("review_id", ID))
    op.create_index(
        "runs_by_review", "runs", ["review_id"], postgresql_where=sa.text("review_id IS NOT NULL")
    )
    op.add_column("calls", sa.Column("lease", sa.BigInteger()))
    op.create_table(
        "budgets",
        sa.Column("id", ID, primary_key=True),
        sa.Column("limit_usd", sa.Numeric(), nullable=False),
        sa.Column("held_usd", sa.Numeric(), server_default=sa.text("0"), nullable=False),
        sa.Column("spent_usd", sa.Numeric(), server_default=sa.text("0"), nullable=False),
        sa.Column("counted_at", MOMENT, server_default=sa.text("'epoch'"), nullable=False),
    )
    op.create_table(
        "documents",
        sa.Column("tenant", ID, primary_key=True),
        sa.Column("user_id", ID, primary_key=True),
        sa.Column("id", ID, primary_key=True),
        sa.Column("source", ID),
        sa.Column("chars", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("layout", sa.Text(), nullable=False),
    )
    op.create_index("documents_by_source", "documents", ["source", "tenant", "user_id"])
    op.create_table(
        "reviews",
        sa.Column("id", ID, primary_key=True),
        sa.Column("tenant", ID, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("reader", ID, nullable=False),
        sa.Column("questions", sa.Text(), nullable=False),
        sa.Column("sample_of", sa.Integer()),
        sa.Column("created_at", MOMENT, server_default=sa.func.now(), nullable=False),
    )
    op.create_index("reviews_by_tenant", "reviews", ["tenant", "created_at"])
    op.create_table(
        "review_files",
        sa.Column("review_id", ID, sa.ForeignKey("reviews.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("document_id", ID),
        sa.Column("problem", sa.Text()),
        sa.Column("awaits", sa.Text(), server_default="[]", nullable=False),
    )
    op.create_table(
        "readings",
        sa.Column("run_id", ID, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("tenant", ID, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("document_id", ID, nullable=False),
        sa.Column("reader", ID, nullable=False),
        sa.Column("questions", sa.Text(), nullable=False),
    )
    op.create_index("readings_by_document", "readings", ["document_id", "tenant", "user_id", "reader"])
    op.create_table(
        "cells",
        sa.Column("run_id", ID, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("question", ID, primary_key=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "batches",
        sa.Column("id", ID, primary_key=True),
        sa.Column("tier", sa.Text(), nullable=False),
        sa.Column("provider_id", sa.Text()),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("created_at", MOMENT, server_default=sa.func.now(), nullable=False),
        sa.Column("due_at", MOMENT, nullable=False),
    )
    op.create_table(
        "batch_entries",
        sa.Column("run_id", ID, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("thread_id", ID, primary_key=True),
        sa.Column("call_id", ID, nullable=False, unique=True),
        sa.Column("tier", sa.Text(), nullable=False),
        sa.Column("body", sa.Text()),
        sa.Column("batch_id", ID),
        sa.Column("reply", sa.Text()),
        sa.Column("error_code", sa.Text()),
        sa.Column("error", sa.Text()),
    )
    op.create_index("batch_entries_by_batch", "batch_entries", ["batch_id"])
