"""Whether the step that this thread works on goes to the head of the lines inside its worker."""

from contextvars import ContextVar

is_urgent = ContextVar("is_urgent", default=False)
