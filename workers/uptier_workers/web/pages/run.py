"""One run: its timelines as they grow, and the buttons that steer it."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from uptier.errors import NotFoundError
from uptier_workers.web.callers import Member, Service
from uptier_workers.web.pages.fields import Budget, Filter, Name, PageNumber
from uptier_workers.web.pages.rendering import go_to, render
from uptier_workers.web.pages.timeline import STEPS_PER_PAGE, keep_latest, timelines
from uptier_workers.web.streams import event_response

router = APIRouter(prefix="/runs/{run_id}")


@router.get("")
def show(
    request: Request,
    caller: Member,
    run_id: str,
    thread: Filter = None,
    page: PageNumber = 1,
    seen: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    """With a `thread`, a page of all of its steps. `seen` is the count of calls when the page was opened."""
    run = caller.run(run_id)
    report = run.show()
    lines = timelines(report, run.explain())
    seen = len(report.calls) if seen is None else seen
    keep_latest(lines, report.calls[:seen])
    if (top := lines.get(thread or report.threads[0].id)) is None:
        raise NotFoundError("That run has no such thread.")
    if thread:
        top.first, top.stop = (page - 1) * STEPS_PER_PAGE, page * STEPS_PER_PAGE
        delegated = [each for each in lines.values() if each is not top]
        for each in delegated:
            each.first = len(each.steps)
    rises = [call for line in lines.values() for call in line.calls if call.rose_from]
    view = {"thread": thread, "page": page, "seen": seen}
    return render(request, caller, "run.html", run=report, lines=lines, top=top, rises=rises, view=view)


@router.get("/events")
async def stream_events(request: Request, caller: Member, run_id: str) -> Response:
    return await event_response(request, caller, run_id)


@router.get("/answer")
def show_answer(caller: Member, run_id: str) -> Response:
    """As it was written, for copying, or where Markdown has misread it."""
    return PlainTextResponse(caller.run(run_id).show().answer)


@router.get("/outputs/{step}")
def show_output(caller: Member, run_id: str, step: str) -> Response:
    return PlainTextResponse(caller.run(run_id).output(step))


@router.post("/cancel")
def cancel(caller: Member, run_id: str) -> Response:
    (run := caller.run(run_id)).cancel()
    return go_to(f"/runs/{run.id}")


@router.post("/daily-budget")
def raise_daily_budget(caller: Service, run_id: str, budget_usd: Budget = None) -> Response:
    (run := caller.run(run_id)).show()
    caller.client.budget(budget_usd)
    return go_to(f"/runs/{run.id}")


@router.post("/again")
def go_again(
    caller: Member,
    run_id: str,
    how: Literal["retry", "fork"],
    step: Name = None,
    tier: Name = None,
    budget_usd: Budget = None,
) -> Response:
    run = caller.run(run_id)
    caller.check_terms(budget_usd, caller.client.config.caps.budget_usd)
    going = (run.retry if how == "retry" else run.fork)(from_step=step, tier=tier, budget_usd=budget_usd)
    return go_to(f"/runs/{going.id}")
