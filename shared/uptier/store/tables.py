"""The schema. Constraints reject the rows that the invariants forbid."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Numeric,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    func,
    text,
)

metadata = MetaData()

Id = Text(collation="C")
Moment = DateTime(timezone=True)


def _required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text(default) if default else None)


def _belongs_to(table: str, *, primary_key: bool = False) -> Column[str]:
    parent = ForeignKey(f"{table}s.id", ondelete="CASCADE")
    return Column(f"{table}_id", Id, parent, nullable=False, primary_key=primary_key)


def _owner() -> list[Column[Any]]:
    """Whose row it is. A run without a user has the empty string."""
    return [_required("tenant", Id), _required("user_id", Id)]


snapshots = Table(
    "snapshots",
    metadata,
    Column("id", Id, primary_key=True),  # a hash of the body, so sessions with one config share a row
    _required("body", Text),
)

tenants = Table(
    "tenants",
    metadata,
    Column("name", Id, primary_key=True),
    _required("last_admitted_at", Moment, "'epoch'"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", Id, primary_key=True),
    *_owner(),
    _required("name", Id),
    Column("snapshot_id", Id, ForeignKey("snapshots.id"), nullable=False),
    _required("thread_id", Id),
    _required("local_only", Boolean),  # a trigger keeps it from being cleared
    UniqueConstraint("tenant", "user_id", "name"),
)

locks = Table(
    "locks",
    metadata,
    _belongs_to("session", primary_key=True),
    Column("name", Id, primary_key=True),  # an agent, or "*" for the whole team
    _required("tier", SmallInteger),  # a trigger keeps it from falling
)

runs = Table(
    "runs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("number", BigInteger, Identity(), nullable=False),
    _belongs_to("session"),
    *_owner(),
    _required("priority", SmallInteger),
    Column("key", Id),
    Column("fingerprint", Text),  # of the job, to tell a repeat from another job under the same key
    _required("status", Text, "'queued'"),
    _required("blocked", Boolean),  # by an unfinished run of its session
    _required("task", Text),
    _required("attachments", Text),  # what the lead is told about attached files
    _required("first_step", Text),
    Column("pin", SmallInteger),
    _required("max_model_calls", BigInteger),
    _required("max_tool_calls", BigInteger),
    _required("max_working_seconds", Double),
    _required("budget_usd", Numeric),
    _required("model_calls", Integer, "0"),
    _required("tool_calls", Integer, "0"),
    _required("working_seconds", Double, "0"),
    _required("cost_usd", Numeric, "0"),  # the sum of its lines in the ledger
    _required("wanted_higher", Boolean, "false"),
    Column("answer", Text),
    Column("cut_short", Text),
    Column("error_code", Text),
    Column("error", Text),
    Column("created_at", Moment, nullable=False, server_default=func.now()),
    Column("started_at", Moment),
    Column("finished_at", Moment),
    _required("purpose", Text, "'work'"),
    Column("review_id", Id),  # whose budget it spends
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
    Index("runs_by_review", "review_id", postgresql_where=text("review_id IS NOT NULL")),
)

threads = Table(
    "threads",
    metadata,
    Column("id", Id, primary_key=True),
    _belongs_to("session"),
    *_owner(),
    _required("agent", Text),
    Column("run_id", Id),  # with the next three, null for a lead, whose thread outlasts its runs
    Column("parent_id", Id),
    Column("parent_seq", Integer),
    Column("parent_call_id", Text),
    _required("length", Integer, "0"),  # places taken, by messages or by results still to come
    _required("pending", Integer, "0"),  # results still to come
    Column("affinity_tier", SmallInteger),
    Column("affinity_model", Text),
    Column("affinity_tokens", Integer),
    Column("affinity_messages", Integer),
    Column("affinity_until", Moment),
    _required("affinity_output_tokens", Integer, "0"),
    _required("affinity_ttl_seconds", Integer, "300"),
    _required("affinity_long_waits", Integer, "0"),
    CheckConstraint("pending >= 0", name="threads_pending"),
    Index("threads_by_session", "session_id", "run_id"),
)

messages = Table(
    "messages",
    metadata,
    _belongs_to("thread", primary_key=True),
    Column("seq", Integer, primary_key=True),  # a call's result has its place from the start, and only one
    _required("run_id", Id),
    _required("body", Text),  # not jsonb, which would reorder keys under a signed thinking block
)

steps = Table(
    "steps",
    metadata,
    _belongs_to("run", primary_key=True),
    Column("thread_id", Id, primary_key=True),
    Column("seq", Integer, primary_key=True),
    Column("hop", Integer, primary_key=True),
    *_owner(),
    _required("priority", SmallInteger),
    _required("kind", Text),
    _required("state", Text, "'queued'"),
    Column("input", Text),  # cleared when done, except for a rejected draft
    Column("ordinal", Integer),
    _required("attempt", Integer, "0"),
    _required("excused", Integer, "0"),
    _required("started", Boolean, "false"),
    Column("lease", BigInteger),
    Column("lease_until", Moment),
    Column("due_at", Moment, server_default=func.now()),
    Column("sent_at", Moment, server_default=func.now()),  # null: the sweeper sends it when it is due
    Column("wait_reason", Text),
    Column("note", Text),
    Column("decision", Text),  # what a route step chose, and why
    CheckConstraint(
        "CASE state WHEN 'running' THEN lease IS NOT NULL AND due_at IS NOT NULL "
        "WHEN 'queued' THEN lease IS NULL AND due_at IS NOT NULL "
        "ELSE state IN ('waiting', 'done', 'cancelled') AND lease IS NULL AND due_at IS NULL END",
        name="steps_state",
    ),
    # On due_at, not state, so that claiming a step and renewing its lease touch no index.
    Index("steps_open", "due_at", postgresql_where=text("due_at IS NOT NULL")),
)

calls = Table(
    "calls",
    metadata,
    _belongs_to("run", primary_key=True),
    Column("id", Id, primary_key=True),
    *_owner(),
    _required("priority", SmallInteger),
    _required("thread_id", Id),
    _required("seq", Integer),
    _required("agent", Text),
    _required("tier", Text),
    _required("model", Text),
    _required("reason", Text),
    _required("input_tokens", Integer, "0"),
    _required("cache_read_tokens", Integer, "0"),
    _required("cache_write_5m_tokens", Integer, "0"),
    _required("cache_write_1h_tokens", Integer, "0"),
    _required("output_tokens", Integer, "0"),
    _required("reserved_usd", Numeric),
    _required("cost_usd", Numeric),  # what was reserved, until the call is settled
    _required("estimated", Boolean, "true"),
    Column("error", Text),
    Column("started_at", Moment, nullable=False, server_default=func.now()),
    Column("settled_at", Moment),
    # The parts of cost_usd, where it is not an estimate.
    *(Column(f"{part}_usd", Numeric) for part in ("input", "cache_read", "cache_write", "output")),
    Column("baseline_usd", Numeric),  # had the thread been on the top tier throughout; null if the same
    Column("lease", BigInteger),  # of the attempt that made it
    Index("calls_by_time", "tenant", "started_at"),
)

texts = Table(
    "texts",
    metadata,
    _belongs_to("session", primary_key=True),
    Column("kind", Text, primary_key=True),  # "file" or "result"
    Column("name", Text, primary_key=True),
    Column("chunk", Integer, primary_key=True),
    _required("total_chars", Integer),
    _required("text", Text),
)

queues = Table(
    "queues",
    metadata,
    Column("name", Id, primary_key=True),
    _required("probed_at", Moment, "'epoch'"),
    _required("answered_at", Moment, "'epoch'"),
)

bundles = Table(
    "bundles",
    metadata,
    Column("id", Id, primary_key=True),  # a hash of its files
    _required("archive", LargeBinary),
)

activations = Table(  # a stack for each tenant: its last row is in force, and a rollback removes it
    "activations",
    metadata,
    Column("tenant", Id, primary_key=True),
    Column("number", BigInteger, Identity(), primary_key=True),
    _required("live", Id),
    Column("shadow", Id),
    Column("activated_at", Moment, nullable=False, server_default=func.now()),
)

facts = Table(
    "facts",
    metadata,
    Column("id", Id, primary_key=True),
    *_owner(),  # no user: the tenant's knowledge base
    _required("kind", Text),
    _required("text", Text),
    Column("source_run", Id),
    _required("local_only", Boolean),
    Column("created_at", Moment, nullable=False, server_default=func.now()),
    Column("refreshed_at", Moment, nullable=False, server_default=func.now()),
    _required("expires_at", Moment),
    Column("superseded_by", Id),
    Column("number", BigInteger, Identity(), nullable=False),
    _required("gist", Id, "''"),  # a hash of what it says, which a repeat shares
    Index("facts_by_owner", "tenant", "user_id", "kind"),
    Index("facts_by_gist", "gist", "tenant", "user_id"),
    Index("facts_by_expiry", "expires_at"),
)

owners = Table(  # of facts
    "owners",
    metadata,
    Column("tenant", Id, primary_key=True),
    Column("user_id", Id, primary_key=True),
    _required("version", BigInteger, "1"),
    Column("changed_at", Moment, nullable=False, server_default=func.now()),
    Column("forgot_at", Moment),
    Index("owners_by_change", "changed_at"),
)

inquiries = Table(
    "inquiries",
    metadata,
    Column("id", Id, primary_key=True),
    Column("question", Text),  # cleared when a worker takes it
    Column("answer", Text),
    Column("attended_at", Moment),
    Column("awaited_at", Moment, nullable=False, server_default=func.now()),
    prefixes=["UNLOGGED"],  # so that no query reaches the write-ahead log, a replica or its archive
)

promotions = Table(  # the runs that promotion has yet to deal with
    "promotions",
    metadata,
    _belongs_to("run", primary_key=True),
    _required("attempts", SmallInteger, "0"),
    _required("overtaken", Boolean, "false"),  # a later run of its user has been applied
    Column("errand_id", Id),
    _required("shown", Text, "'[]'"),  # the ids of the facts that the errand was shown, in order
    _required("small_model", Boolean, "false"),
)

scratch = Table(
    "scratch",
    metadata,
    _belongs_to("session", primary_key=True),
    Column("name", Text, primary_key=True),
    _required("text", Text),
    _required("expires_at", Moment),
    Index("scratch_by_expiry", "expires_at"),
)

endpoints = Table(  # model servers that have answered at least once
    "endpoints",
    metadata,
    Column("account", Id, primary_key=True),
    _required("answered_at", Moment),
)

budgets = Table(
    "budgets",
    metadata,
    Column("id", Id, primary_key=True),
    _required("limit_usd", Numeric),
    _required("held_usd", Numeric, "0"),  # never less than what is spent and reserved
    _required("spent_usd", Numeric, "0"),  # never more than what is spent for good
    _required("counted_at", Moment, "'epoch'"),
)

documents = Table(
    "documents",
    metadata,
    Column("tenant", Id, primary_key=True),
    Column("user_id", Id, primary_key=True),
    Column("id", Id, primary_key=True),  # a hash of its text and layout
    Column("source", Id),  # a hash of the file that it was last read from
    _required("chars", Integer),
    _required("text", Text),
    _required("layout", Text),
    Index("documents_by_source", "source", "tenant", "user_id"),
)

reviews = Table(
    "reviews",
    metadata,
    Column("id", Id, primary_key=True),  # a hash of its owner, reader, questions and the places of its files
    *_owner(),
    _required("reader", Id),
    _required("questions", Text),
    Column("created_at", Moment, nullable=False, server_default=func.now()),
    Index("reviews_by_tenant", "tenant", "created_at"),
)

review_files = Table(
    "review_files",
    metadata,
    _belongs_to("review", primary_key=True),
    Column("position", Integer, primary_key=True),
    _required("name", Text),
    Column("document_id", Id),
    Column("problem", Text),
    _required("awaits", Text, "'[]'"),
)

readings = Table(
    "readings",
    metadata,
    _belongs_to("run", primary_key=True),
    *_owner(),
    _required("document_id", Id),
    _required("reader", Id),
    _required("questions", Text),  # their keys
    Index("readings_by_document", "document_id", "tenant", "user_id", "reader"),
)

cells = Table(
    "cells",
    metadata,
    _belongs_to("run", primary_key=True),
    Column("question", Id, primary_key=True),
    _required("status", Text),
    _required("body", Text),
)

batches = Table(
    "batches",
    metadata,
    Column("id", Id, primary_key=True),
    _required("tier", Text),
    Column("provider_id", Text),
    _required("size", Integer),
    Column("created_at", Moment, nullable=False, server_default=func.now()),
    _required("due_at", Moment),
)

batch_entries = Table(
    "batch_entries",
    metadata,
    _belongs_to("run", primary_key=True),
    Column("thread_id", Id, primary_key=True),
    Column("call_id", Id, nullable=False, unique=True),
    _required("tier", Text),
    Column("body", Text),  # the request, until the provider has it
    Column("batch_id", Id),
    Column("reply", Text),
    Column("error_code", Text),
    Column("error", Text),
    Index("batch_entries_by_batch", "batch_id"),
)
