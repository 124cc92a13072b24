"""Alembic's entry point. `migrate` supplies the connection."""

from alembic import context

from uptier.store.migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
