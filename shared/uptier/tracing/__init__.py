"""OpenTelemetry traces, one for each run. Unless they are configured, nothing beside this is imported."""

import logging
import os
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uptier.tracing.spans import Add


def _setting(name: str) -> str:
    variables = (f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}")
    return next(filter(None, map(os.environ.get, variables)), "")


@cache
def is_configured() -> bool:
    is_disabled = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    exporters = (os.environ.get("OTEL_TRACES_EXPORTER") or "otlp").lower()
    if is_disabled or "otlp" not in exporters or not _setting("ENDPOINT"):
        return False
    if (protocol := _setting("PROTOCOL")) not in ("", "http/protobuf"):
        # No error: the setting may be meant for the program that the client is a part of.
        logging.getLogger("uptier").warning("Traces are off: they need http/protobuf, not %s.", protocol)
        return False
    return True


def submitting(add: "Add") -> "Add":
    """Decorates the method that stores new runs, so that each gets the root span of its trace."""
    if not is_configured():
        return add
    from uptier.tracing.spans import with_roots

    return with_roots(add)
