"""What keeps other sites from acting through a viewer's browser, or from running anything in a page."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from uptier.errors import ForbiddenError
from uptier_workers.web.errors import is_for_programs, respond
from uptier_workers.web.pages.rendering import HEADERS


class Shield:
    def __init__(self, app: ASGIApp, public_url: str | None) -> None:
        self._app, self._public_url = app, public_url

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or is_for_programs(scope["path"]):
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                if scope["path"].startswith("/static/"):
                    headers["Cache-Control"] = "no-cache"  # kept, but checked, so an upgrade shows at once
            await send(message)

        request = Request(scope)
        if request.method not in ("GET", "HEAD") and not self._is_from_here(request):
            refusal = await respond(request, ForbiddenError("That form was not sent from this dashboard."))
            return await refusal(scope, receive, with_headers)
        return await self._app(scope, receive, with_headers)

    def _is_from_here(self, request: Request) -> bool:
        """SameSite is not enough: to a cookie, another port of this host is the same site."""
        if site := request.headers.get("sec-fetch-site"):  # browsers send it only over https and on loopback
            return site == "same-origin"
        own = self._public_url or f"{request.scope['scheme']}://{request.headers.get('host')}"
        return request.headers.get("origin") == own
