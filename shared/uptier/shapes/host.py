"""The process that checks values against schemas, one at a time."""

import json
import signal
import sys

from pydantic_core import to_json

from uptier.children import Parent
from uptier.shapes import MAX_SECONDS
from uptier.shapes.validation import faults


def main(*fds: int) -> None:
    parent = Parent(*fds)
    parent.answer(parent.request())
    while True:
        schema, value = json.loads(parent.request())
        signal.alarm(2 * MAX_SECONDS)  # a pattern holds the GIL, so the parent's death would go unnoticed
        try:
            answer = to_json([faults(schema, value), None])
        except RecursionError:
            answer = to_json([None, "The schema refers to itself without end, or the value is too deep."])
        signal.alarm(0)
        parent.answer(answer)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
