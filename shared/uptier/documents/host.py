"""A reader process: it parses one file at a time for the process that started it."""

import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from uptier.documents.readers import read_document
from uptier.errors import UnreadableError


def main(channel_fd: int, lifeline_fd: int) -> None:
    threading.Thread(target=_die_with_parent, args=(lifeline_fd,), daemon=True).start()
    channel = Connection(channel_fd)
    while True:
        try:
            path = Path(os.fsdecode(channel.recv_bytes()))
        except EOFError:
            return
        try:
            reply = read_document(path).model_dump_json()
        except UnreadableError as error:
            reply = f"!{error}"
        channel.send_bytes(reply.encode(errors="replace"))


def _die_with_parent(lifeline_fd: int) -> None:
    os.read(lifeline_fd, 1)  # the parent never writes, so this returns when it is gone
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
