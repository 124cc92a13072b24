"""Child processes that answer one request at a time, can be killed, and never outlive their parent."""

import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from uptier import cores

_WATCH_SECONDS = 0.1


class DiedError(Exception):
    """The child ended before it answered."""

    def __init__(self, code: int) -> None:
        super().__init__(f"its process died with code {code}")
        self.code = code


class Child:
    """The parent's side. Python is run with `arguments`, and then the two numbers that `Parent` takes."""

    def __init__(self, arguments: Sequence[str], **options: Any) -> None:
        self._channel, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        fds = (theirs.fileno(), lifeline)
        self._process = subprocess.Popen(
            [sys.executable, *arguments, *map(str, fds)],
            pass_fds=fds,
            stdin=subprocess.DEVNULL,
            start_new_session=True,  # its own process group, so that what it starts dies with it
            **options,
        )
        cores.set_free(self._process.pid)
        theirs.close()
        os.close(lifeline)
        self.pid = self._process.pid
        self._readable = select.poll()
        self._readable.register(self._channel, select.POLLIN)

    @property
    def is_alive(self) -> bool:
        """An idle child says nothing, so anything to read is the end of its channel."""
        return not self._channel.closed and not self._readable.poll(0)

    def ask(self, request: bytes, watch: Callable[[], None]) -> bytes:
        """`watch` is called while the answer is awaited. Whatever it raises kills the child."""
        try:
            self._channel.send_bytes(request)
            while not self._readable.poll(1000 * _WATCH_SECONDS):
                if self._process.poll() is not None:
                    raise EOFError  # a child of its own has kept the channel open
                watch()
            return self._channel.recv_bytes()
        except (EOFError, OSError):
            self.kill()
            raise DiedError(self._process.returncode) from None
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        if not self._channel.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self._process.wait()
            self._channel.close()
            os.close(self._lifeline)


class Parent:
    """The child's side. Once the parent is gone, the child dies with all that it has started."""

    def __init__(self, channel_fd: int, lifeline_fd: int) -> None:
        for fd in (channel_fd, lifeline_fd):
            os.set_inheritable(fd, False)
        threading.Thread(target=_die_with_parent, args=(lifeline_fd,), daemon=True).start()
        self._channel = Connection(channel_fd)

    def request(self) -> bytes:
        try:
            return self._channel.recv_bytes()
        except (EOFError, OSError):
            _die()

    def answer(self, reply: bytes) -> None:
        try:
            self._channel.send_bytes(reply)
        except OSError:
            _die()


def _die_with_parent(lifeline_fd: int) -> None:
    os.read(lifeline_fd, 1)  # the parent never writes, so this returns when it is gone
    _die()


def _die() -> NoReturn:
    os.killpg(0, signal.SIGKILL)
    raise SystemExit
