"""The list of runs, and the form for a new one."""

from typing import Annotated, get_args

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import ValidationError

from uptier.config import explain
from uptier.errors import RefusedError
from uptier.teams import team_names
from uptier_schemas.decisions import new_id
from uptier_schemas.runs import Status
from uptier_workers.web.api.jobs import NewRun, job_of
from uptier_workers.web.api.runs import list_runs
from uptier_workers.web.api.turns import SUBMITTING
from uptier_workers.web.callers import Member
from uptier_workers.web.pages.fields import Blank, Budget, Filter, Flag, Name, Text
from uptier_workers.web.pages.rendering import go_to, render

router = APIRouter()

_RUNS_PER_PAGE = 50


@router.get("/")
def home(caller: Member) -> Response:
    return go_to("/runs")


@router.get("/runs")
def show(
    request: Request,
    caller: Member,
    status: Annotated[Status | None, Blank, Query()] = None,
    user: Filter = None,
    session: Filter = None,
    before: Filter = None,
) -> Response:
    page = list_runs(caller, status, user, session, limit=_RUNS_PER_PAGE, cursor=before)
    chosen = {"status": status, "user": user, "session": session}
    return render(
        request, caller, "runs.html", page=page, chosen=chosen, before=before, statuses=get_args(Status)
    )


@router.get("/runs/new")
def show_form(request: Request, caller: Member, user: Filter = None, session: Filter = None) -> Response:
    teams = team_names(caller.client.config)
    return render(
        request, caller, "new_run.html", key=new_id("form"), teams=teams, user=user, session=session
    )


@router.post("/runs", dependencies=SUBMITTING)
def submit(
    caller: Member,
    key: Name,
    task: Text = "",
    user: Name = None,
    session: Name = None,
    team: Name = None,
    tier: Name = None,
    priority: Annotated[int, Form()] = 0,
    budget_usd: Budget = None,
    local_only: Flag = False,
    files: Text = "",
) -> Response:
    """Each form that is shown has a key of its own, so sending it twice submits one run."""
    who = {"user": user, "session": session, "team": team, "key": key}
    how = {"tier": tier, "priority": priority, "budget_usd": budget_usd, "local_only": local_only}
    try:
        asked = NewRun.model_validate({"task": task, "files": files.split(), **who, **how})
    except ValidationError as error:
        raise RefusedError(explain(error, NewRun, "field")) from None
    [run] = caller.client.submit_many([job_of(caller, asked)])
    return go_to(f"/runs/{run.id}")
