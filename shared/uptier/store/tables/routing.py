"""Router bundles, and which of them is in force."""

from sqlalchemy import (
    BigInteger,
    Column,
    Identity,
    LargeBinary,
    Table,
    func,
)

from uptier.store.tables.base import Id, Moment, metadata, required

bundles = Table(
    "bundles",
    metadata,
    Column("id", Id, primary_key=True),  # a hash of its files
    required("archive", LargeBinary),
)

activations = Table(  # a stack for each tenant: its last row is in force, and a rollback removes it
    "activations",
    metadata,
    Column("tenant", Id, primary_key=True),
    Column("number", BigInteger, Identity(), primary_key=True),
    required("live", Id),
    Column("shadow", Id),
    Column("activated_at", Moment, nullable=False, server_default=func.now()),
)
