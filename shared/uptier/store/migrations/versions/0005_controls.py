"""Daily budgets, and the shape that a run demands of its answer."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("runs", sa.Column("answer_schema", sa.Text()))
    op.alter_column("budgets", "limit_usd", nullable=True)
    op.add_column("budgets", sa.Column("exhausted_usd", sa.Numeric()))
    op.create_index(
        "steps_out_of_money", "steps", ["tenant"], postgresql_where=sa.text("wait_reason = 'daily_budget'")
    )
