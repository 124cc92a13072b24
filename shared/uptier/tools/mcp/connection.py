"""One connection to a server, and what each way of failing says about whether a call ran."""

import logging
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, cast

import anyio
import httpx2
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import (
    CONNECTION_CLOSED,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
    REQUEST_TIMEOUT,
    RequestParamsMeta,
    Tool,
)
from pydantic import ValidationError

from uptier.errors import ConfigError
from uptier.tools.definition import ToolInterruptedError
from uptier.tools.mcp.names import tool_name
from uptier.tools.mcp.results import as_text
from uptier.tools.mcp.schemas import restore
from uptier.tools.mcp.transports import Transport
from uptier_schemas.messages import Problem

MAX_TOOLS = 10_000
_CLOSE_SECONDS = 2
_MAX_CAUSE_CHARS = 1000
# The package also makes these up, for a reply that never came or that it could not read.
_NO_ANSWER = (CONNECTION_CLOSED, REQUEST_TIMEOUT, PARSE_ERROR, INVALID_REQUEST)

for _logger in ("mcp", "client", "httpx2", "httpcore2"):  # they quote addresses and whole messages
    logging.getLogger(_logger).setLevel(logging.CRITICAL + 1)


class NotSentError(Exception):
    """No call has reached the server's tool."""


@dataclass
class Connection:
    transport: Transport
    client: Client
    tools: dict[str, Tool]
    """By the names that models know."""
    is_suspect: bool = False

    @property
    def is_usable(self) -> bool:
        return not (self.is_suspect or self.transport.has_ended)

    async def call(self, name: str, arguments: dict[str, Any], key: str) -> tuple[str, Problem | None]:
        if not (tool := self.tools.get(name)):
            self.is_suspect = True
            raise NotSentError("it no longer has this tool")
        meta = cast(RequestParamsMeta, {"uptier/idempotencyKey": key})
        arguments = restore(arguments, tool.input_schema)
        self.transport.statuses.clear()
        try:
            result = await self.client.call_tool(tool.name, arguments, meta=meta)
        except Exception as error:
            return self._failure(error)
        return self.transport.variables.hide(as_text(result)), "failed" if result.is_error else None

    def _failure(self, error: Exception) -> tuple[str, Problem]:
        """Only the server's own word makes a call a failure. A gateway's 5xx says nothing of what it did."""
        statuses, cause = self.transport.statuses, _cause(error, self.transport)
        status = statuses[-1] if statuses else HTTPStatus.OK
        never_connected = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        # With a status the call had arrived, and what failed was taking up its stream again.
        if (never_connected and not statuses) or isinstance(error, SessionNotFoundError):
            self.is_suspect = True
            raise NotSentError(cause)
        if isinstance(error, MCPError) and status < 500 and status != HTTPStatus.REQUEST_TIMEOUT:
            if error.code == INVALID_PARAMS:
                return cause, "invalid"
            if status >= 400 or error.code not in _NO_ANSWER:
                self.is_suspect = status >= 400  # some servers say 400 of a session that they have lost
                return cause, "failed"
        self.is_suspect = True
        raise ToolInterruptedError(f"its MCP server gave no result: {cause}")


@asynccontextmanager
async def connect(server: str, transport: Transport) -> AsyncIterator[Connection]:
    seconds, is_open = transport.settings.connect_seconds, False
    try:
        with anyio.move_on_after(seconds) as scope:
            # A result that does not match its schema is still the result of a call that has run.
            async with Client(transport.open(), cache=None, validate_tool_results=False) as client:
                tools = await _list_tools(server, client)
                scope.deadline, is_open = math.inf, True
                try:
                    yield Connection(transport, client, tools)
                finally:
                    scope.deadline = anyio.current_time() + _CLOSE_SECONDS
    except Exception as error:
        if not is_open:  # a failure to close harms nobody
            raise NotSentError(_cause(error, transport)) from None
    if not is_open:
        raise NotSentError(f"it did not list its tools within {seconds:g} s (connect_seconds)")


async def _list_tools(server: str, client: Client) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    cursor, cursors = None, set[str | None]()
    while cursor not in cursors:
        cursors.add(cursor)
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            if tools.setdefault(tool_name(server, tool.name), tool) != tool:
                raise ConfigError(f"it has two tools called {tool.name!r}")
        if len(tools) > MAX_TOOLS:
            raise ConfigError(f"it has more than {MAX_TOOLS:,} tools")
        if not (cursor := page.next_cursor):
            return tools
    raise ConfigError("the pages of its list of tools go round in a circle")


def _cause(error: BaseException, transport: Transport) -> str:
    """Never the address, which may hold a key."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError):
        is_unreached = isinstance(error.__cause__, httpx2.ConnectError)
        cause = (
            f"no connection could be made ({error.__cause__})" if is_unreached else "the connection was lost"
        )
    elif isinstance(error, ValidationError):
        cause = f"its reply is not valid MCP, at {'.'.join(map(str, error.errors()[0]['loc']))}"
    elif isinstance(error, MCPError) and error.code == PARSE_ERROR:
        cause = "a message could not be parsed"  # the rest quotes it in pieces, in which no secret is found
    elif str(error).startswith("Redirect to "):
        cause = "it redirects to another address, which is not followed"
    else:
        cause = str(error) if isinstance(error, MCPError | ConfigError) else type(error).__name__
    if transport.statuses and transport.statuses[-1] >= 400:
        cause += f" (HTTP {transport.statuses[-1]})"
    return transport.variables.hide(cause)[:_MAX_CAUSE_CHARS]
