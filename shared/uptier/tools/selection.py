"""Which tools an agent's `tools = [...]` stands for."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from uptier.errors import ConfigError, unknown
from uptier.tools.mcp.names import server_of
from uptier.tools.registry import BUILT_IN_NAMES, Toolbox
from uptier_schemas.snapshot import ToolSpec


def servers_in(entries: Iterable[str], toolbox: Toolbox) -> set[str]:
    named = {_parts(entry)[0] for entry in entries}
    return {server for server in toolbox.servers if server in named}


def select(entries: Sequence[str], toolbox: Toolbox) -> list[ToolSpec]:
    """In the order of the entries. One that begins with `!` takes tools away, wherever it stands."""
    chosen: list[tuple[str | None, str]] = []
    left_out: list[tuple[str | None, str]] = []
    for entry in entries:
        server, pattern = _parts(entry)
        names = _local(pattern, toolbox) if server is None else _served(server, pattern, toolbox)
        (left_out if entry.startswith("!") else chosen).extend((server, name) for name in names)
    unwanted = set(left_out)
    return [
        toolbox.catalog.spec(server, name) if server and toolbox.catalog else toolbox.tools[name].spec
        for server, name in dict.fromkeys(chosen)
        if (server, name) not in unwanted
    ]


def _parts(entry: str) -> tuple[str | None, str]:
    first, dot, rest = entry.removeprefix("!").partition(".")
    return (first, rest) if dot else (None, first)


def _local(pattern: str, toolbox: Toolbox) -> list[str]:
    if pattern == "*":
        return toolbox.own_names
    if "*" in pattern:
        return _matching(pattern, toolbox.own_names, "your modules")
    if pattern in toolbox.tools:
        return [pattern]
    if pattern in BUILT_IN_NAMES:  # the SQL tools exist only when a database is configured
        return []
    if server := server_of(f"{pattern}__", toolbox.servers):
        raise ConfigError(f'Write "{server}.TOOL" for one tool of that MCP server, or "{server}.*" for all.')
    raise ConfigError(unknown("tool", pattern, toolbox.tools))


def _served(server: str, pattern: str, toolbox: Toolbox) -> list[str]:
    if server not in toolbox.servers:
        raise ConfigError(unknown("MCP server", server, toolbox.servers))
    if toolbox.catalog is None:
        return []
    names = toolbox.catalog.names(server)
    if "*" in pattern:
        return _matching(pattern, names, f"the MCP server {server!r}")
    if pattern not in names:
        raise ConfigError(unknown("tool", f"{server}.{pattern}", (f"{server}.{name}" for name in names)))
    return [pattern]


def _matching(pattern: str, names: list[str], source: str) -> list[str]:
    if found := [name for name in names if fnmatchcase(name, pattern)]:
        return found
    raise ConfigError(f"No tool of {source} matches {pattern!r}.")
