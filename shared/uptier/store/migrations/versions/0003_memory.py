"""Long-term facts, session scratch, and the memory worker's queue."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.Text(collation="C")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "facts",
        sa.Column("id", ID, primary_key=True),
        sa.Column("tenant", ID, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("source_run", ID),
        sa.Column("local_only", sa.Boolean(), nullable=False),
        sa.Column("created_at", MOMENT, server_default=sa.func.now(), nullable=False),
        sa.Column("refreshed_at", MOMENT, server_default=sa.func.now(), nullable=False),
        sa.Column("expires_at", MOMENT, nullable=False),
        sa.Column("superseded_by", ID),
    )
    op.create_index("facts_by_owner", "facts", ["tenant", "user_id", "kind"])
    op.create_index("facts_by_expiry", "facts", ["expires_at"])
    op.create_table(
        "scratch",
        sa.Column("session_id", ID, sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("expires_at", MOMENT, nullable=False),
    )
    op.create_index("scratch_by_expiry", "scratch", ["expires_at"])
    op.execute("INSERT INTO queues (name) VALUES ('memory')")
