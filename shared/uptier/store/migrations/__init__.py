"""Bring a database to the current schema. Migrations only move forward."""

from pathlib import Path

import psycopg

from uptier.errors import ConfigError
from uptier.store.database import SCHEMA, connect, unreachable

VERSION_TABLE = "uptier_version"
_FOLDER = Path(__file__).parent
_ADVISORY_LOCK = 0x7570_7469_0001


def revisions() -> list[str]:
    """Known from the files' names, because importing Alembic takes longer than most commands."""
    return sorted(file.name.partition("_")[0] for file in (_FOLDER / "versions").glob("[0-9]*.py"))


def migrate(database_url: str, *, upgrade: bool = True) -> None:
    """Create the tables, or upgrade them if that is allowed. Cheap when there is nothing to do."""
    try:
        with connect(database_url) as connection:
            current = _revision(connection)
            if current == revisions()[-1]:
                return
            if current is not None and current not in revisions():
                raise ConfigError(
                    f"The database (format {current}) is from a newer Uptier. Upgrade this one."
                )
            if current is not None and not upgrade:
                raise ConfigError("The database is from an older Uptier. Run `uptier migrate`.")
            _upgrade(connection)
    except psycopg.OperationalError as error:
        raise unreachable(error) from None


def _revision(connection: psycopg.Connection) -> str | None:
    try:
        row = connection.execute(f"SELECT version_num FROM {SCHEMA}.{VERSION_TABLE}").fetchone()
    except psycopg.errors.UndefinedTable:
        return None
    return str(row[0]) if row else None


def _upgrade(connection: psycopg.Connection) -> None:
    from alembic import command
    from alembic.config import Config
    from sqlalchemy import StaticPool, create_engine

    if connection.info.parameter_status("server_encoding") != "UTF8":
        raise ConfigError("Uptier's database must be UTF-8. Create it with ENCODING 'UTF8'.")
    connection.execute(f"SELECT pg_advisory_lock({_ADVISORY_LOCK})")  # held until the connection closes
    try:
        if not connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [SCHEMA]).rowcount:
            connection.execute(f"CREATE SCHEMA {SCHEMA}")
    except psycopg.errors.InsufficientPrivilege:
        raise ConfigError(
            f"The role in database_url may not create the schema {SCHEMA}. Grant it CREATE."
        ) from None
    connection.execute(f"SET search_path = {SCHEMA}")
    connection.autocommit = False
    engine = create_engine("postgresql+psycopg://", creator=lambda: connection, poolclass=StaticPool)
    with engine.begin() as transaction:
        config = Config(attributes={"connection": transaction})
        config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        command.upgrade(config, "head")
