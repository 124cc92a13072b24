"""Check JSON against a schema: a run's answer, or the arguments that a person has edited.

That is done in a process that can be killed, since a pattern or a chain of references can take for ever.
"""

import time
from typing import Any

from pydantic_core import from_json, to_json

from uptier.children import Child, DiedError
from uptier.errors import RefusedError
from uptier.pool import Pool

MAX_SECONDS = 10
_PROCESSES = 4
_TOO_SLOW = f"Checking against the schema took over {MAX_SECONDS} s. Simplify its patterns and references."


class _Checker(Child):
    def __init__(self) -> None:
        super().__init__(("-P", "-m", "uptier.shapes.host"))
        self.ask(b"", lambda: None)  # its start does not count against the first check

    close = Child.kill


_checkers = Pool(_Checker, _PROCESSES, broken_by=(RefusedError, DiedError))


def faults(schema: dict[str, Any], value: Any) -> str | None:
    """The first few ways in which a value does not match."""

    def watch() -> None:
        if time.monotonic() > deadline:
            raise RefusedError(_TOO_SLOW)

    try:
        with _checkers.borrow() as checker:
            deadline = time.monotonic() + MAX_SECONDS
            fault, refusal = from_json(checker.ask(to_json([schema, value]), watch))
    except DiedError as error:
        raise RefusedError(f"The check against the schema failed: {error}.") from None
    if refusal:
        raise RefusedError(refusal)
    return str(fault) if fault else None
