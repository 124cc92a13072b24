"""Sessions, runs, threads, steps and the ledger."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.Text(collation="C")
MOMENT = sa.DateTime(timezone=True)

GUARDS = """
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING MESSAGE = TG_ARGV[0];
END $$;

CREATE TRIGGER never_falls BEFORE UPDATE ON locks FOR EACH ROW WHEN (NEW.tier < OLD.tier)
    EXECUTE FUNCTION refuse('A lock never falls.');
CREATE TRIGGER stays_local BEFORE UPDATE ON sessions FOR EACH ROW WHEN (OLD.local_only AND NOT NEW.local_only)
    EXECUTE FUNCTION refuse('A session stays local_only.');
CREATE TRIGGER only_grow BEFORE UPDATE ON messages FOR EACH ROW
    EXECUTE FUNCTION refuse('Threads only grow.');
"""


def upgrade() -> None:
    op.create_table(
        "endpoints",
        sa.Column("account", ID, nullable=False),
        sa.Column("answered_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("account"),
    )
    op.create_table(
        "queues",
        sa.Column("name", ID, nullable=False),
        sa.Column("probed_at", MOMENT, server_default=sa.text("'epoch'"), nullable=False),
        sa.Column("answered_at", MOMENT, server_default=sa.text("'epoch'"), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "snapshots",
        sa.Column("id", ID, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tenants",
        sa.Column("name", ID, nullable=False),
        sa.Column("last_admitted_at", MOMENT, server_default=sa.text("'epoch'"), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "sessions",
        sa.Column("id", ID, nullable=False),
        sa.Column("tenant", ID, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("name", ID, nullable=False),
        sa.Column("snapshot_id", ID, nullable=False),
        sa.Column("thread_id", ID, nullable=False),
        sa.Column("local_only", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["snapshot_id"],
            ["snapshots.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("tenant", "user_id", "name"),
    )
    op.create_table(
        "locks",
        sa.Column("session_id", ID, nullable=False),
        sa.Column("name", ID, nullable=False),
        sa.Column("tier", sa.SmallInteger(), nullable=False),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("session_id", "name"),
    )
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("session_id", ID, nullable=False),
        sa.Column("tenant", ID, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("priority", sa.SmallInteger(), nullable=False),
        sa.Column("key", ID, nullable=True),
        sa.Column("fingerprint", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), server_default=sa.text("'queued'"), nullable=False),
        sa.Column("blocked", sa.Boolean(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("attachments", sa.Text(), nullable=False),
        sa.Column("first_step", sa.Text(), nullable=False),
        sa.Column("pin", sa.SmallInteger(), nullable=True),
        sa.Column("max_model_calls", sa.BigInteger(), nullable=False),
        sa.Column("max_tool_calls", sa.BigInteger(), nullable=False),
        sa.Column("max_working_seconds", sa.Double(), nullable=False),
        sa.Column("budget_usd", sa.Numeric(), nullable=False),
        sa.Column("model_calls", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("tool_calls", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("working_seconds", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("cost_usd", sa.Numeric(), server_default=sa.text("0"), nullable=False),
        sa.Column("wanted_higher", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("answer", sa.Text(), nullable=True),
        sa.Column("cut_short", sa.Text(), nullable=True),
        sa.Column("error_code", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("created_at", MOMENT, server_default=sa.text("now()"), nullable=False),
        sa.Column("started_at", MOMENT, nullable=True),
        sa.Column("finished_at", MOMENT, nullable=True),
        sa.CheckConstraint(
            "CASE WHEN finished_at IS NULL THEN status IN ('queued', 'running', 'waiting') "
            "ELSE status IN ('succeeded', 'failed', 'cancelled') END",
            name="runs_status",
        ),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "runs_backlog",
        "runs",
        ["tenant", sa.literal_column("priority DESC"), "number"],
        postgresql_where=sa.text("status = 'queued' AND NOT blocked"),
    )
    op.create_index(
        "runs_by_key", "runs", ["tenant", "key"], unique=True, postgresql_where=sa.text("key IS NOT NULL")
    )
    op.create_index("runs_by_session", "runs", ["session_id", "number"])
    op.create_index("runs_by_status", "runs", ["status", "tenant", "number"])
    op.create_index("runs_by_tenant", "runs", ["tenant", "number"])
    op.create_index(
        "runs_one_at_a_time",
        "runs",
        ["session_id"],
        unique=True,
        postgresql_where=sa.text("finished_at IS NULL AND NOT blocked"),
    )
    op.create_table(
        "texts",
        sa.Column("session_id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("chunk", sa.Integer(), nullable=False),
        sa.Column("total_chars", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("session_id", "kind", "name", "chunk"),
    )
    op.create_table(
        "threads",
        sa.Column("id", ID, nullable=False),
        sa.Column("session_id", ID, nullable=False),
        sa.Column("tenant", ID, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("run_id", ID, nullable=True),
        sa.Column("parent_id", ID, nullable=True),
        sa.Column("parent_seq", sa.Integer(), nullable=True),
        sa.Column("parent_call_id", sa.Text(), nullable=True),
        sa.Column("length", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("pending", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("affinity_tier", sa.SmallInteger(), nullable=True),
        sa.Column("affinity_model", sa.Text(), nullable=True),
        sa.Column("affinity_tokens", sa.Integer(), nullable=True),
        sa.Column("affinity_messages", sa.Integer(), nullable=True),
        sa.Column("affinity_until", MOMENT, nullable=True),
        sa.CheckConstraint("pending >= 0", name="threads_pending"),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("threads_by_session", "threads", ["session_id", "run_id"])
    op.create_table(
        "calls",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("id", ID, nullable=False),
        sa.Column("tenant", ID, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("priority", sa.SmallInteger(), nullable=False),
        sa.Column("thread_id", ID, nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("tier", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("input_tokens", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("cache_read_tokens", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("cache_write_5m_tokens", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("cache_write_1h_tokens", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("output_tokens", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("reserved_usd", sa.Numeric(), nullable=False),
        sa.Column("cost_usd", sa.Numeric(), nullable=False),
        sa.Column("estimated", sa.Boolean(), server_default=sa.text("true"), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("started_at", MOMENT, server_default=sa.text("now()"), nullable=False),
        sa.Column("settled_at", MOMENT, nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "id"),
    )
    op.create_index("calls_by_time", "calls", ["tenant", "started_at"])
    op.create_table(
        "messages",
        sa.Column("thread_id", ID, nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["thread_id"], ["threads.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("thread_id", "seq"),
    )
    op.create_table(
        "steps",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("thread_id", ID, nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("hop", sa.Integer(), nullable=False),
        sa.Column("tenant", ID, nullable=False),
        sa.Column("user_id", ID, nullable=False),
        sa.Column("priority", sa.SmallInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), server_default=sa.text("'queued'"), nullable=False),
        sa.Column("input", sa.Text(), nullable=True),
        sa.Column("ordinal", sa.Integer(), nullable=True),
        sa.Column("attempt", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("excused", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("started", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("lease", sa.BigInteger(), nullable=True),
        sa.Column("lease_until", MOMENT, nullable=True),
        sa.Column("due_at", MOMENT, server_default=sa.text("now()"), nullable=True),
        sa.Column("sent_at", MOMENT, server_default=sa.text("now()"), nullable=True),
        sa.Column("wait_reason", sa.Text(), nullable=True),
        sa.Column("note", sa.Text(), nullable=True),
        sa.CheckConstraint(
            "CASE state WHEN 'running' THEN lease IS NOT NULL AND due_at IS NOT NULL "
            "WHEN 'queued' THEN lease IS NULL AND due_at IS NOT NULL "
            "ELSE state IN ('waiting', 'done', 'cancelled') AND lease IS NULL AND due_at IS NULL END",
            name="steps_state",
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "thread_id", "seq", "hop"),
    )
    op.create_index("steps_open", "steps", ["due_at"], postgresql_where=sa.text("due_at IS NOT NULL"))
    op.execute(GUARDS)
    op.execute("INSERT INTO queues (name) VALUES ('route'), ('decide'), ('execute'), ('sweep')")
