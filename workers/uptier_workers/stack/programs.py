"""The stack's programs, which are installed when they are first needed."""

import os
import stat
import sys
from pathlib import Path

from uptier import folders
from uptier.conda import installed

_SYSTEM_CACHE = Path("/Library/Caches/uptier" if sys.platform == "darwin" else "/var/cache/uptier")


def server_programs() -> Path:
    """The folder that holds `postgres`, `initdb` and `redis-server`."""
    cache = folders.cache()
    # Root runs Postgres as another account, which must be able to reach the program.
    if os.geteuid() == 0 and not _open_to_all(cache):
        cache = _SYSTEM_CACHE
    return installed(cache, "servers-17", "Postgres and Redis", ["postgresql 17.*", "redis-server >=7"])


def ollama_program() -> Path:
    spec = "ollama >=0.24 cpu*" if sys.platform == "linux" else "ollama >=0.24"
    return installed(folders.cache(), "ollama", "Ollama", [spec]) / "ollama"


def _open_to_all(folder: Path) -> bool:
    return all(
        each.stat().st_mode & stat.S_IXOTH for each in (*folder.parents[::-1], folder) if each.exists()
    )
