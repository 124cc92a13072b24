"""Find the tools that a config names."""

import sys
import threading
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from uptier.errors import ConfigError
from uptier.tools import scratch, stored
from uptier.tools.calculator import calculate
from uptier.tools.clock import now
from uptier.tools.definition import Tool
from uptier.tools.mcp.catalog import Catalog
from uptier.tools.mcp.names import check_server_name, server_of
from uptier.tools.sql import sql_tools
from uptier_schemas.config import Config
from uptier_schemas.snapshot import DELEGATE

BUILT_IN_NAMES = frozenset(
    {"now", "calculate", "list_tables", "describe_table", "query", DELEGATE, *stored.TOOLS, *scratch.TOOLS}
)

_importing = threading.local()


@dataclass(frozen=True)
class Toolbox:
    tools: dict[str, Tool[..., Any]]
    own_names: list[str]
    """Those from the user's modules."""
    servers: list[str]
    catalog: Catalog | None
    """The tools of those MCP servers."""

    @property
    def offline(self) -> "Toolbox":
        """Without the servers' tools, for checking a config without connecting to anything."""
        return replace(self, catalog=None)


def load_tools(config: Config) -> Toolbox:
    for server in config.mcp:
        check_server_name(server)
    own: dict[str, Tool[..., Any]] = {}
    for module in config.tools:
        found = [each for each in vars(_import(module, config)).values() if isinstance(each, Tool)]
        if not found:
            raise ConfigError(f"The tool module {module!r} has no function marked with @tool.")
        for each in found:
            is_reserved = each.name in BUILT_IN_NAMES or server_of(each.name, config.mcp)
            if is_reserved or own.setdefault(each.name, each) is not each:
                raise ConfigError(
                    f"The tool name {each.name!r} in {module} is already taken. Rename the function."
                )
    built_in: list[Tool[..., Any]] = [
        now,
        calculate,
        *stored.TOOLS.values(),
        *scratch.TOOLS.values(),
        *sql_tools(config),
    ]
    return Toolbox({each.name: each for each in built_in} | own, list(own), list(config.mcp), Catalog(config))


def refuse_inside_tool_import() -> None:
    """Every worker imports the tool modules, so one that submitted as it loaded would do so without end."""
    if module := getattr(_importing, "module", None):
        raise ConfigError(
            f'{module} submits a task as it is imported. Put that under `if __name__ == "__main__":`.'
        )


def _import(module: str, config: Config) -> object:
    if str(config.folder) not in sys.path:
        sys.path.insert(0, str(config.folder))
    _importing.module = module
    try:
        with redirect_stdout(sys.stderr):  # what it prints must not get into a command's JSON
            return import_module(module)
    except ConfigError:
        raise
    except (Exception, SystemExit) as error:
        hint = " Name it as you would import it, without .py." if module.endswith(".py") else ""
        raise ConfigError(
            f"The tool module {module!r} cannot be imported: {type(error).__name__}: {error}.{hint}"
        ) from error
    finally:
        _importing.module = None
