"""Long-term facts. Whatever changes an owner's facts holds that owner's row, and raises its version."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple

from sqlalchemy import Boolean, ColumnElement, delete, exists, func, or_, select, update
from sqlalchemy.dialects.postgresql import Insert, insert

from uptier.store.query import Connection, Query, Statement, arg, as_records, records, seconds
from uptier.store.tables import Id, Moment, facts, owners, runs
from uptier.store.windows import window, windowed
from uptier_schemas.memory import Fact, Remembered

MAX_STANDING = 20


class Owner(NamedTuple):
    tenant: str
    user: str
    """Empty for the tenant's knowledge base."""


def label_of(owner: Owner) -> str:
    """What the index knows an owner by, for it learns no names. One who is erased has only this."""
    return sha256(repr(tuple(owner)).encode()).hexdigest()[:32] if owner.tenant else owner.user


class Entry(NamedTuple):
    """What a search needs to know of a fact."""

    id: str
    number: int
    text: str
    local_only: bool
    source_run: str | None
    refreshed_at: datetime
    expires_at: datetime


_FIELDS = (
    *(facts.c[name] for name in Fact.model_fields if name != "user"),
    func.nullif(facts.c.user_id, "").label("user"),
)


def is_live() -> ColumnElement[bool]:
    return (facts.c.expires_at > func.now()) & facts.c.superseded_by.is_(None)


def _is_owned(table: Any = facts) -> ColumnElement[bool]:
    return (table.c.tenant == arg("tenant")) & (table.c.user_id == arg("user"))  # type: ignore[no-any-return]


def _may_be_seen() -> ColumnElement[bool]:
    return ~facts.c.local_only | arg("local_only", Boolean)


def _is_among_ids() -> ColumnElement[bool]:
    return facts.c.id.in_(select(records("ids", id=Id).c.id))


def _as_ids(ids: Iterable[str]) -> bytes:
    return as_records([{"id": each} for each in ids])


def _as_facts(rows: list[Any]) -> list[Fact]:
    return [Fact(**row._asdict()) for row in rows]


@Query
def _standing() -> Statement:
    return (
        select(*facts.c[tuple(Remembered.model_fields)])
        .where(_is_owned(), facts.c.kind == "instruction", is_live(), _may_be_seen())
        .order_by(facts.c.refreshed_at.desc(), facts.c.number.desc())
        .limit(MAX_STANDING)
    )


def standing(connection: Connection, tenant: str, user: str | None, local_only: bool) -> list[Remembered]:
    """The user's latest instructions, oldest first, so that the last word is the newest."""
    rows = _standing(connection, tenant=tenant, user=user, local_only=local_only) if user else []
    return [Remembered(**row._asdict()) for row in reversed(rows)]


@Query
def _listed() -> Statement:
    return windowed(
        select(*_FIELDS)
        .where(_is_owned(), facts.c.expires_at > func.now())
        .where(facts.c.superseded_by.is_(None) | arg("history", Boolean))
        .order_by(facts.c.number.desc())
    )


def listed(
    connection: Connection, owner: Owner, history: bool, first: int = 0, count: int | None = None
) -> list[Fact]:
    """Newest first."""
    return _as_facts(_listed(connection, **owner._asdict(), history=history, **window(first, count)))


@Query
def _entries() -> Statement:
    return select(*facts.c[Entry._fields]).where(_is_owned(), is_live()).order_by(facts.c.number)


def entries(connection: Connection, owner: Owner) -> list[Entry]:
    """The live facts, in the order in which they were stated."""
    return [Entry(*row) for row in _entries(connection, **owner._asdict())]


def _is_within_reach() -> ColumnElement[bool]:
    return (facts.c.tenant == arg("tenant")) & facts.c.user_id.in_([arg("user"), ""]) & is_live()


@Query
def _recallable() -> Statement:
    return select(*_FIELDS).where(_is_among_ids(), _is_within_reach(), _may_be_seen())


def recallable(connection: Connection, asker: Owner, ids: list[str], local_only: bool) -> list[Fact]:
    """Of these, in order, the live ones that are the asker's or in its tenant's knowledge base."""
    rows = _recallable(connection, **asker._asdict(), ids=_as_ids(ids), local_only=local_only)
    found = {fact.id: fact for fact in _as_facts(rows)}
    return [found[each] for each in ids if each in found]


@Query
def _any_recallable() -> Statement:
    return select(exists().where(_is_within_reach(), _may_be_seen()))


def any_recallable(connection: Connection, asker: Owner, local_only: bool) -> bool:
    return bool(_any_recallable(connection, **asker._asdict(), local_only=local_only)[0][0])


@Query
def _version() -> Statement:
    return select(owners.c.version).where(_is_owned(owners))


def version(connection: Connection, owner: Owner) -> int:
    """Zero for an owner that has never had a fact."""
    return next((row.version for row in _version(connection, **owner._asdict())), 0)


@Query
def _changed() -> Statement:
    return select(owners).where(owners.c.changed_at > arg("since", Moment)).order_by(owners.c.changed_at)


def changed(connection: Connection, since: datetime) -> list[tuple[Owner, int, datetime]]:
    """Owners with their versions and the times of their last changes, the latest last."""
    rows = _changed(connection, since=since)
    return [(Owner(row.tenant, row.user_id), row.version, row.changed_at) for row in rows]


@Query
def _owners_in() -> Statement:
    return select(owners.c.tenant, owners.c.user_id).where(owners.c.tenant == arg("tenant"))


def owners_in(connection: Connection, tenant: str) -> list[Owner]:
    return [Owner(*row) for row in _owners_in(connection, tenant=tenant)]


@Query
def _take_turn() -> Insert:
    first = insert(owners).values(tenant=arg("tenant"), user_id=arg("user"))
    change = {"version": owners.c.version + 1, "changed_at": func.clock_timestamp()}
    return first.on_conflict_do_update(index_elements=owners.primary_key, set_=change)


@Query
def _rename() -> Statement:
    other = owners.alias("other")
    is_taken = exists().where(other.c.tenant == arg("new_tenant"), other.c.user_id == arg("new_user"))
    found = update(owners).where(_is_owned(owners), ~is_taken)
    return found.values(tenant=arg("new_tenant"), user_id=arg("new_user"))


def _erased(owner: Owner) -> Owner:
    return Owner("", label_of(owner))


def _move(connection: Connection, old: Owner, new: Owner) -> None:
    _rename(connection, **old._asdict(), new_tenant=new.tenant, new_user=new.user)


@contextmanager
def changing(connection: Connection, owner: Owner) -> Iterator[None]:
    """A transaction during which nobody else changes this owner's facts."""
    with connection.transaction():
        _move(connection, _erased(owner), owner)  # one who comes back goes on from their last version
        _take_turn(connection, **owner._asdict())
        yield


@Query
def _forgot_since() -> Statement:
    is_later = exists().where(runs.c.id == arg("run"), runs.c.created_at > owners.c.forgot_at)
    return select(owners.c.version).where(_is_owned(owners), owners.c.forgot_at.is_not(None), ~is_later)


def forgot_since(connection: Connection, owner: Owner, run_id: str) -> bool:
    """Whether the owner has forgotten anything since this run was submitted."""
    return bool(_forgot_since(connection, **owner._asdict(), run=run_id))


@Query
def _with_gist() -> Statement:
    return select(*_FIELDS).where(_is_owned(), facts.c.gist == arg("gist"), facts.c.expires_at > func.now())


def with_gist(connection: Connection, owner: Owner, gist: str) -> list[Fact]:
    """Superseded facts too."""
    return _as_facts(_with_gist(connection, **owner._asdict(), gist=gist))


@Query
def _count() -> Statement:
    return select(func.count()).select_from(facts).where(_is_owned(), is_live())


def count(connection: Connection, owner: Owner) -> int:
    return int(_count(connection, **owner._asdict())[0][0])


@Query
def _add() -> Statement:
    return (
        insert(facts)
        .values({name: arg(name) for name in ("id", "tenant", "kind", "text", "gist", "source_run")})
        .values(user_id=arg("user"), local_only=arg("local_only", Boolean))
        .values(expires_at=func.now() + seconds("lasts_seconds"))
        .returning(*_FIELDS)
    )


def add(connection: Connection, owner: Owner, **columns: object) -> Fact:
    return _as_facts(_add(connection, **owner._asdict(), **columns))[0]


@Query
def _refresh() -> Statement:
    until = func.now() + seconds("lasts_seconds")
    return (
        update(facts)
        .where(facts.c.id == arg("id"))
        .values(kind=arg("kind"), local_only=arg("local_only", Boolean), refreshed_at=func.now())
        .values(expires_at=func.greatest(until, arg("at_least", Moment)))
        .returning(*_FIELDS)
    )


def refresh(connection: Connection, fact_id: str, **columns: object) -> Fact:
    return _as_facts(_refresh(connection, id=fact_id, **columns))[0]


@Query
def _supersede() -> Statement:
    return (
        update(facts)
        .where(_is_among_ids(), _is_owned(), is_live(), facts.c.id != arg("successor"))
        .where(facts.c.local_only | ~arg("spare_open", Boolean))
        .values(superseded_by=arg("successor"))
        .returning(facts.c.id)
    )


def supersede(
    connection: Connection, owner: Owner, ids: Iterable[str], successor: str, spare_open: bool
) -> list[str]:
    """Those of them that were this owner's and live, and with `spare_open`, `local_only`."""
    rows = _supersede(
        connection, **owner._asdict(), ids=_as_ids(ids), successor=successor, spare_open=spare_open
    )
    return [row.id for row in rows]


@Query
def _predecessors() -> Statement:
    return select(facts.c.id).where(_is_owned(), facts.c.superseded_by == arg("id"))


def predecessors(connection: Connection, owner: Owner, fact_id: str) -> list[str]:
    return [row.id for row in _predecessors(connection, **owner._asdict(), id=fact_id)]


@Query
def _forget() -> Statement:
    is_named = or_(arg("id").is_(None), facts.c.id == arg("id"))
    doomed = select(facts.c.id).where(_is_owned(), is_named).cte("doomed", recursive=True)
    doomed = doomed.union(select(facts.c.id).where(_is_owned(), facts.c.superseded_by == doomed.c.id))
    return delete(facts).where(facts.c.id.in_(select(doomed.c.id))).returning(facts.c.id)


@Query
def _mark_forgetting() -> Statement:
    return update(owners).where(_is_owned(owners)).values(forgot_at=func.clock_timestamp())


def forget(connection: Connection, owner: Owner, fact_id: str | None) -> int:
    """Delete a fact with all that it superseded, or for None all of the owner's. Returns how many."""
    with changing(connection, owner):
        gone = _forget(connection, **owner._asdict(), id=fact_id)
        if gone or fact_id is None:  # even with no facts yet: finished runs may be awaiting promotion
            _mark_forgetting(connection, **owner._asdict())
    return len(gone)


@Query
def _drop_owner() -> Statement:
    return delete(owners).where(_is_owned(owners))


def erase(connection: Connection, owner: Owner) -> int:
    """Forget all of the owner's facts, and their name. The row stays, to tell every index what to drop."""
    if not version(connection, owner):
        return 0
    with connection.transaction():
        gone = forget(connection, owner, None)
        _drop_owner(connection, **_erased(owner)._asdict())
        _move(connection, owner, _erased(owner))
    return gone


@Query
def _owners_with_expired() -> Statement:
    return select(facts.c.tenant, facts.c.user_id).where(facts.c.expires_at <= func.now()).distinct()


@Query
def _skip_expired_successors() -> Statement:
    link = facts.alias("link")
    return (
        update(facts)
        .where(_is_owned(), facts.c.superseded_by == link.c.id)
        .where(link.c.expires_at <= func.now(), link.c.superseded_by.is_not(None))
        .values(superseded_by=link.c.superseded_by)
        .returning(facts.c.id)
    )


@Query
def _drop_expired() -> Statement:
    return delete(facts).where(_is_owned(), facts.c.expires_at <= func.now()).returning(facts.c.id)


def drop_expired(connection: Connection) -> int:
    dropped = 0
    for owner in map(Owner._make, _owners_with_expired(connection)):
        with changing(connection, owner):
            while _skip_expired_successors(connection, **owner._asdict()):
                pass  # each history stays in one piece, so that `forget` reaches all of it
            dropped += len(_drop_expired(connection, **owner._asdict()))
    return dropped
