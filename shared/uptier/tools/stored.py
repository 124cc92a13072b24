"""Page and search the texts that a session holds: its attached files, and its large results.

These two tools read Uptier's own database, so they run in the worker and never in a tool process.
"""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from uptier.errors import InvalidArgumentsError, unknown
from uptier.tools.definition import Context, Tool, tool

_AROUND_CHARS = 150

Kind = Literal["file", "result"]
Offset = Annotated[int, Field(ge=0, description="The character to start from.")]
Search = Annotated[str, Field(max_length=500, description="Show only the places that contain this text.")]


@dataclass(frozen=True)
class Shelf(Context):
    """One session's texts, and nothing else."""

    sizes: Callable[[Kind], dict[str, int]]
    excerpt: Callable[[Kind, str, int, int], str]
    page_chars: int

    def read(self, kind: Kind, name: str, offset: int, search: str) -> str:
        sizes = self.sizes(kind)
        name = unicodedata.normalize("NFC", name)
        if name not in sizes:
            raise InvalidArgumentsError(unknown("attached file" if kind == "file" else "result", name, sizes))
        total = sizes[name]
        if offset and offset >= total:
            raise InvalidArgumentsError(f"{name} has only {total} characters.")
        stop = total if search.strip() else offset + self.page_chars
        text = self.excerpt(kind, name, offset, stop)
        return (
            _matches(text, search, offset, self.page_chars)
            if search.strip()
            else page(kind, name, text, offset, total)
        )


def page(kind: Kind, name: str, text: str, offset: int, total: int) -> str:
    end = offset + len(text)
    if end >= total:
        return text
    more = f'For more, call read_{kind} with name="{name}" and offset={end}, or with search'
    return f"{text}\n[Characters {offset} to {end} of {total}. {more}.]"


def _matches(text: str, search: str, offset: int, page_chars: int) -> str:
    pattern = re.compile(r"\s+".join(map(re.escape, search.split())), re.IGNORECASE)
    shown: list[str] = []
    room, shown_until = page_chars, 0
    for match in pattern.finditer(text):
        if match.end() <= shown_until:
            continue
        if room <= 0:
            shown.append(f"[More matches follow. Search again with offset={offset + match.start()}.]")
            break
        start = max(match.start() - _AROUND_CHARS, 0)
        shown_until = min(match.end() + _AROUND_CHARS, start + page_chars)
        shown.append(f"[At {offset + start}] {text[start:shown_until]}")
        room -= len(shown[-1])
    return "\n".join(shown) or f"No match for {search!r}."


@tool(read_only=True)
def read_file(shelf: Shelf, name: str, offset: Offset = 0, search: Search = "") -> str:
    """Read or search a file that the user attached."""
    return shelf.read("file", name, offset, search)


@tool(read_only=True)
def read_result(shelf: Shelf, name: str, offset: Offset = 0, search: Search = "") -> str:
    """Read on in, or search, a tool result that was too long to show whole."""
    return shelf.read("result", name, offset, search)


TOOLS: dict[str, Tool[..., Any]] = {each.name: each for each in (read_file, read_result)}
