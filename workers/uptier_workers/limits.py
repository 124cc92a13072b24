"""What a server's process asks of the operating system."""

import resource

_OPEN_FILES = 10_240


def allow_many_sockets() -> None:
    """One for each of a worker's threads, or for each open stream. macOS starts with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
