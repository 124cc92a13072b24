"""The session's scratch: data gathered for the task, shared by its agents and outlasting compaction.

Like the readers of stored texts, these tools run in the worker.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from uptier.errors import ToolError, unknown
from uptier.tools.definition import Context, Tool, tool
from uptier_schemas.base import storable

MAX_NOTES = 200
MAX_NOTE_CHARS = 20_000


@dataclass(frozen=True)
class Pad(Context):
    """One session's notes, and nothing else."""

    names: Callable[[], list[str]]
    read: Callable[[str], str | None]
    write: Callable[[str, str], None]


@tool(idempotent=True)
def scratch_write(
    pad: Pad,
    name: Annotated[str, Field(min_length=1, max_length=100)],
    text: Annotated[str, Field(max_length=MAX_NOTE_CHARS)],
) -> str:
    """In a long task, keep a note that you or other agents will need later in this session."""
    from uptier.memory.secrets import find_secret  # its patterns are slow to compile

    if secret := find_secret(f"{name}: {text}"):
        raise ToolError(f"Not kept. A note may not hold a secret ({secret}).")
    if len({*pad.names(), storable(name)}) > MAX_NOTES:
        raise ToolError(f"Not kept. There are {MAX_NOTES} notes already: overwrite one.")
    pad.write(storable(name), storable(text))
    return "Kept."


@tool(read_only=True)
def scratch_read(pad: Pad, name: str = "") -> str:
    """Read a note that was kept in this session. Without a name, list them."""
    if not name:
        return "\n".join(pad.names()) or "There are no notes."
    text = pad.read(storable(name))
    return unknown("note", name, pad.names()) if text is None else text


TOOLS: dict[str, Tool[..., Any]] = {"scratch_write": scratch_write, "scratch_read": scratch_read}
