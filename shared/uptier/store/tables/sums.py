"""The ledger and the runs, summed by period."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Integer, Numeric, Table

from uptier.store.tables.base import Id, Moment, metadata, required


def _place() -> list[Column[Any]]:
    return [
        Column("span_seconds", Integer, primary_key=True),
        Column("is_total", Boolean, primary_key=True),  # of all the tenant's users
        Column("tenant", Id, primary_key=True),
        Column("user_id", Id, primary_key=True),
        Column("at", Moment, primary_key=True),  # the start of the period
    ]


call_sums = Table(
    "call_sums",
    metadata,
    *_place(),
    Column("tier", Id, primary_key=True),
    Column("model", Id, primary_key=True),
    required("calls", BigInteger),
    *(
        required(f"{kind}_tokens", BigInteger)
        for kind in ("input", "cache_read", "cache_write_5m", "cache_write_1h", "output")
    ),
    *(
        required(f"{part}_usd", Numeric)
        for part in ("cost", "estimated", "input", "cache_read", "cache_write", "output", "baseline")
    ),
)

run_sums = Table(
    "run_sums",
    metadata,
    *_place(),
    *(
        required(name, BigInteger)
        for name in ("runs", "elevated_runs", "decisions", "elevations", "failed_open")
    ),
)
