"""A private Postgres and Redis for one folder."""

import re
import signal
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from uptier import folders
from uptier.errors import UnreachableError
from uptier_schemas.config import Addresses
from uptier_workers.stack import postgres, service, sockets
from uptier_workers.stack.keeper import Launch, identify
from uptier_workers.stack.programs import server_programs
from uptier_workers.stack.service import Service

ServerName = Literal["postgres", "redis"]
SERVERS: tuple[ServerName, ...] = ("postgres", "redis")


class Servers:
    """The servers outlive the process that starts them, and are restarted if they die."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).resolve()
        short = sockets.short_name(self.folder)
        self.redis_socket = short / "redis" / "redis.sock"
        self._postgres_socket = short / "postgres" / postgres.SOCKET
        self._lock = self.folder / "run" / "servers.lock"

    @property
    def addresses(self) -> Addresses:
        host = quote(str(self._postgres_socket.parent))
        return Addresses(
            database_url=f"postgresql://{postgres.USER}@/{postgres.DATABASE}?host={host}&port={postgres.PORT}",
            broker_url=f"redis+socket://{quote(str(self.redis_socket))}",
        )

    def start(self) -> Addresses:
        """Start whichever is not running, and wait until both answer."""
        links = sockets.link(self.folder)
        if not all(self._service(name).is_kept() and self._answers(name) for name in SERVERS):
            with folders.locked(self._lock):
                for name in SERVERS:
                    if not self._service(name).is_kept():
                        service.stop(self._service(name))
                        launch = self._prepare(name)._replace(fresh_links=links)
                        self._service(name).start(launch, postgres.ENVIRONMENT)
                for name in SERVERS:
                    self._wait_for(name)
        return self.addresses

    def stop(self) -> None:
        if self._lock.exists():
            with folders.locked(self._lock):
                service.stop(*map(self._service, SERVERS))
        sockets.unlink(self.folder)

    def pid(self, name: ServerName) -> int:
        if (pid := self._service(name).pid()) is None:
            raise UnreachableError(f"No {name} is running in {self.folder}. Start the servers first.")
        return pid

    def restart(self, name: ServerName) -> None:
        """Crash the server, and wait until it answers again."""
        crashed = identify(self.pid(name))
        crashed.send(signal.SIGKILL)
        self._wait_for(name, after=crashed.pid)

    def consumers(self) -> set[bytes]:
        """Redis's ids for the connections that fetch from a queue. A worker has one once it is ready."""
        clients = self._ask_redis("CLIENT LIST")
        return set(re.findall(rb"^id=(\d+) .* cmd=b(?:rpop|zmpop) ", clients, re.MULTILINE))

    def _service(self, name: ServerName) -> Service:
        return Service(self.folder, name)

    def _prepare(self, name: ServerName) -> Launch:
        if name == "postgres":
            return postgres.prepare(server_programs(), self.folder / name)
        listen = ["--port", "0", "--unixsocket", self.redis_socket.name, "--unixsocketperm", "700"]
        command = [str(server_programs() / "redis-server"), *listen, "--save", "", "--appendonly", "no"]
        return Launch(command, cwd=str(folders.create(self.folder / name)))

    def _answers(self, name: ServerName) -> bool:
        if name == "postgres":
            return postgres.answers(self._postgres_socket)
        return self._ask_redis("PING").startswith(b"+PONG")

    def _ask_redis(self, command: str) -> bytes:
        return sockets.ask(self.redis_socket, f"{command}\r\nQUIT\r\n".encode())

    def _wait_for(self, name: ServerName, after: int | None = None) -> None:
        server = self._service(name)
        # After a crash, Postgres refuses to start until the last of its old backends has noticed.
        service.wait_until(lambda: server.pid() != after and self._answers(name), server, tries=5)
