"""Turn jobs into sessions and runs, a batch at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from sqlalchemy import (
    FromClause,
    Insert,
    Select,
    Table,
    exists,
    func,
    insert,
    select,
    true,
    union_all,
)
from sqlalchemy.dialects.postgresql import insert as upsert

from uptier import tracing
from uptier.errors import ConflictError
from uptier.store import promotions, texts
from uptier.store import runs as run_store
from uptier.store import sessions as session_store
from uptier.store.packing import pack
from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.tables import messages, runs, sessions, tenants, threads
from uptier_schemas.decisions import new_id
from uptier_schemas.messages import Message
from uptier_schemas.orders import Order
from uptier_schemas.runs import Job
from uptier_schemas.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Entry:
    run_id: str
    job: Job
    files: list[tuple[str, str]]
    """The name and text of each attachment."""
    fingerprint: str | None
    local_only: bool
    is_promoted: bool
    """Once it has finished, its task is searched for lasting facts."""

    @property
    def prefix(self) -> Sequence[Message]:
        """What its session's thread holds from the start."""
        return self.job.prefix if isinstance(self.job, Order) else ()


@dataclass(slots=True)
class Session:
    id: str
    snapshot: Snapshot
    local_only: bool
    locks: dict[str, int] = field(default_factory=dict)
    is_busy: bool = False


@dataclass(frozen=True, slots=True)
class Terms:
    """How a run begins, and its caps."""

    first_step: str
    pin: int | None
    max_model_calls: int
    max_tool_calls: int
    max_working_seconds: float
    budget_usd: object
    review_id: str | None = None
    answer_schema: str | None = None


def _inserting(table: Table, *columns: str) -> Insert:
    return insert(table).from_select(
        ["tenant", *columns], select(arg("tenant"), records("new", *table.c[columns]))
    )


@Query
def _new_sessions() -> Insert:
    return _inserting(sessions, "id", "user_id", "name", "snapshot_id", "thread_id", "local_only")


@Query
def _new_threads() -> Insert:
    return _inserting(threads, "id", "session_id", "user_id", "agent", "length")


@Query
def _new_messages() -> Insert:
    new = records("new", *messages.c["thread_id", "seq", "run_id", "body"])
    return insert(messages).from_select(new.c.keys(), select(new))


@Query
def _new_runs() -> Insert:
    job = ("id", "session_id", "user_id", "priority", "key", "fingerprint", "blocked", "task", "attachments")
    return _inserting(runs, *job, "purpose", "webhook", *Terms.__slots__)


@Query
def _new_tenant() -> Insert:
    is_new = ~exists().where(
        tenants.c.name == arg("tenant")
    )  # spares the wait for a row that admission holds
    return upsert(tenants).from_select(["name"], select(arg("tenant")).where(is_new)).on_conflict_do_nothing()


@Query
def _take_turn() -> Statement:
    return select(func.pg_advisory_xact_lock(func.hashtextextended(arg("tenant"), 0)))


def take_turn(connection: Connection, tenant: str) -> None:
    """Until the transaction ends, nothing else that takes the tenant's turn gets further."""
    _take_turn(connection, tenant=tenant)


def for_each(asked: FromClause, lookup: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    """One index probe for each row. A join would be planned for the table as it was before the batch."""
    found = lookup.correlate(asked).limit(1).lateral()
    return select(found).join_from(asked, found, true())


@Query
def _already_there() -> Statement:
    asked = records("asked", runs.c.id, runs.c.key)
    found = select(runs.c.id, runs.c.key, runs.c.fingerprint)
    by_key = found.where(runs.c.tenant == arg("tenant"), runs.c.key == asked.c.key)
    return union_all(for_each(asked, by_key), for_each(asked, found.where(runs.c.id == asked.c.id)))


@Query
def _hold_named() -> Statement:
    asked = records("asked", sessions.c.user_id, sessions.c.name)
    named = (
        select(*sessions.c["id", "user_id", "name", "snapshot_id", "local_only"])
        .where(
            sessions.c.tenant == arg("tenant"),
            sessions.c.user_id == asked.c.user_id,
            sessions.c.name == asked.c.name,
        )
        .with_for_update(of=sessions, key_share=True)
    )
    return for_each(asked, named)


def _message_rows(entry: Entry, thread_id: str) -> list[dict[str, Any]]:
    return [
        {"thread_id": thread_id, "seq": seq, "run_id": entry.run_id, "body": pack(message)}
        for seq, message in enumerate(entry.prefix)
    ]


def _demand(schema: str | None) -> str:
    return f"\n\nThe final answer must be JSON alone, and match this schema:\n{schema}" if schema else ""


class Submission:
    """Adds jobs inside the caller's transaction, so that all of them are stored or none."""

    def __init__(
        self,
        connection: Connection,
        tenant: str,
        snapshot_for: Callable[[Job], Snapshot],
        terms_for: Callable[[Job, Session], Terms],
    ) -> None:
        self._connection = connection
        self._tenant = tenant
        self._snapshot_for = snapshot_for
        self._terms_for = terms_for
        self._snapshot_ids: dict[str, str] = {}
        self._stored_snapshots: dict[str, Snapshot] = {}
        _new_tenant(connection, tenant=tenant)

    @tracing.submitting
    def add(self, entries: Sequence[Entry]) -> list[str]:
        """The run of each entry: a new one, or the one that already has its key."""
        connection, tenant = self._connection, self._tenant
        connection.replan_if_stale()  # a large submission outgrows its plans within one transaction
        if any(entry.job.key or entry.job.session for entry in entries):
            take_turn(connection, tenant)
        run_ids, fresh = self._without_repeats(entries)
        placed = list(zip(fresh, self._sessions_for(fresh), strict=True))
        _new_runs(
            connection,
            tenant=tenant,
            new=as_records([self._run_row(entry, session) for entry, session in placed]),
        )
        promotions.enlist(connection, [entry.run_id for entry in fresh if entry.is_promoted])
        return run_ids

    def _without_repeats(self, entries: Sequence[Entry]) -> tuple[list[str], list[Entry]]:
        asked = as_records([{"id": entry.run_id, "key": entry.job.key} for entry in entries])
        rows = _already_there(self._connection, tenant=self._tenant, asked=asked)
        stored = {row.id for row in rows}  # found by id when a commit went through and its answer was lost
        by_key = {row.key: (row.id, row.fingerprint) for row in rows}
        run_ids, fresh = [], []
        for entry in entries:
            run_id = entry.run_id
            if key := entry.job.key:
                run_id, fingerprint = by_key.setdefault(key, (run_id, entry.fingerprint))
                if fingerprint != entry.fingerprint:
                    raise ConflictError(
                        f"The key {key!r} already stands for a different job. Use another key."
                    )
            run_ids.append(run_id)
            if run_id == entry.run_id and run_id not in stored:
                fresh.append(entry)
        return run_ids, fresh

    def _sessions_for(self, entries: Sequence[Entry]) -> list[Session]:
        named = [
            {"user_id": each.job.user or "", "name": each.job.session} for each in entries if each.job.session
        ]
        rows = _hold_named(self._connection, tenant=self._tenant, asked=as_records(named)) if named else []
        known = {(row.user_id, row.name): self._continue(row) for row in set(rows)}
        found, new_sessions, new_threads = [], [], []
        prefixes: list[dict[str, Any]] = []
        for entry in entries:
            session_id, user = new_id("ses"), entry.job.user or ""
            name = entry.job.session or session_id
            if (user, name) not in known:
                snapshot, thread_id = self._snapshot_for(entry.job), new_id("thr")
                if snapshot.team not in self._snapshot_ids:
                    self._snapshot_ids[snapshot.team] = session_store.save_snapshot(
                        self._connection, snapshot
                    )
                known[user, name] = Session(session_id, snapshot, entry.local_only)
                new_sessions.append(
                    {
                        "id": session_id,
                        "user_id": user,
                        "name": name,
                        "snapshot_id": self._snapshot_ids[snapshot.team],
                        "thread_id": thread_id,
                        "local_only": entry.local_only,
                    }
                )
                thread = {"id": thread_id, "session_id": session_id, "user_id": user, "agent": snapshot.lead}
                new_threads.append(thread | {"length": len(entry.prefix)})
                prefixes += _message_rows(entry, thread_id)
            found.append(known[user, name])
        _new_sessions(self._connection, tenant=self._tenant, new=as_records(new_sessions))
        _new_threads(self._connection, tenant=self._tenant, new=as_records(new_threads))
        if prefixes:
            _new_messages(self._connection, new=as_records(prefixes))
        return found

    def _continue(self, row: Any) -> Session:
        if row.snapshot_id not in self._stored_snapshots:
            self._stored_snapshots[row.snapshot_id] = session_store.load_snapshot(
                self._connection, row.snapshot_id
            )
        return Session(
            id=row.id,
            snapshot=self._stored_snapshots[row.snapshot_id],
            local_only=row.local_only,
            locks=session_store.load_locks(self._connection, row.id),
            is_busy=run_store.move_on(self._connection, row.id),
        )

    def _run_row(self, entry: Entry, session: Session) -> dict[str, Any]:
        job = entry.job
        if entry.local_only and not session.local_only:
            session_store.mark_local_only(self._connection, session.id)
            session.local_only = True
        terms = self._terms_for(job, session)
        blocked, session.is_busy = session.is_busy, True
        return {
            "id": entry.run_id,
            "session_id": session.id,
            "user_id": job.user or "",
            "priority": job.priority,
            "key": job.key,
            "fingerprint": entry.fingerprint,
            "blocked": blocked,
            "task": job.task,
            "webhook": job.webhook,
            "purpose": job.purpose if isinstance(job, Order) else "review" if terms.review_id else "work",
            "attachments": self._attach(session.id, entry.files) + _demand(terms.answer_schema),
            **{name: getattr(terms, name) for name in Terms.__slots__},
        }

    def _attach(self, session_id: str, files: list[tuple[str, str]]) -> str:
        """Copy files into the session, under names that it does not have yet, and describe them."""
        if not files:
            return ""
        taken = set(texts.sizes(self._connection, session_id, "file"))
        lines = ["\n\nAttached files, which read_file opens:"]
        for wanted, text in files:
            name, copy, path = wanted, 1, PurePath(wanted)
            while name in taken:
                copy += 1
                name = f"{path.stem} ({copy}){path.suffix}"
            taken.add(name)
            texts.save(self._connection, session_id, "file", name, text)
            lines.append(f"- {name} ({len(text):,} characters)")
        return "\n".join(lines)
