"""Keys, and what people have ruled on tool calls."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Id = sa.Text(collation="C")
Moment = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "keys",
        sa.Column("id", Id, primary_key=True),
        sa.Column("tenant", Id, nullable=False),
        sa.Column("user_id", Id, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("use", sa.Text(), nullable=False),
        sa.Column("hash", Id, nullable=False, unique=True),
        sa.Column("parent_id", Id, sa.ForeignKey("keys.id", ondelete="CASCADE")),
        sa.Column("created_at", Moment, server_default=sa.text("now()"), nullable=False),
        sa.Column("expires_at", Moment),
        sa.Column("revoked_at", Moment),
        sa.CheckConstraint("(role = 'user') = (user_id <> '')", name="keys_user"),
    )
    op.create_index("keys_by_tenant", "keys", ["tenant", "user_id"])
    op.create_table(
        "rulings",
        sa.Column("run_id", Id, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("thread_id", Id, primary_key=True),
        sa.Column("seq", sa.Integer(), primary_key=True),
        sa.Column("at", Moment, primary_key=True),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("key_id", Id),
        sa.Column("arguments", sa.Text()),
    )
