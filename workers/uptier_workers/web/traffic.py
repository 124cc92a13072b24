"""Count this process's requests. Labels come from fixed sets, so no caller can add to them at will."""

import time
from http import HTTPMethod
from typing import NamedTuple

from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Kind(NamedTuple):
    tenant: str
    method: str
    route: str
    status: str


Tally = dict[Kind, tuple[int, float]]
"""How many, and the seconds until their answers began."""


class Traffic:
    def __init__(self, app: ASGIApp, tally: Tally) -> None:
        self._app, self._tally = app, tally

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, has_answered = time.monotonic(), False

        async def counting(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered = True
                self._count(scope, message["status"], began)
            await send(message)

        try:
            await self._app(scope, receive, counting)
        except Exception:
            if scope["type"] == "http" and not has_answered:  # Starlette answers further out
                self._count(scope, 500, began)
            raise

    def _count(self, scope: Scope, status: int, began: float) -> None:
        caller = scope.get("state", {}).get("caller")
        # Only FastAPI's own entry has the prefixes of the routers that include a route.
        route = scope.get("fastapi", {}).get("effective_route_context") or scope.get("route")
        kind = Kind(
            caller.key.tenant if caller else "",
            scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER",
            getattr(route, "path_format", None) or "unrouted",
            str(status),
        )
        count, seconds = self._tally.get(kind, (0, 0))
        self._tally[kind] = count + 1, seconds + time.monotonic() - began
