"""The tools that the test workers load. Those that take a `journal` write down that they ran."""

import asyncio
import json
import os
import time
from datetime import date
from pathlib import Path

from pydantic import BaseModel

from uptier import ToolContext, tool


def _work(journal, context, label, gate):
    """Write a line, and then block until the file `gate` exists."""
    with Path(journal).open("a") as file:
        file.write(json.dumps({"label": label, "key": context.idempotency_key, "pid": os.getpid()}) + "\n")
    while gate and not Path(gate).exists():
        time.sleep(0.01)
    return f"did {label}"


@tool(read_only=True)
def echo(text: str, seconds: float = 0) -> str:
    """Say it back."""
    time.sleep(seconds)
    return text


@tool
def send(context: ToolContext, journal: str, label: str = "", gate: str = "") -> str:
    """Has side effects."""
    return _work(journal, context, label, gate)


@tool(timeout_seconds=0.5)
def send_in_a_hurry(context: ToolContext, journal: str, label: str = "", gate: str = "") -> str:
    """Has side effects, and little time."""
    return _work(journal, context, label, gate)


@tool(idempotent=True)
def upsert(context: ToolContext, journal: str, label: str = "", gate: str = "") -> str:
    """Is safe to repeat."""
    return _work(journal, context, label, gate)


@tool(idempotent=True, timeout_seconds=0.3)
def upsert_in_a_hurry(context: ToolContext, journal: str, gate: str = "") -> str:
    """Is safe to repeat, and has little time."""
    return _work(journal, context, "", gate)


@tool(read_only=True, timeout_seconds=0.5)
def spin(context: ToolContext, journal: str) -> int:
    """Never returns, and never lets go of the GIL."""
    _work(journal, context, "spin", "")
    return 9**9**9


@tool(read_only=True)
def crash(context: ToolContext, journal: str) -> None:
    """Takes its process down."""
    _work(journal, context, "crash", "")
    os._exit(7)


@tool(read_only=True)
def broken(attempt: int = 0) -> str:
    """Always fails."""
    raise RuntimeError("the feed is down")


@tool(read_only=True)
def haystack(lines: int) -> str:
    """A long text, with one needle near its end."""
    return "\n".join("the 바늘 is here" if n == lines - 7 else f"line {n} of straw" for n in range(lines))


@tool(read_only=True)
def dirty() -> str:
    """Text that Postgres and UTF-8 cannot hold."""
    return "nul\0 and half a pair \ud83d 끝"


class Booking(BaseModel):
    day: date
    seats: int


@tool(read_only=True)
async def check(booking: Booking, context: ToolContext) -> dict:
    """An async tool with a nested argument."""
    await asyncio.sleep(0)
    return {"weekday": booking.day.strftime("%A"), "seats": booking.seats, "user": context.user}


@tool(read_only=True, local_only=True)
def payroll() -> str:
    """Data that must not leave the site."""
    return "SALARY-9917"


@tool(needs_approval=True)
def wire(context: ToolContext, journal: str, amount: int, gate: str = "") -> str:
    """Needs a person's approval."""
    return _work(journal, context, amount, gate)
