"""Delete what has expired. No read ever returns it, so this only frees the room and erases the text."""

import structlog

from uptier.memory.longterm import LongTerm
from uptier.store import scratch
from uptier.store.database import Database

log = structlog.get_logger()


def expire(memory: LongTerm, database: Database) -> None:
    database.run(scratch.drop_expired)
    if dropped := memory.drop_expired():
        log.info("facts expired", facts=dropped)
