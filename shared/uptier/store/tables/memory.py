"""Facts, their promotion, and scratch."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Identity,
    Index,
    SmallInteger,
    Table,
    Text,
    func,
    text,
)

from uptier.store.tables.base import Id, Moment, belongs_to, metadata, owner, required

facts = Table(
    "facts",
    metadata,
    Column("id", Id, primary_key=True),
    *owner(),  # no user: the tenant's knowledge base
    required("kind", Text),
    required("text", Text),
    Column("source_run", Id),
    required("local_only", Boolean),
    Column("created_at", Moment, nullable=False, server_default=func.now()),
    Column("refreshed_at", Moment, nullable=False, server_default=func.now()),
    required("expires_at", Moment),
    Column("superseded_by", Id),
    Column("number", BigInteger, Identity(), nullable=False),
    required("gist", Id, "''"),  # a hash of what it says, which a repeat shares
    Index("facts_by_owner", "tenant", "user_id", "kind"),
    Index("facts_by_gist", "gist", "tenant", "user_id"),
    Index("facts_by_expiry", "expires_at"),
)

owners = Table(  # of facts
    "owners",
    metadata,
    Column("tenant", Id, primary_key=True),
    Column("user_id", Id, primary_key=True),
    required("version", BigInteger, "1"),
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
    belongs_to("run", primary_key=True),
    required("attempts", SmallInteger, "0"),
    required("overtaken", Boolean, "false"),  # a later run of its user has been applied
    Column("errand_id", Id),
    required("shown", Text, "'[]'"),  # the ids of the facts that the errand was shown, in order
    required("small_model", Boolean, "false"),
    Index("promotions_by_errand", "errand_id", postgresql_where=text("errand_id IS NOT NULL")),
)

scratch = Table(
    "scratch",
    metadata,
    belongs_to("session", primary_key=True),
    Column("name", Text, primary_key=True),
    required("text", Text),
    required("expires_at", Moment),
    Index("scratch_by_expiry", "expires_at"),
)
