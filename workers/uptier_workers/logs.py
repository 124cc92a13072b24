"""Logs go to stderr: JSON lines, or columns on a terminal. They carry ids, never prompts or secrets."""

import logging
import sys
from typing import Any

import orjson
import structlog


def configure_logs() -> None:
    stamps: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso")]
    render: list[Any] = (
        [
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        ]  # no local variables
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, _as_json]
    )
    structlog.configure(
        processors=[*stamps, *render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    # Libraries get to say what is wrong and no more: below that level they log URLs and request bodies.
    handler = logging.StreamHandler(sys.stderr)
    handler.setLevel(logging.WARNING)
    formatter = structlog.stdlib.ProcessorFormatter
    handler.setFormatter(
        formatter(foreign_pre_chain=stamps, processors=[formatter.remove_processors_meta, *render])
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)


def _as_json(_logger: object, _method: str, event: dict[str, Any]) -> str:
    return orjson.dumps(event, default=str).decode()
