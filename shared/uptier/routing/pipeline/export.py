"""Write the samples of stored runs or of logs, and beside them the threads that they came from."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache, partial

from uptier.client import Client
from uptier.routing.pipeline.stored import StoredSession
from uptier.store import recordings as store
from uptier.store.sessions import load_snapshot
from uptier_schemas.base import storable
from uptier_schemas.samples import Recording


def stored_recordings(
    client: Client,
    since: datetime | None = None,
    user: str | None = None,
    skipped: Counter[str] | None = None,
) -> Iterator[Recording]:
    """The threads of this tenant's finished runs, a session at a time, each lead before its specialists."""
    database, tenant_is_local = client._link.database, client.config.keeps_local(client.tenant)
    selection = store.Selection(client.tenant, since and since.astimezone(), user and storable(user))
    snapshot_of = lru_cache(maxsize=16)(partial(database.run, load_snapshot))
    after = 0
    while page := database.run(store.sessions_after, selection, after):
        for session in page:
            # The name that `uptier show` gives. Two users may have chosen the same one.
            is_shared = session.user_id and session.name != session.id
            yield from StoredSession(
                f"{session.user_id}/{session.name}" if is_shared else session.name,
                snapshot_of(session.snapshot_id),
                database.run(store.session_rows, selection, session.id),
                local_only=session.local_only or tenant_is_local,
            ).recordings(Counter() if skipped is None else skipped)
        after = page[-1].number
