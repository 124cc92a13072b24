"""Delete what has been finished for long enough. Each kind of row is walked once, by its index of age."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import JSON, Column, ColumnElement, FromClause, and_, case, cast, func, select, true, tuple_

from uptier.store import deletion
from uptier.store.deletion import BATCH, GONE, is_listed, is_owned, listing
from uptier.store.documents import Owner
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.schedules import now
from uptier.store.submissions import take_turn
from uptier.store.tables import Moment, documents, readings, review_files, reviews, runs, uploads
from uptier.store.tables.schedules import schedules
from uptier_schemas.documents import UPLOAD_DAYS

_BEGINNING = datetime(1, 1, 2, tzinfo=UTC)


def _cutoff() -> ColumnElement[Any]:
    return arg("cutoff", Moment)


def _any(*conditions: ColumnElement[bool], of: FromClause) -> ColumnElement[bool]:
    """By index for each row: as a join, it might be planned from the other side."""
    return select(1).select_from(of).where(*conditions).correlate_except(of).offset(0).exists()


def _same(one: FromClause, other: FromClause, *names: str) -> ColumnElement[bool]:
    return and_(*(one.c[name] == other.c[name] for name in ("tenant", "user_id", *names)))


def _is_recent(run: FromClause) -> ColumnElement[bool]:
    return run.c.finished_at.is_(None) | (run.c.finished_at >= _cutoff())


def _has_unread_files() -> ColumnElement[bool]:
    is_unread = review_files.c.document_id.is_(None) & review_files.c.problem.is_(None)
    return _any(review_files.c.review_id == reviews.c.id, is_unread, of=review_files)


def _review_is_over() -> ColumnElement[bool]:
    is_own = runs.c.review_id == reviews.c.id
    is_awaited = and_(
        review_files.c.review_id == reviews.c.id,
        _any(
            readings.c.document_id == review_files.c.document_id,
            _same(readings, reviews, "reader"),
            func.strpos(review_files.c.awaits, readings.c.run_id) > 0,
            _any(runs.c.id == readings.c.run_id, _is_recent(runs), of=runs),
            of=readings,
        ),
    )
    return and_(
        ~_any(is_own, _is_recent(runs), of=runs),
        ~_any(is_awaited, of=review_files),
        ~_has_unread_files() | _any(is_own, runs.c.status == "cancelled", of=runs),
    )


def _is_in_a_review(
    document: FromClause, id_: Column[Any], *also: ColumnElement[bool]
) -> ColumnElement[bool]:
    listing_it = _any(reviews.c.id == review_files.c.review_id, _same(reviews, document), *also, of=reviews)
    return _any(review_files.c.document_id == id_, listing_it, of=review_files)


def _serves_a_review() -> ColumnElement[bool]:
    """Its own review counts a run's cost, and any that asks the same of its document shows its cells."""
    keys = func.json_array_elements_text(cast(readings.c.questions, JSON)).table_valued("value")
    asks_the_same = _any(func.strpos(reviews.c.questions, keys.c.value) > 0, of=keys)
    is_shown = _is_in_a_review(
        readings, readings.c.document_id, reviews.c.reader == readings.c.reader, asks_the_same
    )
    return _any(reviews.c.id == runs.c.review_id, of=reviews) | _any(
        readings.c.run_id == runs.c.id, is_shown, of=readings
    )


def _session_is_over() -> ColumnElement[bool]:
    """Asked of its last run alone, or a long session would be searched once for each of its runs."""
    other = runs.alias("other")
    is_sibling = other.c.session_id == runs.c.session_id
    return case(
        (_any(is_sibling, other.c.number > runs.c.number, of=other) | (runs.c.id == GONE), False),
        else_=~_any(is_sibling, _is_recent(other), of=other) & ~_serves_a_review(),
    )


def _document_is_unused() -> ColumnElement[bool]:
    # A review that is still reading its files may have found it, and not have listed it yet.
    is_reading = _any(
        _same(reviews, documents), reviews.c.created_at >= _cutoff(), _has_unread_files(), of=reviews
    )
    return and_(
        ~_any(readings.c.document_id == documents.c.id, _same(readings, documents), of=readings),
        ~_is_in_a_review(documents, documents.c.id),
        ~_any(uploads.c.document_id == documents.c.id, _same(uploads, documents), of=uploads),
        ~is_reading,
    )


class _Kind:
    def __init__(
        self,
        id_: Column[Any],
        since: Column[Any],
        is_over: Callable[[], ColumnElement[bool]],
        delete: Callable[[Connection, Owner, list[str]], object],
        hold: Callable[[Connection, list[str]], None] = lambda connection, ids: None,
    ) -> None:
        table = id_.table

        def page() -> Statement:
            return (
                select(*table.c["tenant", "user_id"], id_.label("id"), since.label("since"))
                .where(tuple_(since, id_) > tuple_(arg("since", Moment), arg("id")))
                .where(since < _cutoff(), is_over())
                .order_by(since, id_)
                .limit(BATCH)
            )

        def confirm() -> Statement:
            found = select(id_).where(is_owned(table), is_listed(id_), since < _cutoff(), is_over())
            return found.with_for_update(of=table, key_share=True)

        self._page, self._confirm, self._delete, self._hold = Query(page), Query(confirm), delete, hold

    def delete_before(self, connection: Connection, cutoff: datetime) -> int:
        deleted, since, last_id = 0, _BEGINNING, ""
        while page := self._page(connection, cutoff=cutoff, since=since, id=last_id):
            by_owner = defaultdict(list)
            for row in page:
                by_owner[Owner(row.tenant, row.user_id)].append(row.id)
            deleted += sum(self._delete_owned(connection, cutoff, *each) for each in by_owner.items())
            since, last_id = page[-1].since, page[-1].id
            connection.replan_if_stale()
        return deleted

    def _delete_owned(self, connection: Connection, cutoff: datetime, owner: Owner, ids: list[str]) -> int:
        with connection.transaction():
            take_turn(connection, owner.tenant)  # a review that is counting on cells has its turn
            self._hold(connection, ids)
            still = self._confirm(connection, **owner._asdict(), ids=listing(ids), cutoff=cutoff)
            self._delete(connection, owner, [row[0] for row in still])
        return len(still)


# A review holds on to its sessions, and those and uploads to their documents.
_KINDS = {
    "schedules": _Kind(
        schedules.c.id,
        schedules.c.last_at,
        lambda: schedules.c.status.in_(["done", "refused"]),
        deletion.delete_schedules,
    ),
    "reviews": _Kind(reviews.c.id, reviews.c.created_at, _review_is_over, deletion.delete_reviews),
    "sessions": _Kind(
        runs.c.session_id,
        runs.c.finished_at,
        _session_is_over,
        deletion.delete_sessions,
        deletion.hold_sessions,
    ),
    "uploads": _Kind(uploads.c.id, uploads.c.used_at, true, deletion.delete_uploads),
    "documents": _Kind(documents.c.id, documents.c.stored_at, _document_is_unused, deletion.delete_documents),
}


def delete_old(connection: Connection, days: float, kinds: Iterable[str] = _KINDS) -> dict[str, int]:
    """Of every tenant. Returns how many of each kind went."""
    cutoff = now(connection).astimezone(UTC) - timedelta(days=days)
    return {name: _KINDS[name].delete_before(connection, cutoff) for name in kinds}


def delete_lapsed(connection: Connection) -> dict[str, int]:
    """Whatever the retention: the uploads that nobody uses, and the text that no review has."""
    return delete_old(connection, UPLOAD_DAYS, ["uploads", "documents"])
