"""The tools that servers offer, with what the config says about each.

Another process asks, so that a server which hangs can be killed and the caller may have an event loop.
"""

import json
import subprocess
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from uptier.children import Child, DiedError
from uptier.errors import ConfigError, UnreachableError, unknown
from uptier.tools.definition import DEFAULT_TIMEOUT_SECONDS
from uptier.tools.mcp.names import tool_name
from uptier_schemas.config import Config
from uptier_schemas.mcp import McpConfig
from uptier_schemas.messages import Problem
from uptier_schemas.snapshot import ToolSpec

_LISTER = ("-P", "-m", "uptier.tools.mcp.lister")
_LISTER_GRACE_SECONDS = 60  # it keeps each server to its own limit; this is for its start and the schemas


@dataclass(frozen=True)
class Listed:
    name: str
    description: str
    parameters: dict[str, Any]
    read_only_hint: bool
    idempotent_hint: bool
    problem: str | None
    """Why no provider would take it. That matters only once an agent is to have it."""


class Catalog:
    """Asks a server when its tools are first wanted, and not again once it has answered."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tools: dict[str, dict[str, Listed]] = {}
        self._locks = {server: threading.Lock() for server in config.mcp}

    def fetch(self, servers: Iterable[str]) -> None:
        with ExitStack() as held:  # threads that submit together start each server once
            for server in (wanted := sorted(set(servers) - self._tools.keys())):
                held.enter_context(self._locks[server])
            if missing := [server for server in wanted if server not in self._tools]:
                self._take(self._ask(missing))

    def names(self, server: str) -> list[str]:
        """In order, so that a server which shuffles them does not cost the prompt cache."""
        return sorted(self._tools[server])

    def spec(self, server: str, name: str) -> ToolSpec:
        tool, settings = self._tools[server][name], self._config.mcp[server]
        if tool.problem:
            raise ConfigError(
                f"The tool {server}.{name} cannot be offered to a model: {tool.problem}. "
                f'Leave it out with "!{server}.{name}".'
            )
        rules = settings.rules_for(name)
        return ToolSpec(
            name=tool_name(server, name),
            description=tool.description,
            parameters=tool.parameters,
            timeout_seconds=rules.timeout_seconds or DEFAULT_TIMEOUT_SECONDS,
            min_tier=rules.min_tier,
            **_marks(settings, name, tool.read_only_hint, tool.idempotent_hint),
        )

    def _ask(self, servers: list[str]) -> dict[str, Any]:
        mcp = {server: self._config.mcp[server] for server in servers}
        seconds = max(each.connect_seconds for each in mcp.values()) + _LISTER_GRACE_SECONDS
        deadline = time.monotonic() + seconds
        failure = f"The tools of the MCP servers ({', '.join(servers)}) could not be listed"

        def watch() -> None:
            if time.monotonic() > deadline:
                raise UnreachableError(f"{failure}: it took over {seconds:g} s.")

        request = Config(mcp=mcp, path=self._config.path).model_dump_json(include={"mcp", "path"})
        child = Child(_LISTER, stdout=subprocess.DEVNULL)
        try:
            return dict(json.loads(child.ask(request.encode(), watch)))
        except DiedError as error:
            raise UnreachableError(f"{failure}: {error}.") from None
        finally:
            child.kill()

    def _take(self, answers: dict[str, list[dict[str, Any]] | str]) -> None:
        failures = []
        for server, answer in answers.items():
            if isinstance(answer, str):
                failures.append(_unusable(server, answer))
                continue
            tools = {each["name"]: Listed(**each) for each in answer}
            for name in self._config.mcp[server].tools:
                if name not in tools:
                    raise ConfigError(f"In mcp.{server}.tools: {unknown('tool', name, tools)}")
            self._tools[server] = tools
        if failures:
            raise UnreachableError(" ".join(failures))


def least_marks(server: str, settings: McpConfig, tool: str) -> dict[str, bool]:
    """The cautions that the config demands for the tool that models know by this name, whatever its hints."""
    name = next((each for each in settings.tools if tool_name(server, each) == tool), None)
    return _marks(settings, name, read_only_hint=True, idempotent_hint=True)


def not_run(server: str, cause: str) -> tuple[str, Problem]:
    return f"Not run. {_unusable(server, cause)}", "failed"


def _unusable(server: str, cause: str) -> str:
    return f"The MCP server {server!r} cannot be used: {cause.rstrip('.')}."


def _marks(
    settings: McpConfig, name: str | None, read_only_hint: bool, idempotent_hint: bool
) -> dict[str, bool]:
    rules, trusted = settings.rules_for(name), settings.trust_hints
    said_to_read = trusted and read_only_hint and rules.read_only is not False
    read_only = rules.read_only or said_to_read
    idempotent = trusted and idempotent_hint if rules.idempotent is None else rules.idempotent
    return {
        "read_only": read_only,
        "repeatable": read_only or idempotent,
        "local_only": bool(rules.local_only),
        "needs_approval": not said_to_read if rules.needs_approval is None else rules.needs_approval,
    }
