"""Translate a provider's errors into ones that say what happens next, and name the fix."""

import logging
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from uptier.errors import (
    ContextOverflowError,
    ModelError,
    ModelUnreachableError,
    RetryLaterError,
    ThrottledError,
)
from uptier_schemas.messages import Usage
from uptier_schemas.snapshot import Tier

_QUOTED_CHARS = 300
_LONGEST_WAIT_SECONDS = 86_400
_THIS_MACHINE = ("127.0.0.1", "::1", "localhost")

_OVERFLOW = re.compile(
    r"prompt is too long|input is too long|maximum context length|exceed_context_size|context_length_exceeded"
    r"|exceeds? (the )?(available )?context|request_too_large",
    re.IGNORECASE,
)
_OUT_OF_MONEY = re.compile(
    r"spend_limit_reached|credit balance|insufficient_quota|usage limits", re.IGNORECASE
)
# An error inside a stream arrives under status 200, so its type has to stand in for the status.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "validationexception": 400,
    "badrequesterror": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "accessdeniedexception": 403,
    "not_found_error": 404,
}

log = logging.getLogger("uptier")


class AccessError(ModelError):
    """This deployment does not take our credentials, or has no such model. Another may."""


class ServerError(RetryLaterError):
    """The server has answered that it is out of order."""


def from_response(
    tier: Tier, status: int, body: object, headers: Mapping[str, str], usage: Usage | None = None
) -> ModelError:
    """An error that the server sent, in place of a reply or in the middle of one."""
    detail: Any = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(detail, dict):
        detail = {"message": detail}
    said = " ".join(str(detail.get("message") or "no reason given").split())[:_QUOTED_CHARS].rstrip(".")
    clues = f"{said} {detail.get('type')} {detail.get('code')} {detail.get('details')}"
    in_stream = status == 200
    if in_stream:
        status = _STATUS_OF_TYPE.get(str(detail.get("type")).lower(), 529)
    where = f"Tier {tier.name} ({tier.model})"

    error: ModelError
    if status == 413 or _OVERFLOW.search(clues):
        error = ContextOverflowError(f"{where}: {said}.")
    elif status == 402 or _OUT_OF_MONEY.search(clues):
        error = ModelError(f"{where}: {said}. Add credit or raise the spending limit with the provider.")
    elif status in (408, 409, 429) or (status >= 500 and status != 501):
        error = _busy(status, in_stream)(f"{where} is busy ({status}): {said}.")
        error.after_seconds = _retry_after(headers)
    elif status == 401:  # not quoted: some servers repeat the key
        error = AccessError(f"{where} refused the credentials (401). {_credentials_fix(tier)}")
    else:
        kind = AccessError if status in (403, 404) else ModelError
        error = kind(f"{where} refused the call ({status}): {said}. {_fix(tier, status, said)}")
    error.usage, error.maybe_billed = usage, in_stream
    return error


def unreachable(tier: Tier, address: object, cause: object) -> ModelUnreachableError:
    """A run's errors are shown to its tenant, so the address of another machine goes only to the log."""
    where = f" at {address}"
    if (host := urlsplit(str(address)).hostname or "") not in _THIS_MACHINE:
        log.warning("Cannot reach tier %s at %s (%s).", tier.name, host, cause)
        where, cause = "", re.sub(rf"\b{re.escape(host)}\b", "its host", str(cause))
    return ModelUnreachableError(
        f"Cannot reach tier {tier.name}{where} ({cause}). Check its base_url, and that it is up."
    )


def cut_off(tier: Tier, cause: object, usage: Usage | None = None) -> RetryLaterError:
    """The request went out, so the provider may have done the work and billed it."""
    return RetryLaterError(f"The reply of {tier.model} broke off: {cause}.", usage=usage, maybe_billed=True)


def _busy(status: int, in_stream: bool) -> type[RetryLaterError]:
    if in_stream or status in (408, 409):
        return RetryLaterError
    return ThrottledError if status in (429, 529) else ServerError


def _credentials_fix(tier: Tier) -> str:
    if tier.api_key_env or tier.provider == "anthropic":
        return f"Check {tier.api_key_env or 'ANTHROPIC_API_KEY'} where the workers run."
    if tier.provider == "bedrock":
        return "Check the workers' AWS credentials, and their access to this model in this region."
    return "Set the tier's api_key_env to the variable that holds its key."


def _fix(tier: Tier, status: int, said: str) -> str:
    if status == 403:
        return _credentials_fix(tier)
    if "enable-auto-tool-choice" in said:
        return "Start vLLM with --enable-auto-tool-choice and the model's --tool-call-parser."
    if "does not support tools" in said:
        return "Choose a model that does, or set `constrained = true` on the tier."
    if status in (404, 405) or status < 400:
        return "Check the tier's model and base_url" + (
            ", which usually ends in /v1." if tier.provider == "openai" else "."
        )
    return "Check the tier's settings."


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        is_number = value.replace(".", "", 1).isdecimal()
        seconds = float(value) if is_number else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return None
    return min(max(seconds, 0), _LONGEST_WAIT_SECONDS)
