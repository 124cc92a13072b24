"""The schema. Constraints reject the rows that the invariants forbid."""

from uptier.store.tables import access, events, schedules, sums
from uptier.store.tables.base import Id, Moment, metadata
from uptier.store.tables.loop import (
    budgets,
    calls,
    locks,
    messages,
    queues,
    runs,
    sessions,
    snapshots,
    steps,
    tenants,
    texts,
    threads,
)
from uptier.store.tables.memory import facts, inquiries, owners, promotions, scratch
from uptier.store.tables.review import (
    batch_entries,
    batches,
    cells,
    checks,
    documents,
    readings,
    review_files,
    reviews,
    uploads,
)
from uptier.store.tables.roster import workers
from uptier.store.tables.routing import activations, bundles
from uptier.store.tables.sharing import endpoints, gates, tickets

__all__ = [
    "Id",
    "Moment",
    "access",
    "activations",
    "batch_entries",
    "batches",
    "budgets",
    "bundles",
    "calls",
    "cells",
    "checks",
    "documents",
    "endpoints",
    "events",
    "facts",
    "gates",
    "inquiries",
    "locks",
    "messages",
    "metadata",
    "owners",
    "promotions",
    "queues",
    "readings",
    "review_files",
    "reviews",
    "runs",
    "schedules",
    "scratch",
    "sessions",
    "snapshots",
    "steps",
    "sums",
    "tenants",
    "texts",
    "threads",
    "tickets",
    "uploads",
    "workers",
]
