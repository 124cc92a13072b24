"""A tool process's connections, which stay open from call to call."""

from contextlib import ExitStack
from typing import Any

from anyio.from_thread import start_blocking_portal

from uptier.tools.mcp.catalog import not_run
from uptier.tools.mcp.connection import Connection, NotSentError, connect
from uptier.tools.mcp.transports import Transport
from uptier_schemas.config import Config
from uptier_schemas.messages import Problem


class Connections:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._open: dict[str, tuple[Connection, ExitStack]] = {}
        # A loop on a thread of its own: between calls too, pings need answers and a death must be noticed.
        self._lifetime = ExitStack()
        self._portal = self._lifetime.enter_context(start_blocking_portal())

    def prepare(self, server: str) -> str | None:
        """Connect if need be. The answer is why that failed, if it did."""
        try:
            self._to(server)
        except NotSentError as error:
            return str(error)
        return None

    def call(self, server: str, name: str, arguments: dict[str, Any], key: str) -> tuple[str, Problem | None]:
        for _ in range(2):  # a server that has restarted knows nothing of the old connection
            try:
                text, problem = self._portal.call(self._to(server).call, name, arguments, key)
                return text, problem
            except NotSentError as error:
                cause = str(error)
        return not_run(server, cause)

    def _to(self, server: str) -> Connection:
        if server in self._open and not self._open[server][0].is_usable:
            self._open.pop(server)[1].close()
        if server not in self._open:
            opening = connect(server, Transport(self._config.mcp[server], self._config.folder))
            stack = ExitStack()
            self._open[server] = stack.enter_context(self._portal.wrap_async_context_manager(opening)), stack
        return self._open[server][0]
