"""What tells an operator that the service lives, is ready, and how it fares."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import PlainTextResponse, Response

from uptier import tracing
from uptier.client import Client
from uptier.errors import ForbiddenError
from uptier_workers.web.callers import Anybody
from uptier_workers.web.outages import Breaker, Probe
from uptier_workers.web.traceparent import Traceparent
from uptier_workers.web.traffic import Tally, Traffic

router = APIRouter(include_in_schema=False)


def install(app: FastAPI, client: Client) -> None:
    """After the gate, so that these stand before it."""
    monitor = client.monitor
    postgres = Probe("postgres", monitor.check_postgres)
    app.state.probes = (postgres, Probe("broker", monitor.check_broker))
    app.add_middleware(Breaker, postgres=postgres)
    app.state.requests = Tally()
    app.add_middleware(Traffic, tally=app.state.requests)
    if tracing.is_configured():
        app.add_middleware(Traceparent)
    app.include_router(router)


async def _watched(caller: Anybody) -> str | None:
    if caller.key.role == "user":
        raise ForbiddenError("That takes a service key or a monitor's.")
    return None if caller.key.role == "monitor" else caller.key.tenant


Watched = Annotated[str | None, Depends(_watched)]
"""The tenant whose figures the caller may see. None: all."""


@router.api_route("/healthz", methods=["GET", "HEAD"])
async def healthz() -> PlainTextResponse:
    return PlainTextResponse("ok\n")


@router.api_route("/readyz", methods=["GET", "HEAD"])
async def readyz(request: Request) -> PlainTextResponse:
    if all(await asyncio.gather(*(probe.is_up() for probe in request.app.state.probes))):
        return PlainTextResponse("ok\n")
    return PlainTextResponse("not ready\n", 503)


@router.get("/metrics")
def metrics(request: Request, caller: Anybody, tenant: Watched) -> Response:
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest  # most servers are never scraped

    from uptier_workers.web.metrics import Scrape

    monitor, counted = caller.client.monitor, request.app.state.requests.copy()
    requests = {kind: figures for kind, figures in counted.items() if tenant in (None, kind.tenant)}
    scrape = Scrape(monitor.health(tenant), monitor.totals(tenant), requests, with_workers=tenant is None)
    return Response(generate_latest(scrape), media_type=CONTENT_TYPE_PLAIN_0_0_4)
