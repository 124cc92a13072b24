"""Reviews and their files. A review owns no cells: it finds them by its documents, readers and questions."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import orjson
from sqlalchemy import (
    JSON,
    Boolean,
    ColumnElement,
    Integer,
    Select,
    Text,
    Update,
    and_,
    case,
    cast,
    exists,
    func,
    select,
    true,
    tuple_,
    update,
)
from sqlalchemy.dialects.postgresql import Insert, distinct_on, insert

from uptier.errors import NotFoundError
from uptier.store import checks, ledger, tables
from uptier.store.documents import Owner
from uptier.store.query import Connection, Query, Statement, arg, as_records, records
from uptier.store.tables import budgets, calls, cells, readings, review_files, reviews, runs, steps

MONEY = ("budget", "daily_budget")


class Review(NamedTuple):
    id: str
    tenant: str
    user_id: str
    reader: str
    """Stands for the models that answer, and their instructions."""
    questions: str
    sample_of: int | None = None
    created_at: datetime | None = None
    budget_usd: Decimal = Decimal(0)

    @property
    def owner(self) -> Owner:
        return Owner(self.tenant, self.user_id)


class File(NamedTuple):
    position: int
    name: str
    document_id: str | None = None
    problem: str | None = None
    """With no document, it is unreadable; with neither, it has not been read yet."""
    awaits: Sequence[str] = ()
    """The runs that had yet to answer its questions when it was read."""


class Coverage(NamedTuple):
    answered: set[str]
    under_way: dict[str, str]
    """The run that will answer each question: one that is going, before one that has stopped."""


class Tally(NamedTuple):
    """The files that stand in one way: unread, unreadable, done, or as their run or its wait."""

    standing: str
    files: int
    message: str | None


@Query
def _save() -> Insert:
    fields = {name: arg(name) for name in ("id", "tenant", "user_id", "reader", "questions")}
    new = insert(reviews).values({**fields, "sample_of": arg("sample_of", Integer)})
    # It is started anew, so that retention does not take it while its files are read.
    return new.on_conflict_do_update(index_elements=reviews.primary_key, set_={"created_at": func.now()})


@Query
def _list_files() -> Insert:
    listed = select(arg("review_id"), records("new", review_files.c.position, review_files.c.name))
    new = insert(review_files).from_select(["review_id", "position", "name"], listed)
    return new.on_conflict_do_nothing()


def save(connection: Connection, review: Review, names: Sequence[str]) -> None:
    with connection.transaction():
        _save(connection, **review._asdict())
        new = as_records([{"position": position, "name": name} for position, name in enumerate(names)])
        _list_files(connection, review_id=review.id, new=new)


def _reviews() -> Select[*tuple[Any, ...]]:
    found = select(*reviews.c[Review._fields[:-1]], budgets.c.limit_usd)
    return found.join_from(reviews, budgets, budgets.c.id == reviews.c.id).where(
        reviews.c.tenant == arg("tenant")
    )


@Query
def _find() -> Statement:
    return _reviews().where(reviews.c.id == arg("id"))


def find(connection: Connection, tenant: str, review_id: str, user: str | None = None) -> Review:
    for row in _find(connection, tenant=tenant, id=review_id):
        if user in (None, row.user_id):
            return Review(*row)
    raise NotFoundError(f"There is no review {review_id!r}. `uptier reviews list` lists them.")


@Query
def _latest() -> Statement:
    by_user = arg("user").is_(None) | (reviews.c.user_id == arg("user"))
    age = reviews.c["created_at", "id"]
    older = _reviews().where(by_user, tuple_(*age) < tuple_(arg("created_at", tables.Moment), arg("id")))
    return older.order_by(*(each.desc() for each in age)).limit(arg("limit", Integer))


def latest(
    connection: Connection, tenant: str, user: str | None, last: Review | None, limit: int
) -> list[Review]:
    before = {"created_at": last.created_at, "id": last.id} if last else {"created_at": "infinity", "id": ""}
    return list(map(Review._make, _latest(connection, tenant=tenant, user=user, limit=limit, **before)))


def _is_reading_of(document_id: ColumnElement[Any]) -> ColumnElement[bool]:
    same = (readings.c[name] == arg(name) for name in ("tenant", "user_id", "reader"))
    return and_(readings.c.document_id == document_id, *same)


def _waits_for(*reasons: str) -> ColumnElement[bool]:
    return exists().where(steps.c.run_id == runs.c.id, steps.c.wait_reason.in_(reasons)).correlate(runs)


@Query
def _readings() -> Statement:
    asked = records("asked", readings.c.document_id)
    answered = select(func.json_agg(cells.c.question)).where(cells.c.run_id == readings.c.run_id)
    # A review can set its own stopped runs going again. Another's may never go on.
    is_stopped = (runs.c.status == "failed") | ((runs.c.status == "waiting") & _waits_for("budget"))
    goes_on = runs.c.status.not_in(["succeeded", "cancelled"]) & (
        (runs.c.review_id == arg("id")) | ~is_stopped
    )
    found = (
        select(
            *readings.c["document_id", "run_id", "questions"],
            answered.correlate(readings).scalar_subquery().label("answered"),
            goes_on.label("goes_on"),
            is_stopped.label("is_stopped"),
        )
        .join_from(readings, runs)
        .where(_is_reading_of(asked.c.document_id))
        .correlate(asked)
        .offset(0)
        .lateral()
    )
    return select(found).join_from(asked, found, true()).order_by(found.c.is_stopped.desc())


def coverage(connection: Connection, review: Review, document_ids: Collection[str]) -> dict[str, Coverage]:
    """What need not be paid for again."""
    found = {document_id: Coverage(set(), {}) for document_id in document_ids}
    asked = as_records([{"document_id": each} for each in found])
    for row in _readings(connection, **review._asdict(), asked=asked):
        found[row.document_id].answered.update(row.answered or ())
        if row.goes_on:
            found[row.document_id].under_way.update(dict.fromkeys(orjson.loads(row.questions), row.run_id))
    return found


@Query
def _add_readings() -> Insert:
    new = records("new", *readings.c["run_id", "document_id", "questions"])
    rows = select(arg("tenant"), arg("user_id"), arg("reader"), new)
    return insert(readings).from_select(["tenant", "user_id", "reader", *new.c.keys()], rows)


def add_readings(connection: Connection, review: Review, new: Sequence[tuple[str, str, list[str]]]) -> None:
    """Each is a run, its document and the keys of its questions."""
    rows = [
        {"run_id": run_id, "document_id": document_id, "questions": orjson.dumps(keys).decode()}
        for run_id, document_id, keys in new
    ]
    _add_readings(connection, **review._asdict(), new=as_records(rows))


@Query
def _set_files() -> Update:
    new = records("new", *review_files.c["position", "document_id", "problem", "awaits"])
    return (
        update(review_files)
        .where(review_files.c.review_id == arg("id"), review_files.c.position == new.c.position)
        .values({name: new.c[name] for name in ("document_id", "problem", "awaits")})
    )


def set_files(connection: Connection, review_id: str, files: Sequence[File]) -> None:
    rows = [{**each._asdict(), "awaits": orjson.dumps(each.awaits).decode()} for each in files]
    _set_files(connection, id=review_id, new=as_records(rows))


@Query
def _files() -> Statement:
    return (
        select(*review_files.c[File._fields])
        .where(review_files.c.review_id == arg("id"), review_files.c.position >= arg("first", Integer))
        .order_by(review_files.c.position)
        .limit(arg("count", Integer))
    )


def files(connection: Connection, review_id: str, first: int, count: int) -> list[File]:
    rows = _files(connection, id=review_id, first=first, count=count)
    return [File(*row)._replace(awaits=orjson.loads(row.awaits)) for row in rows]


def _cells_of(document_id: ColumnElement[Any], *columns: ColumnElement[Any]) -> Any:
    """Should two runs have answered a question, the earlier stands."""
    keys = select(func.json_array_elements_text(arg("keys", JSON))).scalar_subquery()
    return (
        select(cells.c.question, *columns)
        .select_from(readings.join(runs).join(cells, cells.c.run_id == readings.c.run_id))
        .where(_is_reading_of(document_id), cells.c.question.concat("").in_(keys))
        .ext(distinct_on(cells.c.question))
        .order_by(cells.c.question, runs.c.number)
        .correlate_except(readings, runs, cells)
        .lateral()
    )


@Query
def _cells() -> Statement:
    asked = records("asked", readings.c.document_id)
    found = _cells_of(asked.c.document_id, cells.c.body)
    return select(asked.c.document_id, found).join_from(asked, found, true())


def cells_of(
    connection: Connection, review: Review, keys: Sequence[str], document_ids: Collection[str]
) -> dict[str, dict[str, str]]:
    """By document and question."""
    asked = as_records([{"document_id": each} for each in document_ids])
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for document_id, key, body in _cells(
        connection, **review._asdict(), keys=orjson.dumps(keys), asked=asked
    ):
        found[document_id][key] = body
    return found


@Query
def _statuses() -> Statement:
    found = _cells_of(review_files.c.document_id, cells.c.status)
    checked = select(tables.checks.c.question).where(checks.is_of(review_files.c.document_id))
    is_unchecked = ~checked.where(tables.checks.c.question == found.c.question).offset(0).exists()
    counted = select(found.c.status, func.count()).join_from(review_files, found, true()).where(is_unchecked)
    return counted.where(review_files.c.review_id == arg("id")).group_by(found.c.status)


def statuses(connection: Connection, review: Review, keys: Sequence[str]) -> dict[str, int]:
    """Of the cells that no person has checked."""
    return dict(_statuses(connection, **review._asdict(), keys=orjson.dumps(keys)))


def _awaited() -> Any:
    ids = func.json_array_elements_text(cast(review_files.c.awaits, JSON))
    return ids.table_valued("value").render_derived().lateral()


@Query
def _tally() -> Statement:
    awaited = _awaited()
    standing = case(
        *(((runs.c.status == "waiting") & _waits_for(reason), reason) for reason in MONEY),
        (runs.c.status == "waiting", "batched"),
        (runs.c.status == "queued", "running"),
        else_=runs.c.status,
    )
    why = select(steps.c.note).where(steps.c.run_id == runs.c.id, steps.c.wait_reason.in_(MONEY)).limit(1)
    message = case((runs.c.status == "waiting", why.correlate(runs).scalar_subquery()), else_=runs.c.error)
    unfinished = (
        select(standing.label("standing"), message.label("message"))
        .join_from(awaited, runs, runs.c.id == cast(awaited.c.value, Text))
        .where(runs.c.status != "succeeded")
        .order_by(runs.c.finished_at.nulls_first())
        .limit(1)
        .correlate(review_files)
        .lateral()
    )
    each = case(
        (review_files.c.document_id.is_not(None), func.coalesce(unfinished.c.standing, "done")),
        (review_files.c.problem.is_not(None), "unreadable"),
        else_="unread",
    ).label("standing")
    return (
        select(each, func.count(), func.max(unfinished.c.message))
        .join_from(review_files, unfinished, true(), isouter=True)
        .where(review_files.c.review_id == arg("id"))
        .group_by(each)
    )


def tally(connection: Connection, review_id: str) -> dict[str, Tally]:
    return {row[0]: Tally(*row) for row in _tally(connection, id=review_id)}


@Query
def _errors() -> Statement:
    asked = records("asked", runs.c.id)
    return select(runs.c.id, runs.c.error).where(runs.c.id == asked.c.id, runs.c.status == "failed")


def errors_of(connection: Connection, run_ids: Collection[str]) -> dict[str, str]:
    """For those that have failed."""
    return dict(_errors(connection, asked=as_records([{"id": each} for each in run_ids])))


@Query
def _cost() -> Statement:
    total = select(func.coalesce(func.sum(calls.c.cost_usd), 0)).join_from(runs, calls)
    return total.where(runs.c.review_id == arg("id"), ~ledger.is_under_way())


def cost_usd(connection: Connection, review_id: str) -> Decimal:
    """Without what is reserved for calls under way, which is many times what they will cost."""
    return Decimal(_cost(connection, id=review_id)[0][0])


@Query
def _own_runs() -> Statement:
    is_stopped = (runs.c.status == "failed") | _waits_for("budget")
    return (
        select(runs.c.id)
        .where(runs.c.review_id == arg("id"), runs.c.status.not_in(["succeeded", "cancelled"]))
        .where(is_stopped | ~arg("only_stopped", Boolean))
        .order_by(runs.c.number)
    )


def open_runs(connection: Connection, review_id: str, *, only_stopped: bool) -> list[str]:
    """Those of its own that are neither done nor cancelled. A stopped one has failed or is out of money."""
    return [row.id for row in _own_runs(connection, id=review_id, only_stopped=only_stopped)]
