"""Erase all of one user's data. The order lets an erasure that was interrupted be finished by another."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import orjson

from uptier.errors import RefusedError
from uptier.link import Link
from uptier.store import batches, controls, deletion, erasure, facts, keys, promotions
from uptier.store.documents import Owner
from uptier.store.query import Connection
from uptier_schemas.base import storable
from uptier_schemas.messages import Message, UserMessage

_COUNTS = (
    "cancelled",
    "sessions",
    "runs",
    "reviews",
    "uploads",
    "documents",
    "schedules",
    "facts",
    "errands",
)
_OPENING_CHARS = 60  # a judge is shown at least so much of a message
_TURN_SECONDS = 0.05


def erase(link: Link, tenant: str, user: str) -> dict[str, int]:
    if not (user and user.strip()):
        raise RefusedError("Name the user whose data is to be erased.")
    job = _Erasure(Owner(tenant, storable(user)))
    while not link.database.run(job.attempt):
        time.sleep(_TURN_SECONDS)
    return job.counts


class _Erasure:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._is_done = False
        self.counts = dict.fromkeys(_COUNTS, 0)

    def attempt(self, connection: Connection) -> bool:
        """The rest waits until promotion is idle, or that could store a fact from a run that has gone."""
        keys.erase(connection, *self._owner)
        self._delete(connection, "schedules", deletion.delete_schedules)
        self._cancel(connection)
        promotions.alone(connection, lambda: self._erase(connection))
        return self._is_done

    def _cancel(self, connection: Connection) -> None:
        for ids in erasure.batches(connection, self._owner, "sessions"):
            for run_id in erasure.unfinished(connection, ids):
                with suppress(RefusedError):  # it has just ended
                    controls.cancel(connection, self._owner.tenant, run_id)
                    self.counts["cancelled"] += 1
        batches.withdraw(connection)  # so that calls which were never sent do not count as spent

    def _erase(self, connection: Connection) -> None:
        self._delete_copies(connection)
        for ids in erasure.batches(connection, self._owner, "sessions"):
            with connection.transaction():
                runs = deletion.delete_sessions(connection, self._owner, ids)
            self.counts["sessions"] += len(ids)
            self.counts["runs"] += runs
        self._delete(connection, "reviews", deletion.delete_reviews)
        self._delete(connection, "uploads", deletion.delete_uploads)
        self._delete(connection, "documents", deletion.delete_documents)
        self.counts["facts"] += facts.erase(connection, facts.Owner(*self._owner))
        erasure.drop_inquiries(connection, self._owner)
        self._is_done = True

    def _delete(
        self, connection: Connection, kind: str, delete: Callable[[Connection, Owner, list[str]], None]
    ) -> None:
        for ids in erasure.batches(connection, self._owner, kind):
            delete(connection, self._owner, ids)
            self.counts[kind] += len(ids)

    def _delete_copies(self, connection: Connection) -> None:
        """Errands that label or judge have no user. They are known by how the thread in them begins."""
        nobody = self._owner._replace(user_id="")
        errands = defaultdict(list)
        for session_id, message in erasure.openings(connection, nobody, ["label", "judge"]):
            for text in filter(None, (_opening(message), _opening_of_case(message))):
                errands[text].append(session_id)
        for _, message in erasure.openings(connection, self._owner, ["work"]) if errands else ():
            if ids := errands.pop(_opening(message), None):
                with connection.transaction():
                    deleted = deletion.delete_sessions(connection, nobody, ids)
                self.counts["errands"] += deleted


def _opening(message: Message) -> str:
    return message.text[:_OPENING_CHARS] if isinstance(message, UserMessage) else ""


def _opening_of_case(message: Message) -> str:
    """That of the conversation which a judge is shown."""
    with suppress(ValueError, LookupError, TypeError):
        return str(orjson.loads(message.text)["conversation"][0]["user"])[:_OPENING_CHARS]
    return ""
