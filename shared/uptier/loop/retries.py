"""When to ask a busy or silent provider again, and when to give up."""

from uptier.errors import ModelUnreachableError, RetryLaterError, ThrottledError
from uptier_schemas.decisions import Claim, Fail, Retry

_LONGEST_BACKOFF_SECONDS = 60
_ATTEMPTS_AT_A_NEW_ADDRESS = 2
_STILL_SERVING_SECONDS = 600
_MAX_EXCUSED = 2000  # about a day of backing off


def retry_or_fail(
    claim: Claim, error: RetryLaterError, max_attempts: int, silent_seconds: float | None, chance: float
) -> Retry | Fail:
    """`silent_seconds` is the time since the server last answered anyone, and None if it never has."""
    backoff = min(2 ** min(claim.attempt - 1, 10), _LONGEST_BACKOFF_SECONDS) * (1 + chance) / 2
    is_serving = silent_seconds is not None and silent_seconds < _STILL_SERVING_SECONDS
    if isinstance(error, ThrottledError) and is_serving and claim.excused < _MAX_EXCUSED:
        # Other calls get through, so this is a queue and not a fault. A large batch must not fail in it.
        return Retry(max(backoff, error.after_seconds or 0), str(error), excused=True)
    is_wrong_address = isinstance(error, ModelUnreachableError) and silent_seconds is None
    if claim.attempt - claim.excused >= (_ATTEMPTS_AT_A_NEW_ADDRESS if is_wrong_address else max_attempts):
        return Fail(error.code, f"{error} Gave up after {claim.attempt} attempts.")
    return Retry(backoff if error.after_seconds is None else error.after_seconds, str(error))
