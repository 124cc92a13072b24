"""Create and run a private Postgres, which listens only on a socket inside its data folder."""

import os
import pwd
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

from uptier import folders
from uptier.errors import UnreachableError
from uptier_workers.stack import sockets
from uptier_workers.stack.keeper import Launch

DATABASE = USER = "uptier"
PORT = 5432
SOCKET = f".s.PGSQL.{PORT}"
ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C"}

# Postgres refuses to run as root. This id belongs to no account, whereas other programs run as `nobody`.
_UID_UNDER_ROOT = 65530
# On Linux a process reaches its working folder by this name, even if it may not enter the folders above.
_WORKING_FOLDER = Path("/proc/self/cwd")
_SYSTEM_DATA = Path("/var/db/uptier")
_SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    "unix_socket_directories": ".",
    "unix_socket_permissions": "0700",
    "max_connections": 200,
    "fsync": "on",
    "timezone": "UTC",
    "log_timezone": "UTC",
    "log_checkpoints": "off",
}


def prepare(programs: Path, data: Path) -> Launch:
    """Create the database if there is none, and say how to run it. No server may be using `data`."""
    uid = _UID_UNDER_ROOT if os.geteuid() == 0 else None
    if uid and not _WORKING_FOLDER.exists() and not data.exists():
        # Without that name the data must lie where the account can walk to. The link is its only trace.
        data.unlink(missing_ok=True)
        data.symlink_to(tempfile.mkdtemp(dir=folders.create(_SYSTEM_DATA, 0o711)))
    data = data.resolve()
    if not (data / "PG_VERSION").exists():
        with folders.staged(data) as staging:
            _initialise(programs, staging)
    if uid and data.stat().st_uid != uid:
        _hand_over(data, uid)
    settings = [f"--{name}={value}" for name, value in _SETTINGS.items()]
    return Launch(
        [str(programs / "postgres"), "-D", _as_seen_from_inside(data), *settings],
        cwd=str(data),
        uid=uid,
        stop_signal=signal.SIGINT,
        # A reused pid in these would pass for a live server. Shared memory still guards the data.
        stale_files=(str(data / "postmaster.pid"), str(data / f"{SOCKET}.lock")),
    )


def answers(socket: Path) -> bool:
    """Whether it lets a client in. Speaking the protocol spares every command the import of a driver."""
    startup = f"user\0{USER}\0database\0{DATABASE}\0\0".encode()
    terminate = b"X\0\0\0\4"
    return sockets.ask(socket, struct.pack("!IHH", len(startup) + 8, 3, 0) + startup + terminate)[:1] == b"R"


def _initialise(programs: Path, data: Path) -> None:
    # Unlike the server, initdb insists on an account with a name.
    uid = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
    if uid:
        _hand_over(data, uid)

    def run(program: str, *arguments: str, sql: str = "") -> None:
        try:
            subprocess.run(
                [programs / program, *arguments],
                input=sql,
                cwd=data,
                env={**ENVIRONMENT, "PGDATA": _as_seen_from_inside(data)},
                user=uid,
                group=uid,
                extra_groups=[] if uid else None,
                capture_output=True,
                errors="replace",
                check=True,
            )
        except (OSError, subprocess.CalledProcessError) as error:
            raise UnreachableError(
                f"Could not create a database in {data.parent}. UPTIER_HOME must be on a local disk with "
                f"free space. {program} said:\n{getattr(error, 'stderr', error)}"
            ) from None

    locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    run("initdb", f"--username={USER}", "--auth=trust", *locale)
    run("postgres", "--single", "--exit_on_error=on", "postgres", sql=f"CREATE DATABASE {DATABASE}")


def _as_seen_from_inside(data: Path) -> str:
    return str(_WORKING_FOLDER if os.geteuid() == 0 and _WORKING_FOLDER.exists() else data)


def _hand_over(folder: Path, uid: int) -> None:
    for path in folders.tree(folder):
        os.chown(path, uid, uid, follow_symlinks=False)
