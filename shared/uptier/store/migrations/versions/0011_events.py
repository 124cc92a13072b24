"""The order of a run's events, and webhooks."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

Id = sa.Text(collation="C")
Moment = sa.DateTime(timezone=True)

# The true order of older rows is not known. They get one that could have been: a call before its reply,
# and a specialist's work before its result. Ids 1 and 2 are for a run's being queued and started.
NUMBER_OLD_ROWS = """
CREATE TEMPORARY TABLE numbered ON COMMIT DROP AS
SELECT old.*, 2 + row_number() OVER (
    PARTITION BY old.run_id
    ORDER BY coalesce(parent_seq, seq), parent_seq IS NULL, seq, started_at NULLS LAST
) AS event_id
FROM (
    SELECT run_id, thread_id, seq, id AS call_id, started_at FROM calls
    UNION ALL SELECT run_id, thread_id, seq, NULL, NULL FROM messages
) old LEFT JOIN threads ON threads.id = thread_id;

UPDATE calls SET event_id = n.event_id FROM numbered n WHERE (calls.run_id, id) = (n.run_id, call_id);
ALTER TABLE messages DISABLE TRIGGER only_grow;
UPDATE messages SET event_id = n.event_id FROM numbered n
WHERE (messages.thread_id, messages.seq) = (n.thread_id, n.seq) AND call_id IS NULL;
ALTER TABLE messages ENABLE TRIGGER only_grow;

SELECT setval('event_ids', coalesce(max(event_id), 2)) FROM numbered;
INSERT INTO status_changes SELECT id, 2, 'running', started_at FROM runs WHERE started_at IS NOT NULL;
INSERT INTO status_changes (run_id, status, at)
SELECT id, status, coalesce(finished_at, now()) FROM runs
WHERE status <> CASE WHEN started_at IS NULL THEN 'queued' ELSE 'running' END;
"""

# It waits for the commit, so that a status comes after all else that its transaction wrote.
NOTE_STATUS = """
CREATE FUNCTION note_status() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO uptier.status_changes (run_id, status)
    SELECT id, NEW.status FROM uptier.runs WHERE id = NEW.id;  -- unless it has been deleted since
    IF FOUND AND NEW.webhook IS NOT NULL AND NEW.finished_at IS NOT NULL THEN
        INSERT INTO uptier.deliveries
            (run_id, lane, finished_at, status, cost_usd, budget_usd, error_code, error)
        VALUES (
            NEW.id, split_part(NEW.webhook, '/', 3) || ' ' || NEW.tenant,
            NEW.finished_at, NEW.status, NEW.cost_usd, NEW.budget_usd, NEW.error_code, NEW.error
        );
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER status_changed AFTER UPDATE OF status ON runs INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.status <> OLD.status) EXECUTE FUNCTION note_status();
"""


def upgrade() -> None:
    op.execute("CREATE SEQUENCE event_ids")
    next_id = sa.text("nextval('event_ids')")
    op.create_table(
        "status_changes",
        sa.Column("run_id", Id, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("event_id", sa.BigInteger(), server_default=next_id, primary_key=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("at", Moment, server_default=sa.text("clock_timestamp()"), nullable=False),
    )
    for table in ("messages", "calls"):
        op.add_column(table, sa.Column("event_id", sa.BigInteger()))
    op.execute(NUMBER_OLD_ROWS)
    for table in ("messages", "calls"):
        op.alter_column(table, "event_id", server_default=next_id, nullable=False)

    op.add_column("runs", sa.Column("webhook", sa.Text()))
    op.create_table(
        "deliveries",
        sa.Column("run_id", Id, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("id", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), primary_key=True),
        sa.Column("lane", Id, nullable=False),
        sa.Column("finished_at", Moment, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("cost_usd", sa.Numeric(), nullable=False),
        sa.Column("budget_usd", sa.Numeric(), nullable=False),
        sa.Column("error_code", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("attempts", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("due_at", Moment, server_default=sa.text("now()")),
        sa.Column("delivered_at", Moment),
        sa.Column("problem", sa.Text()),
    )
    op.create_index(
        "deliveries_due", "deliveries", ["lane", "due_at"], postgresql_where=sa.text("due_at IS NOT NULL")
    )
    op.create_table(
        "webhook_secrets",
        sa.Column("tenant", Id, primary_key=True),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("previous", sa.Text()),
        sa.Column("previous_until", Moment),
    )
    op.execute(NOTE_STATUS)
