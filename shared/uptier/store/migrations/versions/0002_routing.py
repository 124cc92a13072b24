"""Router bundles, routing decisions, runs' purposes, and what is needed to price the cache."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.Text(collation="C")


def upgrade() -> None:
    op.add_column("runs", sa.Column("purpose", sa.Text(), server_default=sa.text("'work'"), nullable=False))
    op.add_column("steps", sa.Column("decision", sa.Text()))
    for name, default in (("output_tokens", "0"), ("ttl_seconds", "300"), ("long_waits", "0")):
        op.add_column(
            "threads",
            sa.Column(f"affinity_{name}", sa.Integer(), server_default=sa.text(default), nullable=False),
        )
    for name in ("input_usd", "cache_read_usd", "cache_write_usd", "output_usd", "baseline_usd"):
        op.add_column("calls", sa.Column(name, sa.Numeric()))
    op.create_table(
        "bundles",
        sa.Column("id", ID, primary_key=True),
        sa.Column("archive", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "activations",
        sa.Column("tenant", ID, primary_key=True),
        sa.Column("number", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column("live", ID, nullable=False),
        sa.Column("shadow", ID),
        sa.Column("activated_at", sa.DateTime(timezone=True), server_default=sa.func.now(), nullable=False),
    )
