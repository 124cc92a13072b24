"""Make a caller's `traceparent` the current span, for the runs that it submits to link to."""

from opentelemetry import context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send


class Traceparent:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        header = Headers(raw=scope.get("headers", [])).get("traceparent", "")
        token = context.attach(TraceContextTextMapPropagator().extract({"traceparent": header}))
        try:
            await self._app(scope, receive, send)
        finally:
            context.detach(token)
