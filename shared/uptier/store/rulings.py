"""Who has settled which tool call, and the calls that wait to be."""

from collections import defaultdict
from typing import Any

from pydantic_core import from_json
from sqlalchemy import Integer, func, insert, or_, select, tuple_

from uptier.store.claims import STEP_KEY
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import runs, steps, threads
from uptier.store.tables.access import rulings
from uptier_schemas.decisions import StepId, StepInput
from uptier_schemas.keys import Actor
from uptier_schemas.runs import Action, Approval, Question, Ruled

_TASK_CHARS = 500


@Query
def _record() -> Statement:
    values = {name: arg(name) for name in ("run_id", "thread_id", "action", "actor", "key_id", "arguments")}
    return insert(rulings).values(**values, seq=arg("seq", Integer), at=func.clock_timestamp())


def record(connection: Connection, step: StepId, action: Action, actor: Actor, arguments: str | None) -> None:
    who = {"actor": actor.name, "key_id": actor.key_id}
    _record(connection, **step._asdict(), action=action, arguments=arguments, **who)


@Query
def _of_run() -> Statement:
    return select(rulings).where(rulings.c.run_id == arg("run_id")).order_by(rulings.c.at)


def of_run(connection: Connection, run_id: str) -> dict[tuple[str, int], list[Ruled]]:
    """By the place of each call's result."""
    found = defaultdict(list)
    for row in _of_run(connection, run_id=run_id):
        by, arguments = Actor(name=row.actor, key_id=row.key_id), row.arguments and from_json(row.arguments)
        found[row.thread_id, row.seq].append(Ruled(action=row.action, by=by, at=row.at, arguments=arguments))
    return found


def question(row: Any) -> Question:
    """From a step's key, input, reason for waiting and note."""
    call = StepInput.model_validate_json(row.input or "{}").call
    return Question(
        id=str(StepId(*row[:4])),
        reason=row.wait_reason,
        message=row.note,
        tool=call.name if call else None,
        arguments=call.arguments if call else None,
    )


@Query
def _waiting() -> Statement:
    last = runs.alias("last")
    its_number = select(last.c.number).where(last.c.id == arg("run_id"), last.c.tenant == arg("tenant"))
    since = func.coalesce(its_number.scalar_subquery(), 0)
    place = (runs.c.number, steps.c.thread_id, steps.c.seq)
    return (
        select(*STEP_KEY, *steps.c["input", "wait_reason", "note"], threads.c.agent, runs.c.created_at)
        .add_columns(func.left(runs.c.task, _TASK_CHARS).label("task"), runs.c.user_id)
        .select_from(runs.join(steps).join(threads, threads.c.id == steps.c.thread_id))
        .where(runs.c.status == "waiting", runs.c.tenant == arg("tenant"), runs.c.number >= since)
        .where(or_(arg("user").is_(None), runs.c.user_id == arg("user")))
        .where(steps.c.wait_reason.in_(["approval", "outcome_unknown"]))
        .where(tuple_(*place) > tuple_(since, arg("thread_id"), arg("seq", Integer)))
        .order_by(*place)
        .limit(arg("limit", Integer))
    )


def waiting(
    connection: Connection, tenant: str, user: str | None, limit: int, after: StepId | None
) -> list[Approval]:
    """Those of the oldest run first."""
    last = after or StepId("", "", 0, 0)
    return [
        Approval(
            **dict(question(row)),
            run=row.run_id,
            task=row.task,
            user=row.user_id or None,
            agent=row.agent,
            created_at=row.created_at,
        )
        for row in _waiting(connection, tenant=tenant, user=user, limit=limit, **last._asdict())
    ]
