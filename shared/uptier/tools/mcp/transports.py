"""The two ways to a server. Each notes what the `mcp` package does not tell: how a failure came about."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import httpx2
import psutil
from anyio.abc import ObjectReceiveStream, ObjectSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.client._message_kind import MESSAGE_KIND_EXTENSION
from mcp.client._transport import TransportStreams
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from uptier.errors import ConfigError
from uptier.tools.mcp.variables import Variables
from uptier_schemas.base import well_formed
from uptier_schemas.mcp import McpConfig

MAX_MESSAGE_BYTES = 200_000_000
_STDERR_BYTES = 65_536
_EXIT_SECONDS = 1
_PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


class Transport:
    def __init__(self, settings: McpConfig, folder: Path) -> None:
        self.settings = settings
        self.variables = Variables(settings)
        self.statuses: list[int] = []
        """Those of the HTTP responses to requests, redirects apart."""
        self.stderr = b""
        """The end of what a stdio server has written there. It is never logged, as it may hold anything."""
        self._folder = folder
        self._process: Process | None = None
        self._has_hung_up = False

    @property
    def has_ended(self) -> bool:
        return self._has_hung_up or (self._process is not None and self._process.returncode is not None)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[TransportStreams]:
        url, command = self.settings.url, self.settings.command
        async with self._http(url) if url else self._stdio(command or "") as streams:
            yield streams

    @asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[TransportStreams]:
        async def note(response: httpx2.Response) -> None:
            kind = response.request.extensions.get(MESSAGE_KIND_EXTENSION)
            if kind == "request" and not response.is_redirect:
                self.statuses.append(response.status_code)

        async with (
            httpx2.AsyncClient(
                headers=self.variables.headers(),
                timeout=httpx2.Timeout(None, connect=self.settings.connect_seconds),
                event_hooks={"response": [note]},
            ) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _stdio(self, command: str) -> AsyncIterator[TransportStreams]:
        """The package's own starts the server in a new process group, where it would outlive this process."""
        environment = get_default_environment() | self.variables.environment()
        try:
            self._process = process = await anyio.open_process(
                [command, *self.settings.args], cwd=self._folder, env=environment
            )
        except OSError as error:
            hint = " (its arguments go in args)" if " " in command else ""
            raise ConfigError(f"its command cannot be run: {error.strerror}{hint}") from None
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._read, process, to_client)
            tasks.start_soon(self._write, process, from_client)
            tasks.start_soon(self._keep_stderr, process)
            try:
                yield incoming, outgoing
            finally:
                with anyio.CancelScope(shield=True):
                    await _stop(process)
                tasks.cancel_scope.cancel()

    async def _read(self, process: Process, to_client: ObjectSendStream[SessionMessage | Exception]) -> None:
        assert process.stdout
        lines = BufferedByteReceiveStream(process.stdout)
        async with to_client:
            with suppress(anyio.IncompleteRead, anyio.DelimiterNotFound, *_PIPE_ERRORS):
                while True:
                    if message := _parse(await lines.receive_until(b"\n", MAX_MESSAGE_BYTES)):
                        await to_client.send(message)
            self._has_hung_up = True

    async def _write(self, process: Process, from_client: ObjectReceiveStream[SessionMessage]) -> None:
        assert process.stdin
        async with from_client:
            with suppress(*_PIPE_ERRORS):
                async for each in from_client:
                    line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                    await process.stdin.send(f"{line}\n".encode())

    async def _keep_stderr(self, process: Process) -> None:
        assert process.stderr
        with suppress(*_PIPE_ERRORS):
            async for chunk in process.stderr:
                self.stderr = (self.stderr + chunk)[-_STDERR_BYTES:]


def _parse(line: bytes) -> SessionMessage | None:
    """None for a banner or a stray print."""
    try:
        # JavaScript cuts text in the middle of an emoji, and pydantic refuses the half that is left.
        text = well_formed(json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False))
        return SessionMessage(jsonrpc_message_adapter.validate_json(text, by_name=False))
    except (ValueError, RecursionError):
        return None


async def _stop(process: Process) -> None:
    """The end of its input asks a server to exit. One that stays is killed, with what it has started."""
    assert process.stdin
    family = []
    if process.returncode is None:
        with suppress(psutil.Error):
            family = [server := psutil.Process(process.pid), *server.children(recursive=True)]
    with anyio.move_on_after(_EXIT_SECONDS), suppress(*_PIPE_ERRORS):
        await process.stdin.aclose()
        await process.wait()
    for each in family:
        with suppress(psutil.Error):
            each.kill()
