"""The inbox of tool calls that wait for a person, and that person's answers."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response
from pydantic_core import from_json

from uptier.errors import ConflictError, RefusedError
from uptier_workers.web.api.runs import list_approvals
from uptier_workers.web.callers import Member
from uptier_workers.web.pages.fields import Filter, Flag, Text
from uptier_workers.web.pages.rendering import go_to, render

router = APIRouter()

_CALLS_PER_PAGE = 25


@router.get("/approvals")
def show(request: Request, caller: Member, after: Filter = None) -> Response:
    page = list_approvals(caller, None, _CALLS_PER_PAGE, after)
    return render(request, caller, "approvals.html", page=page, after=after)


@router.post("/runs/{run_id}/calls/{call}")
def rule(
    caller: Member,
    run_id: str,
    call: str,
    ruling: Annotated[Literal["approve", "edit", "answer", "reject"], Form()],
    text: Text = "",
    from_inbox: Flag = False,
) -> Response:
    """`text` is the edited arguments, the result or the reason."""
    run, by = caller.run(run_id), caller.actor()
    if call not in (each.id for each in run.show().waiting_for):
        raise ConflictError("That call no longer waits. Someone else may have answered it.")
    if ruling == "reject":
        run.reject(call, reason=text, by=by)
    else:
        arguments = _arguments(text) if ruling == "edit" else None
        run.approve(call, arguments=arguments, result=text if ruling == "answer" else None, by=by)
    return go_to("/approvals" if from_inbox else f"/runs/{run.id}")


def _arguments(text: str) -> dict[str, Any]:
    try:
        arguments = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise RefusedError(f"The arguments are not JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise RefusedError("The arguments must be a JSON object.")
    return arguments
