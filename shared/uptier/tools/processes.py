"""The worker's side of its tool processes, which it can kill at a time-out or a cancellation."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple
from multiprocessing import Pipe
from queue import Empty, SimpleQueue

import orjson
from pydantic_core import to_json

from uptier.errors import ConfigError, UptierError
from uptier.tools.definition import ToolContext
from uptier_schemas.config import Config
from uptier_schemas.messages import Problem, ToolCall
from uptier_schemas.snapshot import ToolSpec

_START_SECONDS = 300
_WATCH_SECONDS = 0.25
_GROW_AFTER_SECONDS = 0.05
_CAUTIOUS = {"read_only": False, "repeatable": False, "local_only": True, "needs_approval": True}


class ToolInterruptedError(UptierError):
    """The process was killed or died. How far the tool got is not known."""

    code = "tool_interrupted"

    def __init__(self, message: str, *, timed_out: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out


class ToolProcess:
    def __init__(self, config: Config) -> None:
        self._channel, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        fds = (theirs.fileno(), lifeline)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "uptier.tools.host", *map(str, fds)],
            pass_fds=fds,
            cwd=config.folder,
            stdin=subprocess.DEVNULL,
            start_new_session=True,  # its own process group, so that what the tool starts dies with it
        )
        theirs.close()
        os.close(lifeline)
        self._readable = select.poll()
        self._readable.register(self._channel, select.POLLIN)
        settings = config.model_dump_json(include={"tools", "databases", "path"}).encode()
        try:
            problem, self._marks = orjson.loads(self._exchange(settings, _START_SECONDS, lambda: False))
        except ToolInterruptedError as error:
            problem = f"The tool modules could not be loaded: {error}."
        if problem:
            self.kill()
            raise ConfigError(problem)

    def stricter(self, spec: ToolSpec) -> ToolSpec:
        """A session's copy of a tool may be older than the code that will run. Each one's cautions hold."""
        marks = self._marks.get(spec.name, {})
        cautions = {
            name: value for name, value in marks.items() if value == _CAUTIOUS[name] != getattr(spec, name)
        }
        return spec.model_copy(update=cautions) if cautions else spec

    @property
    def is_alive(self) -> bool:
        """An idle process says nothing, so anything to read is the end of its channel."""
        return not self._channel.closed and not self._readable.poll(0)

    def call(
        self, call: ToolCall, context: ToolContext, timeout_seconds: float, should_stop: Callable[[], bool]
    ) -> tuple[str, Problem | None]:
        request = orjson.dumps(
            [call.name, to_json(call.arguments).decode(), astuple(context), timeout_seconds]
        )
        text, problem = orjson.loads(self._exchange(request, timeout_seconds, should_stop))
        return text, problem

    def _exchange(self, request: bytes, timeout_seconds: float, should_stop: Callable[[], bool]) -> bytes:
        deadline = time.monotonic() + timeout_seconds
        try:
            self._channel.send_bytes(request)
            while not self._readable.poll(1000 * min(_WATCH_SECONDS, timeout_seconds)):
                if self._process.poll() is not None:
                    raise EOFError  # a child of the tool has kept the channel open
                if should_stop() or time.monotonic() > deadline:
                    self.kill()
                    raise ToolInterruptedError(f"it was stopped after {timeout_seconds:g} s", timed_out=True)
            return self._channel.recv_bytes()
        except (EOFError, OSError):
            self.kill()
            raise ToolInterruptedError(f"its process died with code {self._process.returncode}") from None

    def kill(self) -> None:
        if not self._channel.closed:
            self._channel.close()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            os.close(self._lifeline)


class ToolProcesses:
    """Starts another process only when calls must wait: quick tools share a few, and slow ones get many."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._idle: SimpleQueue[ToolProcess] = SimpleQueue()
        self._vacancies = threading.Semaphore(config.workers.tool_processes)

    @contextmanager
    def borrow(self) -> Iterator[ToolProcess]:
        process = self._take()
        try:
            yield process
        finally:
            self._idle.put(process)

    def _take(self) -> ToolProcess:
        while True:
            try:
                process = self._idle.get(timeout=_GROW_AFTER_SECONDS)
            except Empty:
                if self._vacancies.acquire(blocking=False):
                    return self._start()
                continue
            if process.is_alive:
                return process
            process.kill()
            return self._start()

    def _start(self) -> ToolProcess:
        try:
            return ToolProcess(self._config)
        except BaseException:
            self._vacancies.release()
            raise
