"""The model servers that workers share."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Identity,
    Index,
    Integer,
    SmallInteger,
    Table,
    func,
    text,
)

from uptier.store.tables.base import Id, Moment, belongs_to, metadata, required

endpoints = Table(  # model servers that have answered at least once
    "endpoints",
    metadata,
    Column("account", Id, primary_key=True),
    required("answered_at", Moment),
)

gates = Table(  # `uptier.sharing.gate.Gate` explains the columns
    "gates",
    metadata,
    Column("id", Id, primary_key=True),
    *(Column(name, BigInteger) for name in ("requests_per_minute", "tokens_per_minute", "concurrent_calls")),
    *(
        required(f"{name}_until", Double, "0")
        for name in ("requests", "tokens", "paused", "down", "line", "watched")
    ),
    *(required(name, Integer, "0") for name in ("overtaken", "strikes", "passed")),
    Column("output_tokens", Integer),
    required("doubling_seconds", Double, "0"),
    required("refuses", Boolean, "false"),
    Index("gates_watched", "watched_until"),
)

tickets = Table(  # a step's place in the line at a gate, and then its right to make one call
    "tickets",
    metadata,
    belongs_to("run", primary_key=True),
    Column("thread_id", Id, primary_key=True),
    Column("seq", Integer, primary_key=True),
    Column("hop", Integer, primary_key=True),
    required("attempt", Integer),  # the last that came to the gate
    required("gate", Id),
    required("priority", SmallInteger),
    Column("number", BigInteger, Identity(), nullable=False),
    Column("created_at", Moment, nullable=False, server_default=func.now()),
    required("tokens", Integer),  # an estimate: of its input, and once granted of its output too
    required("granted", Boolean, "false"),
    required("used", Boolean, "false"),  # by that attempt, so it is not kept for the next
    Index("tickets_by_priority", "gate", "granted", text("priority DESC"), "number"),
    Index("tickets_by_age", "gate", "number", postgresql_where=text("NOT granted")),
)
