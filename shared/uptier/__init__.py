"""Uptier: durable background agents that pay for the expensive model only when they need it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uptier.client import Client
    from uptier.errors import ToolError, UptierError
    from uptier.run import Run
    from uptier.tools.definition import ToolContext, tool
    from uptier_schemas.runs import Job

__all__ = ["Client", "Job", "Run", "ToolContext", "ToolError", "UptierError", "tool"]

_MODULES = {
    "Client": "uptier.client",
    "Job": "uptier_schemas.runs",
    "Run": "uptier.run",
    "ToolContext": "uptier.tools.definition",
    "ToolError": "uptier.errors",
    "UptierError": "uptier.errors",
    "tool": "uptier.tools.definition",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that a tool process does not load a database driver just to see `@tool`."""
    if name not in _MODULES:
        raise AttributeError(f"module 'uptier' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
