"""Uptier's errors. The type says what happens next; the message names the cause and the fix."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches

from uptier_schemas.messages import Usage


class UptierError(Exception):
    code = "error"


class ConfigError(UptierError):
    """A setting is wrong. Nothing was started."""

    code = "config"


class RefusedError(UptierError):
    """A request cannot be met as it stands. Nothing was changed."""

    code = "refused"


class NotFoundError(RefusedError):
    code = "not_found"


class ConflictError(RefusedError):
    """The request is sound, but not for the state that things are in."""


class UnauthorisedError(RefusedError):
    """A remote caller has no key that works."""

    code = "unauthorised"


class ForbiddenError(RefusedError):
    """The role of a remote caller's key does not allow it."""

    code = "forbidden"


class TooLargeError(RefusedError):
    code = "too_large"


class TooManyError(RefusedError):
    """A remote caller is past its limit on requests or streams. It may ask again shortly."""

    code = "too_many"


class UnreadableError(RefusedError):
    """A file is encrypted, corrupt, too large or of an unknown kind. In a review, its row says so."""

    code = "unreadable"


class CheckError(UptierError):
    """A model's quote or value does not stand up to the document. The question goes one tier up."""

    code = "check_failed"


class UnreachableError(UptierError):
    """Postgres, the broker or a part of the local stack does not answer."""

    code = "unreachable"


class ToolError(UptierError):
    """A tool could not do what it was asked. The message goes back to the model."""

    code = "tool_failed"


class InvalidArgumentsError(ToolError):
    """The model called a tool wrongly."""

    code = "invalid_arguments"


class RouterError(UptierError):
    """No prediction came in time. The step goes on without one."""

    code = "router_unavailable"


class MemoryUnavailableError(UptierError):
    """The index, the embedder or the memory worker is down or slow. A run goes on without a search."""

    code = "memory_unavailable"


class LeaseLostError(UptierError):
    """The step was cancelled or now belongs to another worker. This one drops it."""

    code = "lease_lost"


class ModelError(UptierError):
    """A model call gave no reply. Unless a subclass says otherwise, the run fails."""

    code = "model_refused"

    def __init__(self, message: str, *, usage: Usage | None = None, maybe_billed: bool = False) -> None:
        super().__init__(message)
        self.usage = usage
        """What the provider had reported by then."""
        self.maybe_billed = maybe_billed
        """The provider may have charged for more than it reported."""


class RetryLaterError(ModelError):
    """The provider is busy or the reply was cut off. The step waits in Postgres and runs again."""

    code = "retry_later"
    after_seconds: float | None = None


class ThrottledError(RetryLaterError):
    code = "throttled"


class ModelUnreachableError(RetryLaterError):
    code = "model_unreachable"


class ContextOverflowError(ModelError):
    """The thread does not fit the model. It moves to a larger one if there is any."""

    code = "context_overflow"


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is not known, and suggest the one that was probably meant."""
    names = sorted(known)
    by_folded = {each.casefold(): each for each in names}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Unknown {kind} {name!r}. Did you mean {by_folded[close[0]]!r}?"
    return f"Unknown {kind} {name!r}. " + (
        f"Choose from: {', '.join(names)}." if names else "There are none."
    )


def frames_of(error: Exception) -> str:
    """What may be logged of an exception. Its message could quote a prompt."""
    return "".join(traceback.format_tb(error.__traceback__))
