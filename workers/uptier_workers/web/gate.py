"""Before any route, and before a byte of the body is read: who is asking, how often, and with how much."""

import time
from collections import Counter
from functools import lru_cache

from anyio import to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from uptier.client import Client
from uptier.errors import TooManyError, UnauthorisedError, UptierError
from uptier_schemas.keys import Key
from uptier_workers.web.callers import Caller
from uptier_workers.web.errors import respond
from uptier_workers.web.sizes import limited

COOKIE = "uptier"

_BEARER_PATHS = ("/v1/", "/metrics")
_STRANGERS_BYTES = 10_000  # enough to sign in


class Gate:
    """The API takes only bearer keys and the dashboard only its cookie, so no other site can call the API."""

    def __init__(self, app: ASGIApp, client: Client) -> None:
        self._app, self._keys, self._settings = app, client.keys, client.config.web
        self._client_of = lru_cache(maxsize=1000)(client.for_tenant)
        self._minute, self._requests = 0, Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        request.state.caller = None
        try:
            if key := await self._key_of(request):
                self._count(key)
                request.state.caller = Caller(key, self._client_of(key.tenant))
            elif request.method == "POST" and scope["path"] not in ("/signin", "/signout"):
                raise UnauthorisedError("Sign in first.")
            receive = limited(request, receive, self._max_bytes(request) if key else _STRANGERS_BYTES)
        except (UptierError, HTTPException) as error:
            return await (await respond(request, error))(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _key_of(self, request: Request) -> Key | None:
        path = request.scope["path"]
        if not path.startswith(_BEARER_PATHS):
            cookie = None if path.startswith("/static/") else request.cookies.get(COOKIE)
            return await to_thread.run_sync(self._keys.find, cookie, "browser") if cookie else None
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthorisedError("Send `Authorization: Bearer KEY`. `uptier keys create` makes a key.")
        if key := await to_thread.run_sync(self._keys.find, secret.strip()):
            return key
        raise UnauthorisedError("That key is unknown, revoked or expired.")

    def _count(self, key: Key) -> None:
        if (minute := int(time.time() // 60)) != self._minute:
            self._minute, self._requests = minute, Counter()
        self._requests[key.id] += 1
        if self._requests[key.id] > (limit := self._settings.requests_per_minute):
            raise TooManyError(f"A key may make {limit:,} requests in a minute. Ask again in the next.")

    def _max_bytes(self, request: Request) -> int:
        is_upload = (path := request.scope["path"]) == "/v1/files" or path.startswith("/upload/")
        return int(1e6 * (self._settings.max_upload_mb if is_upload else self._settings.max_body_mb))
