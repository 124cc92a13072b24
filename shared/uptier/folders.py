"""Uptier's own folders: private ones, locked ones, and ones that appear whole or not at all."""

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uptier.errors import ConfigError


def cache() -> Path:
    """Holds the programs and models that all of this user's homes share."""
    platform = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME")
    return Path(os.environ.get("UPTIER_CACHE") or f"{platform or '~/.cache'}/uptier").expanduser().resolve()


def create(folder: Path, mode: int = 0o700) -> Path:
    """Make the folder if it is missing. One that exists keeps its permissions."""
    try:
        if not folder.is_dir():
            create(folder.parent, mode).joinpath(folder.name).mkdir(mode, exist_ok=True)
            folder.chmod(mode)
    except OSError as error:
        raise _unwritable(folder, error) from None
    return folder


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Take turns with other commands. The kernel releases the lock of one that is killed."""
    try:
        lock = os.open(create(file.parent) / file.name, os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise _unwritable(file.parent, error) from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """An empty folder that becomes `target` once it has been filled. The caller holds a lock."""
    staging = target.with_name(f"{target.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    yield create(staging)
    staging.rename(target)
    parent = os.open(target.parent, os.O_RDONLY)
    os.fsync(parent)  # A rename lost in a power cut would discard whatever was written since.
    os.close(parent)


def tree(folder: Path) -> list[Path]:
    """All that is in the folder, then the folder itself, without symbolic links."""
    return [*(path for path in folder.rglob("*") if not path.is_symlink()), folder]


def _unwritable(folder: Path, error: OSError) -> ConfigError:
    return ConfigError(
        f"Cannot write to {folder}: {error.strerror}. "
        "Set UPTIER_HOME and UPTIER_CACHE to folders that you own."
    )
