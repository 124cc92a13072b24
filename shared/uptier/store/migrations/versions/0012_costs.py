"""Sums for spending by day, and indexes for lists of runs. Beat sums up what is stored already."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

ID = sa.Text(collation="C")
TOKENS = ("input", "cache_read", "cache_write_5m", "cache_write_1h", "output")
AMOUNTS = ("cost", "estimated", "input", "cache_read", "cache_write", "output", "baseline")
COUNTS = ("runs", "elevated_runs", "decisions", "elevations", "failed_open")


def _place() -> list[sa.Column[Any]]:
    return [
        sa.Column("span_seconds", sa.Integer(), primary_key=True),
        sa.Column("is_total", sa.Boolean(), primary_key=True),
        sa.Column("tenant", ID, primary_key=True),
        sa.Column("user_id", ID, primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), primary_key=True),
    ]


def upgrade() -> None:
    op.create_table(
        "call_sums",
        *_place(),
        sa.Column("tier", ID, primary_key=True),
        sa.Column("model", ID, primary_key=True),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        *(sa.Column(f"{kind}_tokens", sa.BigInteger(), nullable=False) for kind in TOKENS),
        *(sa.Column(f"{part}_usd", sa.Numeric(), nullable=False) for part in AMOUNTS),
    )
    op.create_table(
        "run_sums", *_place(), *(sa.Column(name, sa.BigInteger(), nullable=False) for name in COUNTS)
    )
    for table in ("calls", "runs"):
        op.add_column(
            table, sa.Column("summed", sa.Boolean(), server_default=sa.text("false"), nullable=False)
        )
        op.create_index(f"{table}_unsummed", table, ["tenant"], postgresql_where=sa.text("NOT summed"))
    is_listed = sa.text("purpose IN ('work', 'eval')")
    op.create_index("runs_listed", "runs", ["tenant", "status", "number"], postgresql_where=is_listed)
    op.create_index(
        "runs_listed_by_user", "runs", ["tenant", "user_id", "status", "number"], postgresql_where=is_listed
    )
    op.add_column("steps", sa.Column("elevated", sa.Boolean()))
    op.create_index(
        "steps_unsummed",
        "steps",
        ["tenant"],
        postgresql_where=sa.text("decision IS NOT NULL AND elevated IS NULL"),
    )
