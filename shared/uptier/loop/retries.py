"""When to ask a busy or silent provider again, and when to give up."""

from uptier.errors import ModelError, ModelUnreachableError, RetryLaterError, ThrottledError
from uptier.sharing.gate import backoff_seconds
from uptier_schemas.decisions import Claim, Fail, Retry

_ATTEMPTS_AT_A_NEW_ADDRESS = 2
_STILL_SERVING_SECONDS = 600
_MAX_EXCUSED = 5000  # many hours of backing off


def retry_or_fail(
    claim: Claim, error: RetryLaterError, max_attempts: int, silent_seconds: float | None, chance: float
) -> Retry | Fail:
    """`silent_seconds` is the time since the server last answered anyone, and None if it never has."""
    attempts = claim.attempt - claim.excused
    backoff = backoff_seconds(attempts, chance)
    is_serving = silent_seconds is not None and silent_seconds < _STILL_SERVING_SECONDS
    if isinstance(error, ThrottledError) and is_serving and claim.excused < _MAX_EXCUSED:
        # Other calls get through, so this is a queue and not a fault. A large batch must not fail in it.
        return Retry(max(backoff, error.after_seconds or 0), str(error), excused=True)
    is_wrong_address = isinstance(error, ModelUnreachableError) and silent_seconds is None
    if attempts >= (_ATTEMPTS_AT_A_NEW_ADDRESS if is_wrong_address else max_attempts):
        return Fail(error.code, f"{error} Gave up after {attempts} attempts.")
    return Retry(backoff if error.after_seconds is None else error.after_seconds, str(error))


def fail_over(claim: Claim, error: ModelError, deployments: int, max_attempts: int) -> Retry | None:
    """Going round the deployments once is free. Those that fail slowly could hand a step round for ever."""
    is_free = claim.attempt < deployments or (
        isinstance(error, ThrottledError) and claim.excused < _MAX_EXCUSED
    )
    if is_free or claim.attempt - claim.excused < max_attempts:
        return Retry(0, str(error), excused=is_free, at_once=True)
    return None
