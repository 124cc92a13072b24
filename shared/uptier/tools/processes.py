"""The worker's side of its tool processes, which it can kill at a time-out or a cancellation."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

import orjson
from pydantic_core import to_json

from uptier.children import Child, DiedError
from uptier.errors import ConfigError, UptierError
from uptier.tools.definition import ToolContext, ToolInterruptedError
from uptier.tools.mcp.catalog import least_marks, not_run
from uptier.tools.mcp.names import server_of
from uptier_schemas.config import Config
from uptier_schemas.messages import Problem, ToolCall
from uptier_schemas.snapshot import ToolSpec

_HOST = ("-P", "-m", "uptier.tools.host")
_START_SECONDS = 300
_CONNECT_GRACE_SECONDS = 10  # to import `mcp`, and to close the last connection
_GROW_AFTER_SECONDS = 0.05
_CAUTIOUS = {"read_only": False, "repeatable": False, "local_only": True, "needs_approval": True}


class ToolProcess:
    def __init__(self, config: Config) -> None:
        self._servers = config.mcp
        self._child = Child(_HOST, cwd=config.folder)
        settings = config.model_dump(mode="json", include={"tools", "databases", "mcp", "path"})
        try:
            problem, self._marks = self._ask(settings, _START_SECONDS, lambda: False)
        except ToolInterruptedError as error:
            problem = f"The tool modules could not be loaded: {error}."
        if problem:
            self.kill()
            raise ConfigError(problem)

    def stricter(self, spec: ToolSpec) -> ToolSpec:
        """A session's copy of a tool may be older than the code that will run. Each one's cautions hold."""
        if server := server_of(spec.name, self._servers):
            marks = least_marks(server, self._servers[server], spec.name)
        else:
            marks = self._marks.get(spec.name, {})
        cautions = {
            name: value for name, value in marks.items() if value == _CAUTIOUS[name] != getattr(spec, name)
        }
        return spec.model_copy(update=cautions) if cautions else spec

    @property
    def is_alive(self) -> bool:
        return self._child.is_alive

    def call(
        self,
        call: ToolCall,
        context: ToolContext,
        databases: Sequence[str],
        timeout_seconds: float,
        should_stop: Callable[[], bool],
    ) -> tuple[str, Problem | None]:
        server = server_of(call.name, self._servers)
        if server and (cause := self._connect(server, should_stop)):
            return not_run(server, cause)
        arguments = to_json(call.arguments).decode()
        request = ["call", timeout_seconds, call.name, arguments, vars(context), databases]
        text, problem = self._ask(request, timeout_seconds, should_stop)
        if problem == "interrupted":
            raise ToolInterruptedError(text)
        return text, problem

    def _connect(self, server: str, should_stop: Callable[[], bool]) -> str | None:
        """Apart from the call, so that a failure here is known to have had no effect. Returns its cause."""
        seconds = self._servers[server].connect_seconds + _CONNECT_GRACE_SECONDS
        try:
            cause: str | None = self._ask(["connect", seconds, server], seconds, should_stop)
        except ToolInterruptedError as error:
            return str(error)
        return "the step was stopped" if should_stop() else cause

    def _ask(self, request: object, timeout_seconds: float, should_stop: Callable[[], bool]) -> Any:
        deadline = time.monotonic() + timeout_seconds

        def watch() -> None:
            if should_stop() or time.monotonic() > deadline:
                raise ToolInterruptedError(f"it was stopped after {timeout_seconds:g} s", timed_out=True)

        try:
            return orjson.loads(self._child.ask(orjson.dumps(request), watch))
        except DiedError as error:
            raise ToolInterruptedError(str(error)) from None

    def kill(self) -> None:
        self._child.kill()


class DrainingError(UptierError):
    """The worker is stopping, so a call that has not begun is for another to make."""

    code = "draining"


class ToolProcesses:
    """Starts another process only when calls must wait: quick tools share a few, and slow ones get many."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._idle: SimpleQueue[ToolProcess] = SimpleQueue()
        self._started = self._starting = 0
        self._counting = threading.Lock()
        self._is_draining = False

    def drain(self) -> None:
        self._is_draining = True

    @contextmanager
    def borrow(self) -> Iterator[ToolProcess]:
        process = self._take()
        try:
            yield process
        finally:
            self._idle.put(process)

    def _take(self) -> ToolProcess:
        while not self._is_draining:
            try:
                process = self._idle.get(timeout=_GROW_AFTER_SECONDS)
            except Empty:
                if self._may_grow():
                    return self._start()
                continue
            if process.is_alive:
                return process
            process.kill()
            with self._counting:
                self._started, self._starting = self._started - 1, self._starting + 1
            return self._start()
        raise DrainingError("Its worker stopped before it began.")

    def _may_grow(self) -> bool:
        """At most by doubling: while the first process starts, every call waits, however quick its tool."""
        with self._counting:
            room = self._config.workers.tool_processes - self._started
            may = self._starting < min(max(self._started, 1), room)
            self._starting += may
            return may

    def _start(self) -> ToolProcess:
        process = None
        try:
            return (process := ToolProcess(self._config))
        finally:
            with self._counting:
                self._started, self._starting = self._started + bool(process), self._starting - 1
