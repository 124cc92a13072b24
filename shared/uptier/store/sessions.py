"""What lasts a whole session: its snapshot, its locks and its `local_only` mark."""

from hashlib import sha256

from sqlalchemy import Integer, Update, func, select, update
from sqlalchemy.dialects.postgresql import Insert, insert

from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import locks, sessions, snapshots
from uptier_schemas.snapshot import Snapshot


@Query
def _save_snapshot() -> Insert:
    return insert(snapshots).values(id=arg("id"), body=arg("body")).on_conflict_do_nothing()


def save_snapshot(connection: Connection, snapshot: Snapshot) -> str:
    body = snapshot.model_dump_json()
    snapshot_id = sha256(body.encode()).hexdigest()[:32]
    _save_snapshot(connection, id=snapshot_id, body=body)
    return snapshot_id


@Query
def _snapshot() -> Statement:
    return select(snapshots.c.body).where(snapshots.c.id == arg("id"))


def load_snapshot(connection: Connection, snapshot_id: str) -> Snapshot:
    return Snapshot.model_validate_json(_snapshot(connection, id=snapshot_id)[0].body)


@Query
def _set_snapshot() -> Update:
    return update(sessions).where(sessions.c.id == arg("id")).values(snapshot_id=arg("snapshot_id"))


def replace_snapshot(connection: Connection, session_id: str, snapshot: Snapshot) -> None:
    _set_snapshot(connection, id=session_id, snapshot_id=save_snapshot(connection, snapshot))


@Query
def _raise_lock() -> Insert:
    new = insert(locks).values(session_id=arg("session_id"), name=arg("name"), tier=arg("tier", Integer))
    return new.on_conflict_do_update(
        index_elements=locks.primary_key, set_={"tier": func.greatest(locks.c.tier, new.excluded.tier)}
    )


def raise_lock(connection: Connection, session_id: str, name: str, tier: int) -> None:
    _raise_lock(connection, session_id=session_id, name=name, tier=tier)


@Query
def _locks() -> Statement:
    return select(locks.c.name, locks.c.tier).where(locks.c.session_id == arg("session_id"))


def load_locks(connection: Connection, session_id: str) -> dict[str, int]:
    return dict(_locks(connection, session_id=session_id))


@Query
def _mark() -> Update:
    return update(sessions).where(sessions.c.id == arg("id")).values(local_only=True)


def mark_local_only(connection: Connection, session_id: str) -> None:
    _mark(connection, id=session_id)
