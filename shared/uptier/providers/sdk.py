"""What the users of Anthropic's SDK have in common."""

import anthropic
import httpx2

from uptier.errors import RetryLaterError
from uptier.providers import failures
from uptier_schemas.snapshot import Tier


def from_transport(tier: Tier, address: object, error: Exception) -> RetryLaterError:
    """Only a request that never went out is sure not to have been billed."""
    cause = error.__cause__ if isinstance(error, anthropic.APIError) else error
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return failures.unreachable(tier, address, cause)
    return failures.cut_off(tier, type(cause).__name__)
