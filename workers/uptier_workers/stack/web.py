"""Where the local stack's web process listens: on loopback, and on a port that it keeps."""

import json
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

from uptier.home import home
from uptier_workers.stack import service
from uptier_workers.stack.keeper import write_atomically
from uptier_workers.stack.service import Service

WEB = "web"
HOST = "127.0.0.1"
_BIND_SECONDS = 10


def url() -> str | None:
    """None unless it runs. One that has only just been started is given a moment to take its port."""
    deadline = time.monotonic() + _BIND_SECONDS
    while (running := Service(home(), WEB).pid()) and time.monotonic() < deadline:
        _, port, pid = _last()
        if pid == running:
            return f"http://{HOST}:{port}"
        time.sleep(0.02)
    return None


def wait() -> str:
    service.wait_until(_answers, Service(home(), WEB))
    return f"http://{HOST}:{_last()[1]}"


def listen(wanted: int) -> socket.socket:
    """On the port that it had before, so that bookmarks last; else on the wanted one; else on any."""
    wanted_before, port_before, _ = _last()
    for port in (port_before, wanted) if wanted_before == wanted else (wanted,):
        with suppress(OSError):
            listening = socket.create_server((HOST, port))
            break
    else:
        listening = socket.create_server((HOST, 0))
    write_atomically(_file(), json.dumps([wanted, listening.getsockname()[1], os.getpid()]))
    return listening


def _answers() -> bool:
    if url():
        with suppress(OSError), socket.create_connection((HOST, _last()[1]), timeout=5) as connection:
            connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            return connection.recv(100).startswith(b"HTTP/1.1 200")
    return False


def _last() -> tuple[int, int, int]:
    """The port that was wanted, the one that was taken, and by which process."""
    try:
        wanted, port, pid = json.loads(_file().read_bytes())
    except (OSError, ValueError):
        return -1, 0, 0
    return wanted, port, pid


def _file() -> Path:
    return home() / "run" / "web-port"
