"""Sessions, runs, threads, steps and the ledger."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    Numeric,
    Sequence,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    func,
    text,
)

from uptier.store.tables.base import Id, Moment, belongs_to, metadata, owner, required

# It keeps no cache, with which two connections would draw their numbers out of order.
_event_ids = Sequence("event_ids", metadata=metadata)


def event_id(*, primary_key: bool = False) -> Column[int]:
    """The row's place among its run's events. Whoever inserts it must hold the run's row."""
    next_id = _event_ids.next_value()
    return Column("event_id", BigInteger, server_default=next_id, nullable=False, primary_key=primary_key)


snapshots = Table(
    "snapshots",
    metadata,
    Column("id", Id, primary_key=True),  # a hash of the body, so sessions with one config share a row
    required("body", Text),
)

tenants = Table(
    "tenants",
    metadata,
    Column("name", Id, primary_key=True),
    required("last_admitted_at", Moment, "'epoch'"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", Id, primary_key=True),
    *owner(),
    required("name", Id),
    Column("snapshot_id", Id, ForeignKey("snapshots.id"), nullable=False),
    required("thread_id", Id),
    required("local_only", Boolean),  # a trigger keeps it from being cleared
    UniqueConstraint("tenant", "user_id", "name"),
)

locks = Table(
    "locks",
    metadata,
    belongs_to("session", primary_key=True),
    Column("name", Id, primary_key=True),  # an agent, or "*" for the whole team
    required("tier", SmallInteger),  # a trigger keeps it from falling
)

_IS_LISTED = text("purpose IN ('work', 'eval')")

runs = Table(
    "runs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("number", BigInteger, Identity(), nullable=False),
    belongs_to("session"),
    *owner(),
    required("priority", SmallInteger),
    Column("key", Id),
    Column("fingerprint", Text),  # of the job, to tell a repeat from another job under the same key
    required("status", Text, "'queued'"),
    required("blocked", Boolean),  # by an unfinished run of its session
    required("task", Text),
    required("attachments", Text),  # what the lead is told about attached files
    required("first_step", Text),
    Column("pin", SmallInteger),
    required("max_model_calls", BigInteger),
    required("max_tool_calls", BigInteger),
    required("max_working_seconds", Double),
    required("budget_usd", Numeric),
    required("model_calls", Integer, "0"),
    required("tool_calls", Integer, "0"),
    required("working_seconds", Double, "0"),
    required("cost_usd", Numeric, "0"),  # the sum of its lines in the ledger
    required("wanted_higher", Boolean, "false"),
    Column("answer", Text),
    Column("cut_short", Text),
    Column("error_code", Text),
    Column("error", Text),
    Column("created_at", Moment, nullable=False, server_default=func.now()),
    Column("started_at", Moment),
    Column("finished_at", Moment),
    required("purpose", Text, "'work'"),
    Column("review_id", Id),  # whose budget it spends
    Column("answer_schema", Text),
    Column("webhook", Text),
    required("summed", Boolean, "false"),
    CheckConstraint(
        "CASE WHEN finished_at IS NULL THEN status IN ('queued', 'running', 'waiting') "
        "ELSE status IN ('succeeded', 'failed', 'cancelled') END",
        name="runs_status",
    ),
    Index("runs_by_key", "tenant", "key", unique=True, postgresql_where=text("key IS NOT NULL")),
    Index("runs_by_session", "session_id", "number"),
    Index("runs_by_tenant", "tenant", "number"),
    Index(
        "runs_one_at_a_time",
        "session_id",
        unique=True,
        postgresql_where=text("finished_at IS NULL AND NOT blocked"),
    ),
    Index(
        "runs_backlog",
        "tenant",
        text("priority DESC"),
        "number",
        postgresql_where=text("status = 'queued' AND NOT blocked"),
    ),
    Index("runs_by_status", "status", "tenant", "number"),
    Index("runs_listed", "tenant", "status", "number", postgresql_where=_IS_LISTED),
    Index("runs_listed_by_user", "tenant", "user_id", "status", "number", postgresql_where=_IS_LISTED),
    Index("runs_unsummed", "tenant", postgresql_where=text("NOT summed")),
    Index("runs_by_end", "finished_at", postgresql_where=text("finished_at IS NOT NULL")),
    Index("runs_by_review", "review_id", postgresql_where=text("review_id IS NOT NULL")),
)

threads = Table(
    "threads",
    metadata,
    Column("id", Id, primary_key=True),
    belongs_to("session"),
    *owner(),
    required("agent", Text),
    Column("run_id", Id),  # with the next three, null for a lead, whose thread outlasts its runs
    Column("parent_id", Id),
    Column("parent_seq", Integer),
    Column("parent_call_id", Text),
    required("length", Integer, "0"),  # places taken, by messages or by results still to come
    required("pending", Integer, "0"),  # results still to come
    Column("affinity_tier", SmallInteger),
    Column("affinity_model", Text),
    Column("affinity_tokens", Integer),
    Column("affinity_messages", Integer),
    Column("affinity_until", Moment),
    required("affinity_output_tokens", Integer, "0"),
    required("affinity_ttl_seconds", Integer, "300"),
    required("affinity_long_waits", Integer, "0"),
    Column("affinity_gate", Text),
    CheckConstraint("pending >= 0", name="threads_pending"),
    Index("threads_by_session", "session_id", "run_id"),
)

messages = Table(
    "messages",
    metadata,
    belongs_to("thread", primary_key=True),
    Column("seq", Integer, primary_key=True),  # a call's result has its place from the start, and only one
    required("run_id", Id),
    required("body", LargeBinary),  # packed JSON; jsonb would reorder keys under a signed thinking block
    event_id(),
)

steps = Table(
    "steps",
    metadata,
    belongs_to("run", primary_key=True),
    Column("thread_id", Id, primary_key=True),
    Column("seq", Integer, primary_key=True),
    Column("hop", Integer, primary_key=True),
    *owner(),
    required("priority", SmallInteger),
    required("kind", Text),
    required("state", Text, "'queued'"),
    Column("input", Text),  # cleared when done, except for a rejected draft or a call that went wrong
    Column("ordinal", Integer),
    required("attempt", Integer, "0"),
    required("excused", Integer, "0"),
    required("started", Boolean, "false"),
    Column("lease", BigInteger),
    Column("lease_until", Moment),
    Column("due_at", Moment, server_default=func.now()),
    Column("sent_at", Moment, server_default=func.now()),  # null: the sweeper sends it when it is due
    Column("wait_reason", Text),
    Column("note", Text),
    Column("decision", Text),  # what a route step chose, and why
    Column("elevated", Boolean),  # whether that was a higher tier; null until it is summed
    CheckConstraint(
        "CASE state WHEN 'running' THEN lease IS NOT NULL AND due_at IS NOT NULL "
        "WHEN 'queued' THEN lease IS NULL AND due_at IS NOT NULL "
        "ELSE state IN ('waiting', 'done', 'cancelled') AND lease IS NULL AND due_at IS NULL END",
        name="steps_state",
    ),
    # On due_at, not state, so that claiming a step and renewing its lease touch no index.
    Index("steps_open", "due_at", postgresql_where=text("due_at IS NOT NULL")),
    Index("steps_unsummed", "tenant", postgresql_where=text("decision IS NOT NULL AND elevated IS NULL")),
    Index("steps_out_of_money", "tenant", postgresql_where=text("wait_reason = 'daily_budget'")),
)

calls = Table(
    "calls",
    metadata,
    belongs_to("run", primary_key=True),
    Column("id", Id, primary_key=True),
    *owner(),
    required("priority", SmallInteger),
    required("thread_id", Id),
    required("seq", Integer),
    required("agent", Text),
    required("tier", Text),
    required("model", Text),
    required("reason", Text),
    required("input_tokens", Integer, "0"),
    required("cache_read_tokens", Integer, "0"),
    required("cache_write_5m_tokens", Integer, "0"),
    required("cache_write_1h_tokens", Integer, "0"),
    required("output_tokens", Integer, "0"),
    required("reserved_usd", Numeric),
    required("cost_usd", Numeric),  # what was reserved, until the call is settled
    required("estimated", Boolean, "true"),
    Column("error", Text),
    Column("started_at", Moment, nullable=False, server_default=func.now()),
    Column("settled_at", Moment),
    # The parts of cost_usd, where it is not an estimate.
    *(Column(f"{part}_usd", Numeric) for part in ("input", "cache_read", "cache_write", "output")),
    Column("baseline_usd", Numeric),  # had the thread been on the top tier throughout; null if the same
    Column("lease", BigInteger),  # of the attempt that made it
    event_id(),
    required("summed", Boolean, "false"),
    Index("calls_by_time", "tenant", "started_at"),
    Index("calls_unsummed", "tenant", postgresql_where=text("NOT summed")),
)

texts = Table(
    "texts",
    metadata,
    belongs_to("session", primary_key=True),
    Column("kind", Text, primary_key=True),  # "file" or "result"
    Column("name", Text, primary_key=True),
    Column("chunk", Integer, primary_key=True),
    required("total_chars", Integer),
    required("text", Text),
)

queues = Table(
    "queues",
    metadata,
    Column("name", Id, primary_key=True),
    required("probed_at", Moment, "'epoch'"),
    required("answered_at", Moment, "'epoch'"),
)

budgets = Table(
    "budgets",
    metadata,
    Column("id", Id, primary_key=True),
    Column("limit_usd", Numeric),  # null: a day's, as the config has it
    required("held_usd", Numeric, "0"),  # never less than what is spent and reserved
    required("spent_usd", Numeric, "0"),  # never more than what is spent for good
    required("counted_at", Moment, "'epoch'"),
    Column("exhausted_usd", Numeric),  # the limit at which a run was last made to wait
)
