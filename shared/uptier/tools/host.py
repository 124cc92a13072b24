"""A tool process: it imports the user's modules, and runs one call at a time for the worker that started it.

It imports little of Uptier, so that it starts quickly.
"""

import asyncio
import inspect
import json
import math
import signal
import sys
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal

import orjson
from pydantic_core import to_json

from uptier.children import Parent
from uptier.errors import ConfigError, InvalidArgumentsError, ToolError, UptierError
from uptier.tools.definition import Tool, ToolContext, ToolInterruptedError
from uptier.tools.mcp.names import server_of
from uptier.tools.registry import load_tools
from uptier_schemas.base import storable
from uptier_schemas.config import Config
from uptier_schemas.messages import Problem

if TYPE_CHECKING:
    from uptier.tools.mcp.calls import Connections

MAX_RESULT_CHARS = 50_000_000
_MAX_ERROR_CHARS = 2000
_ALARM_GRACE_SECONDS = 5


def main(*fds: int) -> None:
    parent = Parent(*fds)
    try:
        host = _Host(Config.model_validate_json(parent.request()))
    except UptierError as error:
        parent.answer(orjson.dumps([storable(str(error)), {}]))
        return
    parent.answer(orjson.dumps([None, {name: each.marks for name, each in host.tools.items()}]))
    while True:
        verb, timeout_seconds, *arguments = orjson.loads(parent.request())
        # The worker enforces the time-out. This covers a frozen or dead worker, even if the GIL is held.
        signal.alarm(math.ceil(timeout_seconds) + _ALARM_GRACE_SECONDS)
        reply = host.connections.prepare(*arguments) if verb == "connect" else host.call(*arguments)
        signal.alarm(0)
        parent.answer(orjson.dumps(reply))


class _Host:
    def __init__(self, config: Config) -> None:
        self.tools = load_tools(config).tools
        self._config = config
        self._runner = (
            asyncio.Runner()
        )  # one loop for all calls, so that a module's async clients stay usable
        self._runner.get_loop()
        self._confined_to = cache(self._tools_with)

    def _tools_with(self, *databases: str) -> dict[str, Tool[..., Any]]:
        """A session's SQL tools know of no database but its own, whatever the model asks for."""
        known = {name: url for name in databases if (url := self._config.databases.get(name))}
        whole = len(known) == len(databases)  # or the one that is left would stand in for the others
        return load_tools(self._config.model_copy(update={"databases": known if whole else {}})).tools

    @cached_property
    def connections(self) -> "Connections":
        from uptier.tools.mcp.calls import Connections

        return Connections(self._config)

    def call(
        self, name: str, arguments: str, fields: dict[str, Any], databases: list[str]
    ) -> tuple[str, Problem | Literal["interrupted"] | None]:
        context = ToolContext(**fields)
        if server := server_of(name, self._config.mcp):
            try:
                text, problem = self.connections.call(
                    server, name, json.loads(arguments), context.idempotency_key
                )
            except ToolInterruptedError as error:
                return storable(str(error)), "interrupted"
        else:
            tools = self._confined_to(*databases) if databases else self.tools
            text, problem = _call(tools.get(name), arguments, context, self._runner)
        if len(text) > MAX_RESULT_CHARS:
            text = f"The tool ran, but its result is over the limit of {MAX_RESULT_CHARS:,} characters."
        return storable(text), problem


def _call(
    tool: Tool[..., Any] | None, arguments: str, context: ToolContext, runner: asyncio.Runner
) -> tuple[str, Problem | None]:
    try:
        if tool is None:
            raise ConfigError("This tool is no longer in the workers' config.")
        value = tool(**tool.bind(arguments.encode(), context))
        if inspect.iscoroutine(value):
            value = runner.run(value)
    except InvalidArgumentsError as error:
        return str(error)[:_MAX_ERROR_CHARS], "invalid"
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        text = (
            str(error) if isinstance(error, ToolError | ConfigError) else f"{type(error).__name__}: {error}"
        )
        return text[:_MAX_ERROR_CHARS], "failed"
    # The tool has done its work by now. Calling the rest a failure would invite the model to repeat it.
    return _as_text(value), None


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return "Done." if value is None else to_json(value, fallback=str).decode()
    except ValueError:  # a cycle, bytes that are not text, or a lone surrogate
        return repr(value)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
