"""A reader process: it parses one file at a time for the process that started it."""

import os
import sys
from pathlib import Path

from uptier.children import Parent
from uptier.documents.readers import read_document
from uptier.errors import UnreadableError


def main(*fds: int) -> None:
    parent = Parent(*fds)
    while True:
        path = Path(os.fsdecode(parent.request()))
        try:
            reply = read_document(path).model_dump_json()
        except UnreadableError as error:
            reply = f"!{error}"
        parent.answer(reply.encode(errors="replace"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
