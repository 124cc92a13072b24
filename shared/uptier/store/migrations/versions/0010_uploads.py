"""Uploaded files, and people's corrections of cells."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

Id = sa.Text(collation="C")
Moment = sa.DateTime(timezone=True)


def _of_a_document() -> sa.ForeignKeyConstraint:
    parent = ["documents.tenant", "documents.user_id", "documents.id"]
    return sa.ForeignKeyConstraint(["tenant", "user_id", "document_id"], parent, ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "uploads",
        sa.Column("tenant", Id, primary_key=True),
        sa.Column("user_id", Id, primary_key=True),
        sa.Column("id", Id, primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("document_id", Id),
        sa.Column("problem", sa.Text()),
        sa.Column("used_at", Moment, server_default=sa.text("now()"), nullable=False),
        _of_a_document(),
    )
    op.create_index("uploads_by_age", "uploads", ["used_at", "id"])
    op.create_index("uploads_by_document", "uploads", ["document_id", "tenant", "user_id"])
    op.create_table(
        "checks",
        sa.Column("document_id", Id, primary_key=True),
        sa.Column("tenant", Id, primary_key=True),
        sa.Column("user_id", Id, primary_key=True),
        sa.Column("question", Id, primary_key=True),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        _of_a_document(),
    )
