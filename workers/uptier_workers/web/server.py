"""Run the web server in this process, until it is told to stop."""

import errno
import gc
import os
import signal
import socket
import sys

import structlog
import uvicorn

from uptier.client import Client
from uptier.errors import ConfigError
from uptier_workers.limits import allow_many_sockets
from uptier_workers.logs import configure_logs
from uptier_workers.web.app import create_app

_KEEP_ALIVE_SECONDS = 75  # longer than a proxy's, which would otherwise write to a closing connection
_DRAIN_SECONDS = 5

log = structlog.get_logger()


def server_for(client: Client) -> uvicorn.Server:
    app = create_app(client)
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            log_config=None,
            access_log=False,  # a URL may hold a search, a name or a sign-in link
            server_header=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
    )
    app.state.watcher.is_closing = lambda: server.should_exit  # or it would wait for streams to end
    return server


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, dualstack_ipv6=host == "::")
    except (socket.gaierror, UnicodeError):
        raise ConfigError(f"Cannot listen on {host!r}: no such host. Check --host or web.host.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} of {host} is in use. Choose another with --port.") from None
        raise ConfigError(
            f"Cannot listen on port {port} of {host}: {os.strerror(error.errno or 0)}."
        ) from None


def run_web(client: Client, listening: socket.socket) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn passes the signal on once it has drained
    configure_logs()
    allow_many_sockets()
    # Connections inherit this. asyncio sets it only on sockets that it has made itself.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with client:
        client.check_config()
        server = server_for(client)
        gc.freeze()
        gc.enable()
        log.info("web started", host=listening.getsockname()[0], port=listening.getsockname()[1])
        server.run([listening])
