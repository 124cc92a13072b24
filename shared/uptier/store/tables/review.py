"""Reviews, their documents and cells, and the calls that wait in batches."""

from sqlalchemy import (
    Column,
    ForeignKeyConstraint,
    Index,
    Integer,
    Table,
    Text,
    func,
)

from uptier.store.tables.base import Id, Moment, belongs_to, metadata, owner, required

documents = Table(
    "documents",
    metadata,
    Column("tenant", Id, primary_key=True),
    Column("user_id", Id, primary_key=True),
    Column("id", Id, primary_key=True),  # a hash of its text and layout
    Column("source", Id),  # a hash of the file that it was last read from
    required("chars", Integer),
    required("text", Text),
    required("layout", Text),
    Column("stored_at", Moment, nullable=False, server_default=func.now()),
    Index("documents_by_age", "stored_at", "id"),
    Index("documents_by_source", "source", "tenant", "user_id"),
)


def _of_a_document() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(
        ["tenant", "user_id", "document_id"], [*documents.primary_key], ondelete="CASCADE"
    )


uploads = Table(
    "uploads",
    metadata,
    Column("tenant", Id, primary_key=True),
    Column("user_id", Id, primary_key=True),
    Column("id", Id, primary_key=True),  # a hash of its owner, name and document
    required("name", Text),
    Column("document_id", Id),
    Column("problem", Text),
    Column("used_at", Moment, nullable=False, server_default=func.now()),
    _of_a_document(),
    Index("uploads_by_age", "used_at", "id"),
    Index("uploads_by_document", "document_id", "tenant", "user_id"),
)

checks = Table(
    "checks",
    metadata,
    Column("document_id", Id, primary_key=True),
    Column("tenant", Id, primary_key=True),
    Column("user_id", Id, primary_key=True),
    Column("question", Id, primary_key=True),
    required("action", Text),
    required("status", Text),
    required("body", Text),  # the whole cell, as the person left it
    _of_a_document(),
)

reviews = Table(
    "reviews",
    metadata,
    Column("id", Id, primary_key=True),  # a hash of its owner, reader, questions and the places of its files
    *owner(),
    required("reader", Id),
    required("questions", Text),
    Column("sample_of", Integer),
    Column("created_at", Moment, nullable=False, server_default=func.now()),
    Index("reviews_by_age", "created_at"),
    Index("reviews_by_tenant", "tenant", "created_at"),
)

review_files = Table(
    "review_files",
    metadata,
    belongs_to("review", primary_key=True),
    Column("position", Integer, primary_key=True),
    required("name", Text),
    Column("document_id", Id),
    Column("problem", Text),
    required("awaits", Text, "'[]'"),
    Index("review_files_by_document", "document_id", "review_id"),
)

readings = Table(
    "readings",
    metadata,
    belongs_to("run", primary_key=True),
    *owner(),
    required("document_id", Id),
    required("reader", Id),
    required("questions", Text),  # their keys
    Index("readings_by_document", "document_id", "tenant", "user_id", "reader"),
)

cells = Table(
    "cells",
    metadata,
    belongs_to("run", primary_key=True),
    Column("question", Id, primary_key=True),
    required("status", Text),
    required("body", Text),
)

batches = Table(
    "batches",
    metadata,
    Column("id", Id, primary_key=True),
    required("tier", Text),
    Column("provider_id", Text),
    required("size", Integer),
    Column("created_at", Moment, nullable=False, server_default=func.now()),
    required("due_at", Moment),
)

batch_entries = Table(
    "batch_entries",
    metadata,
    belongs_to("run", primary_key=True),
    Column("thread_id", Id, primary_key=True),
    Column("call_id", Id, nullable=False, unique=True),
    required("tier", Text),
    Column("body", Text),  # the request, until the provider has it
    Column("batch_id", Id),
    Column("reply", Text),
    Column("error_code", Text),
    Column("error", Text),
    Index("batch_entries_by_batch", "batch_id"),
)
