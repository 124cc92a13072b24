"""Limits and pauses of model servers."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.Text(collation="C")


def _required(name: str, kind: Any, default: str | None = None) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=sa.text(default) if default else None)


def upgrade() -> None:
    op.add_column("threads", sa.Column("affinity_gate", sa.Text()))
    op.create_table(
        "gates",
        sa.Column("id", ID, primary_key=True),
        sa.Column("requests_per_minute", sa.BigInteger()),
        sa.Column("tokens_per_minute", sa.BigInteger()),
        sa.Column("concurrent_calls", sa.BigInteger()),
        *(
            _required(f"{name}_until", sa.Double(), "0")
            for name in ("requests", "tokens", "paused", "down", "line", "watched")
        ),
        *(_required(name, sa.Integer(), "0") for name in ("overtaken", "strikes", "passed")),
        sa.Column("output_tokens", sa.Integer()),
        _required("doubling_seconds", sa.Double(), "0"),
        _required("refuses", sa.Boolean(), "false"),
    )
    op.create_index("gates_watched", "gates", ["watched_until"])
    op.create_table(
        "tickets",
        sa.Column("run_id", ID, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("thread_id", ID, primary_key=True),
        sa.Column("seq", sa.Integer(), primary_key=True),
        sa.Column("hop", sa.Integer(), primary_key=True),
        _required("attempt", sa.Integer()),
        _required("gate", ID),
        _required("priority", sa.SmallInteger()),
        sa.Column("number", sa.BigInteger(), sa.Identity(), nullable=False),
        _required("created_at", sa.DateTime(timezone=True), "now()"),
        _required("tokens", sa.Integer()),
        _required("granted", sa.Boolean(), "false"),
        _required("used", sa.Boolean(), "false"),
    )
    op.create_index("tickets_by_priority", "tickets", ["gate", "granted", sa.text("priority DESC"), "number"])
    op.create_index("tickets_by_age", "tickets", ["gate", "number"], postgresql_where=sa.text("NOT granted"))
