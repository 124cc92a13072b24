"""Requests to the HTTP API. Its errors come back as the ones that a local client raises."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import quote, urlencode

import urllib3
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from uptier import errors
from uptier.errors import ConfigError, RefusedError, UnreachableError, UptierError
from uptier_schemas.api import MAX_PAGE, Page, Refusal
from uptier_schemas.base import well_formed

T = TypeVar("T")

_KINDS = (
    errors.ConfigError,
    errors.ForbiddenError,
    errors.MemoryUnavailableError,
    errors.NotFoundError,
    errors.RefusedError,
    errors.TooLargeError,
    errors.TooManyError,
    errors.UnauthorisedError,
    errors.UnreachableError,
    errors.UnreadableError,
)
_TIMEOUT = urllib3.Timeout(connect=10, read=1000)  # a first search may have to download the embedder


class _Retry(urllib3.Retry):
    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        """The gate turns a request away before anything is done, so even a POST may be sent again."""
        return status_code == 429 or super().is_retry(method, status_code, has_retry_after)


# A GET outlasts a restart of the server. Anything else is sent again only if it was never received.
_RETRY = _Retry(
    total=6,
    allowed_methods=["GET"],
    status_forcelist=[502, 503, 504],
    backoff_factor=0.25,
    raise_on_status=False,
)


def path(*parts: str) -> str:
    """Whatever an id or a name holds, it stays one part of the path."""
    if not all(part.strip() for part in parts):
        raise RefusedError("An id or a name is empty.")
    return "/".join(quote(well_formed(part), safe="").replace(".", "%2E") for part in parts)


@cache
def _reader(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


class Server:
    """Threads may share it."""

    def __init__(self, url: str, api_key: str | None) -> None:
        if not url.startswith(("http://", "https://")):
            raise ConfigError("The url must look like https://uptier.example.com.")
        if not (api_key := (api_key or "").strip()).isascii() or not api_key.isprintable() or not api_key:
            raise ConfigError("A url needs an api_key, as `uptier keys create` prints it.")
        self._url = url.rstrip("/").removesuffix("/v1")
        self._headers = {"Authorization": f"Bearer {api_key}"}
        self._pool = urllib3.PoolManager(maxsize=32, timeout=_TIMEOUT, retries=_RETRY)

    def get(self, kind: type[T], where: str, **query: object) -> T:
        return self.read(kind, self.request("GET", where, query))

    def send(self, kind: type[T], method: str, where: str, body: object = None, **query: object) -> T:
        try:
            content = None if body is None else to_json(body)
        except ValueError as error:
            raise RefusedError(f"That cannot be sent as JSON: {error}") from None
        return self.read(
            kind, self.request(method, where, query, content, {"Content-Type": "application/json"})
        )

    def pages(self, kind: type[T], where: str, limit: int | None = None, **query: object) -> Iterator[T]:
        """All of a list, or its first `limit` items."""
        while limit is None or limit > 0:
            size = MAX_PAGE if limit is None else min(limit, MAX_PAGE)
            found = self.get(Page[kind], where, limit=size, **query)  # type: ignore[valid-type]
            yield from found.items
            if found.next is None:
                return
            limit, query["cursor"] = limit and limit - len(found.items), found.next

    def request(
        self,
        method: str,
        where: str,
        query: Mapping[str, object],
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        *,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        given = {name: well_formed(str(value)) for name, value in query.items() if value is not None}
        try:
            response = self._pool.urlopen(
                method,
                f"{self._url}/v1/{where}?{urlencode(given)}".rstrip("?"),
                body=body,
                headers=self._headers | dict(headers or {}),
                redirect=False,
                preload_content=not stream,
            )
        except urllib3.exceptions.HTTPError as error:
            raise UnreachableError(f"Cannot reach {self._url}: {getattr(error, 'reason', error)}") from None
        if response.status >= 300:
            failure = self.read(Refusal, response).error
            raise next((each for each in _KINDS if each.code == failure.code), UptierError)(failure.message)
        return response

    def read(self, kind: type[T], response: urllib3.BaseHTTPResponse) -> T:
        try:  # a newer server may say more
            found: T = _reader(cast("Hashable", kind)).validate_json(response.data, extra="ignore")
        except ValidationError:
            raise UnreachableError(
                f"{self._url} answered with status {response.status}, and not as Uptier does. Check the url."
            ) from None
        return found

    def close(self) -> None:
        self._pool.clear()
