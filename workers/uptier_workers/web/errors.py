"""For a program, every error has one shape: `{"error": {"code": …, "message": …}}`. A person gets a page."""

import time
from typing import Any

import structlog
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from uptier import errors
from uptier.errors import frames_of
from uptier_schemas.api import Refusal
from uptier_schemas.base import storable
from uptier_schemas.runs import Failure
from uptier_workers.web.pages.formats import without_commands
from uptier_workers.web.pages.rendering import error_page

_STATUSES: dict[type[Exception], int] = {
    errors.UnauthorisedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.TooManyError: 429,
    errors.RefusedError: 422,
}
_CODES = {status: kind.code for kind, status in _STATUSES.items()}  # type: ignore[attr-defined]
_MAX_CHARS = 2000
_PROGRAMS_PATHS = ("/v1", "/metrics", "/healthz", "/readyz", "/openapi.json")

KINDS = (errors.UptierError, HTTPException, RequestValidationError, Exception)
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "It was refused, and nothing was changed."},
    "5XX": {"model": Refusal, "description": "Postgres, the broker or a worker does not answer."},
}

log = structlog.get_logger()


def describe(error: Exception) -> tuple[int, Failure]:
    """What the server has to say of itself goes to its log: it may name paths and hosts."""
    if isinstance(error, errors.RefusedError):
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        return status, _failure(error.code, str(error))
    if isinstance(error, RequestValidationError):
        return 422, _failure("refused", _explain(error))
    if isinstance(error, HTTPException):
        return error.status_code, _failure(_CODES.get(error.status_code, "refused"), error.detail)
    if isinstance(error, errors.UptierError):
        log.warning("request failed", code=error.code, why=str(error))
        return 503, _failure(error.code, "The server cannot do that now. Its log says why.")
    log.error("request crashed", error=type(error).__name__, frames=frames_of(error))
    return 500, _failure("internal", "Uptier met an unexpected error. The server's log says where.")


def _failure(code: str, message: str) -> Failure:
    return Failure(code=code, message=storable(message[:_MAX_CHARS]))


def _explain(error: RequestValidationError) -> str:
    # A misspelt name also shows as a missing one; the misspelling is the cause.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    source, *place = problem["loc"]
    if problem["type"] == "json_invalid":
        return f"The body is not JSON: {problem['ctx']['error']}."
    if problem["type"] == "extra_forbidden":
        return f"Unknown field {place[-1]!r}."
    if source == "body" and not place:
        return "The body must be a JSON object, sent as `Content-Type: application/json`."
    return f"{'.'.join(map(str, place))}: {problem['msg'].removeprefix('Value error, ')}."


def is_for_programs(path: str) -> bool:
    return path.startswith(_PROGRAMS_PATHS)


async def respond(request: Request, error: Exception) -> Response:
    status, failure = describe(error)
    if not is_for_programs(request.scope["path"]):
        failure = _failure(failure.code, without_commands(failure.message))
        if request.headers.get("accept") != "application/json":  # as the pages' script asks
            return error_page(request, status, failure.message)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if status == 500:  # the server drops the connection, so the client must not use it again
        headers["Connection"] = "close"
    if status == 429:
        headers["Retry-After"] = str(60 - int(time.time()) % 60)
    return Response(Refusal(error=failure).model_dump_json(), status, headers, "application/json")
