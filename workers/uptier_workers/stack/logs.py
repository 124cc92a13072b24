"""Show the workers' logs in a terminal."""

import sys
import time
from pathlib import Path

from uptier.home import home
from uptier_workers.stack import web, workers
from uptier_workers.stack.service import Service


def follow_logs() -> None:
    """Print the workers' new log lines to stderr, until interrupted or until the stack is taken down."""
    offsets = {each: _size(each.log_file) for each in workers.services(web.WEB)}
    while Service(home(), "postgres").record():
        time.sleep(0.2)
        for each, offset in offsets.items():
            lines, offsets[each] = _lines_after(each.log_file, offset)
            for line in lines:
                print(f"{each.name:<6} | {line}", file=sys.stderr)


def _lines_after(file: Path, offset: int) -> tuple[list[str], int]:
    """The whole lines past `offset`, and where they end."""
    size = _size(file)
    if size in (0, offset):
        return [], size
    start = offset if size > offset else 0  # A full log starts afresh.
    with file.open("rb") as log:
        log.seek(start)
        whole, newline, _ = log.read().rpartition(b"\n")
    return whole.decode(errors="replace").splitlines(), start + len(whole + newline)


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
