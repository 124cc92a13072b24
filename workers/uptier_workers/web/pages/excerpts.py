"""Cut a document's text into pieces, around its quotes. It is pure."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

AROUND_CHARS = 20_000


class Piece(NamedTuple):
    kind: Literal["plain", "quoted", "left out"]
    text: str


def pieces(text: str, spans: Iterable[tuple[int, int]], around: int = AROUND_CHARS) -> list[Piece]:
    """Together they are the whole text. Spans may overlap, and with none its start is shown."""
    found, at = list[Piece](), 0

    def between(stop: int, after: int, before: int) -> None:
        head = min(at + after, stop)
        tail = max(stop - before, head)
        found.extend([Piece("plain", text[at:head]), Piece("left out", text[head:tail])])
        found.append(Piece("plain", text[tail:stop]))

    for start, end in sorted(spans):
        if end > (start := max(start, at)):
            between(start, around if at else 0, around)
            found.append(Piece("quoted", text[start:end]))
            at = end
    between(len(text), around, 0)
    return [each for each in found if each.text]
