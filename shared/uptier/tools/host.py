"""A tool process: it imports the user's modules, and runs one call at a time for the worker that started it.

It imports little of Uptier, so that it starts quickly.
"""

import asyncio
import inspect
import math
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

import orjson
from pydantic_core import to_json

from uptier.errors import ConfigError, InvalidArgumentsError, ToolError, UptierError
from uptier.tools.definition import Tool, ToolContext
from uptier.tools.registry import load_tools
from uptier_schemas.base import storable
from uptier_schemas.config import Config
from uptier_schemas.messages import Problem

MAX_RESULT_CHARS = 50_000_000
_MAX_ERROR_CHARS = 2000
_ALARM_GRACE_SECONDS = 5


def main(channel_fd: int, lifeline_fd: int) -> None:
    for fd in (channel_fd, lifeline_fd):
        os.set_inheritable(fd, False)
    threading.Thread(target=_die_with_worker, args=(lifeline_fd,), daemon=True).start()
    channel = Connection(channel_fd)
    try:
        tools = load_tools(Config.model_validate_json(channel.recv_bytes())).tools
    except UptierError as error:
        channel.send_bytes(orjson.dumps([storable(str(error)), {}]))
        return
    channel.send_bytes(orjson.dumps([None, {name: each.marks for name, each in tools.items()}]))
    with asyncio.Runner() as runner:  # one loop for all calls, so that a module's async clients stay usable
        while True:
            try:
                name, arguments, context, timeout_seconds = orjson.loads(channel.recv_bytes())
            except EOFError:
                return
            # The worker enforces the time-out. This covers a frozen or dead worker, even if the GIL is held.
            signal.alarm(math.ceil(timeout_seconds) + _ALARM_GRACE_SECONDS)
            text, problem = _call(tools.get(name), arguments, ToolContext(*context), runner)
            signal.alarm(0)
            channel.send_bytes(orjson.dumps([storable(text), problem]))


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
    text = _as_text(value)
    if len(text) > MAX_RESULT_CHARS:
        return f"The tool ran, but its result is over the limit of {MAX_RESULT_CHARS:,} characters.", None
    return text, None


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return "Done." if value is None else to_json(value, fallback=str).decode()
    except ValueError:  # a cycle, bytes that are not text, or a lone surrogate
        return repr(value)


def _die_with_worker(lifeline_fd: int) -> None:
    os.read(lifeline_fd, 1)  # the worker never writes, so this returns when it is gone
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
