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
        sa.Column("number", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("gist", ID, server_default="", nullable=False),
    )
    op.create_index("facts_by_owner", "facts", ["tenant", "user_id", "kind"])
    op.create_index("facts_by_gist", "facts", ["gist", "tenant", "user_id"])
    op.create_index("facts_by_expiry", "facts", ["expires_at"])
    op.create_table(
        "owners",
        sa.Column("tenant", ID, primary_key=True),
        sa.Column("user_id", ID, primary_key=True),
        sa.Column("version", sa.BigInteger(), server_default=sa.text("1"), nullable=False),
        sa.Column("changed_at", MOMENT, server_default=sa.func.now(), nullable=False),
        sa.Column("forgot_at", MOMENT),
    )
    op.create_index("owners_by_change", "owners", ["changed_at"])
    op.create_table(
        "inquiries",
        sa.Column("id", ID, primary_key=True),
        sa.Column("question", sa.Text()),
        sa.Column("answer", sa.Text()),
        sa.Column("attended_at", MOMENT),
        sa.Column("awaited_at", MOMENT, server_default=sa.func.now(), nullable=False),
        prefixes=["UNLOGGED"],
    )
    op.create_table(
        "promotions",
        sa.Column("run_id", ID, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("attempts", sa.SmallInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("overtaken", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("errand_id", ID),
        sa.Column("shown", sa.Text(), server_default="[]", nullable=False),
        sa.Column("small_model", sa.Boolean(), server_default=sa.false(), nullable=False),
    )
    op.create_table(
        "scratch",
        sa.Column("session_id", ID, sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("expires_at", MOMENT, nullable=False),
    )
    op.create_index("scratch_by_expiry", "scratch", ["expires_at"])
    op.execute("INSERT INTO queues (name) VALUES ('memory')")
