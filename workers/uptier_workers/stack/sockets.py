"""Reach unix sockets in folders of any name."""

import hashlib
import os
import socket
import stat
from contextlib import suppress
from pathlib import Path

from uptier import folders
from uptier.errors import RefusedError

# A socket's whole path may have 103 bytes on macOS.
_MAX_FOLDER_BYTES = 75


def short_name(folder: Path) -> Path:
    """The name under which clients find the folder's sockets: its own, or else that of a link to it."""
    name = os.fsencode(folder)
    # libpq reads a comma as a list of hosts.
    if len(name) <= _MAX_FOLDER_BYTES and b"," not in name:
        return folder
    return Path(f"/tmp/uptier-{os.geteuid()}") / hashlib.sha256(name).hexdigest()[:16]


def link(folder: Path) -> tuple[str, ...]:
    """Make the short name lead to the folder. Returns the temporary paths that this depends on."""
    short = short_name(folder)
    if short == folder:
        return ()
    links = folders.create(short.parent).lstat()
    if links.st_uid != os.geteuid() or stat.S_IMODE(links.st_mode) & 0o077:
        raise RefusedError(
            f"{short.parent} is not private to you. Have it removed, or choose a shorter UPTIER_HOME."
        )
    with suppress(FileExistsError):
        short.symlink_to(folder)
    return str(short.parent), str(short)


def unlink(folder: Path) -> None:
    if (short := short_name(folder)) != folder:
        short.unlink(missing_ok=True)


def ask(path: Path, request: bytes) -> bytes:
    """All that the server says before it hangs up, or nothing if it cannot be reached."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(2)
        connection.connect(str(path))
        connection.sendall(request)
        return b"".join(iter(lambda: connection.recv(65536), b""))
    return b""
