"""The model servers that workers share."""

from sqlalchemy import (
    Column,
    Table,
)

from uptier.store.tables.base import Id, Moment, metadata, required

endpoints = Table(  # model servers that have answered at least once
    "endpoints",
    metadata,
    Column("account", Id, primary_key=True),
    required("answered_at", Moment),
)
