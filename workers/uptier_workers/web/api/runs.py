"""Runs, their sessions, and the calls that wait for a person."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response

from uptier.intake import MAX_JOBS
from uptier.run import Run
from uptier_schemas.api import Approving, Page, Rejecting, Resumption, RunStatus, Submitted
from uptier_schemas.routing import PlacedDecision
from uptier_schemas.runs import Approval, Label, Output, RunReport, RunSummary, SessionReport, Status
from uptier_workers.web.api.jobs import NewRun, NewRuns, job_of
from uptier_workers.web.api.paging import Cursor, Limit, Place, User, page, page_from
from uptier_workers.web.api.turns import SUBMITTING
from uptier_workers.web.callers import Caller, Member

router = APIRouter(tags=["Runs"])

_AS_IT_WAS = Resumption()


@router.post("/runs", status_code=201, dependencies=SUBMITTING)
def submit(
    caller: Member,
    asked: NewRun,
    response: Response,
    idempotency_key: Annotated[Label | None, Header(description="The same key gives the same run.")] = None,
) -> RunReport:
    """Store a task, and return at once."""
    with suppress(UnicodeError):  # a header is read as Latin-1, but curl sends UTF-8
        idempotency_key = idempotency_key and idempotency_key.encode("latin-1").decode()
    [run] = caller.client.submit_many([job_of(caller, asked, idempotency_key)])
    response.headers["Location"] = f"/v1/runs/{run.id}"
    return run.show()


@router.post(
    "/batches",
    status_code=201,
    dependencies=SUBMITTING,
    description=f"Store all of up to {MAX_JOBS:,} jobs, or none.",
)
def submit_many(caller: Member, asked: NewRuns) -> Submitted:
    runs = caller.client.submit_many(job_of(caller, each) for each in asked.jobs)
    return Submitted(ids=[each.id for each in runs])


@router.get("/runs")
def list_runs(
    caller: Member,
    status: Status | None = None,
    user: User = None,
    session: Annotated[Label | None, Query(description="One of that user's.")] = None,
    review: Annotated[Label | None, Query(description="A review's runs are listed only so.")] = None,
    limit: Limit = 20,
    cursor: Cursor = None,
) -> Page[RunSummary]:
    """List runs, the newest first."""
    before = cursor and caller.run(cursor).id
    found = caller.client.runs(
        status=status, user=caller.user(user), session=session, review=review, before=before, limit=limit + 1
    )
    return page(found, limit, lambda run: run.id)


@router.get("/runs/{run_id}")
def show_run(caller: Member, run_id: str) -> RunReport:
    """The run as it stands, with its threads, calls and cost."""
    return caller.run(run_id).show()


@router.get("/runs/{run_id}/status")
def show_status(caller: Member, run_id: str) -> RunStatus:
    """Its status alone, which is quick however long the run."""
    return RunStatus(status=caller.run(run_id).status)


@router.get("/runs/{run_id}/decisions")
def explain(caller: Member, run_id: str, limit: Limit = 100, cursor: Place = 0) -> Page[PlacedDecision]:
    """Each choice of a tier, with its probability and reason."""
    return page_from(caller.run(run_id).explain(cursor, limit + 1), limit, cursor)


@router.get("/runs/{run_id}/outputs/{step}")
def show_output(caller: Member, run_id: str, step: str) -> Output:
    """The whole result of a tool call."""
    return Output(text=caller.run(run_id).output(step))


@router.post("/runs/{run_id}/cancel")
def cancel(caller: Member, run_id: str) -> RunReport:
    """Stop it, with its specialists and tools."""
    (run := caller.run(run_id)).cancel()
    return run.show()


@router.post("/runs/{run_id}/retry")
def retry(caller: Member, run_id: str, how: Resumption = _AS_IT_WAS) -> RunReport:
    """Go on from where it stopped, or from an earlier step. Returns the run that goes on."""
    caller.check_terms(how.budget_usd, caller.client.config.caps.budget_usd)
    run = caller.run(run_id) if how.from_step is None else _to_fork(caller, run_id, how)
    return run.retry(**dict(how)).show()


@router.post("/runs/{run_id}/fork", status_code=201)
def fork(caller: Member, run_id: str, how: Resumption = _AS_IT_WAS) -> RunReport:
    """Start a new run from one of its steps."""
    return _to_fork(caller, run_id, how).fork(**dict(how)).show()


def _to_fork(caller: Caller, run_id: str, how: Resumption) -> Run:
    """A fork inherits a priority and a whole new budget, which a service may have set above a user's."""
    run = caller.run(run_id)
    if caller.key.user is not None:
        was = run.show()
        budget_usd = was.budget_usd if how.budget_usd is None else how.budget_usd
        caller.check_terms(budget_usd, caller.client.config.caps.budget_usd, was.priority)
    return run


@router.get("/sessions/{name:path}", tags=["Sessions"])
def show_session(caller: Member, name: str, user: User = None) -> SessionReport:
    """Its team and locks. `GET /v1/runs?session=` lists its runs."""
    return caller.client.session(name, user=caller.user(user))


@router.get("/approvals", tags=["Approvals"])
def list_approvals(
    caller: Member, user: User = None, limit: Limit = 20, cursor: Cursor = None
) -> Page[Approval]:
    """The tool calls that wait for a person, the oldest first."""
    found = caller.client.approvals(user=caller.user(user), after=cursor, limit=limit + 1)
    return page(found, limit, lambda each: each.cursor)


@router.post("/runs/{run_id}/approve", tags=["Approvals"])
def approve(caller: Member, run_id: str, how: Approving | None = None) -> RunReport:
    """Let a call that waits be run."""
    run, how = caller.run(run_id), how or Approving()
    run.approve(how.call, arguments=how.arguments, result=how.result, by=caller.actor(how.by))
    return run.show()


@router.post("/runs/{run_id}/reject", tags=["Approvals"])
def reject(caller: Member, run_id: str, how: Rejecting | None = None) -> RunReport:
    """Go on without running a call that waits."""
    run, how = caller.run(run_id), how or Rejecting()
    run.reject(how.call, reason=how.reason, by=caller.actor(how.by))
    return run.show()
