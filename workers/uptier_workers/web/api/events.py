"""A run's events, and webhooks."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import JSONResponse

from uptier_schemas.api import Page, RunStatus
from uptier_schemas.events import MAX_EVENT_ID, Event
from uptier_schemas.webhooks import Delivery, WebhookSecret
from uptier_workers.web.api.paging import Limit, Place, page_of_all
from uptier_workers.web.callers import Member, Service
from uptier_workers.web.errors import DOCUMENTED
from uptier_workers.web.streams import event_response, status_once_stopped

router = APIRouter()

# Given as models, they would be documented as streams too.
_REFUSAL = {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}
_ERRORS = {
    status: {"description": it["description"], "content": _REFUSAL} for status, it in DOCUMENTED.items()
}


class _EventStream(JSONResponse):
    """For the OpenAPI document, which gives a schema only to a kind of JSON response."""

    media_type = "text/event-stream"


@router.get(
    "/runs/{run_id}/events",
    tags=["Events"],
    response_class=_EventStream,
    response_model=Event,
    response_description="The schema is that of each event's `data`.",
    responses={204: {"description": "The run has ended, and there are no more."}, **_ERRORS},
)
async def stream_events(
    request: Request,
    caller: Member,
    run_id: str,
    after: Annotated[int, Query(ge=0, le=MAX_EVENT_ID, description="Start after this event.")] = 0,
    last_event_id: Annotated[str, Header(pattern="^[0-9]{0,18}$", description="Overrides `after`.")] = "",
) -> Response:
    """Server-sent events, from the run's start to its final status."""
    return await event_response(request, caller, run_id)


@router.get("/runs/{run_id}/wait", tags=["Events"])
async def wait(
    request: Request, caller: Member, run_id: str, seconds: Annotated[float, Query(ge=0, le=50)] = 25
) -> RunStatus:
    """Its status, as soon as it has ended or waits for a person, and at the latest after `seconds`."""
    return RunStatus(status=await status_once_stopped(request, caller, run_id, seconds))


@router.get("/runs/{run_id}/deliveries", tags=["Webhooks"])
def list_deliveries(caller: Member, run_id: str, limit: Limit = 100, cursor: Place = 0) -> Page[Delivery]:
    """How its webhook went, for each time that the run has ended."""
    return page_of_all(caller.run(run_id).deliveries(), limit, cursor)


@router.get("/webhooks/secret", tags=["Webhooks"])
def show_webhook_secret(caller: Service, response: Response) -> WebhookSecret:
    """What the tenant's webhooks are signed with."""
    response.headers["Cache-Control"] = "no-store"
    return WebhookSecret(secret=caller.client.webhooks.secret())


@router.post("/webhooks/secret/rotate", tags=["Webhooks"])
def rotate_webhook_secret(caller: Service) -> WebhookSecret:
    """Make a new one. The old one signs beside it for a day."""
    return WebhookSecret(secret=caller.client.webhooks.rotate())
