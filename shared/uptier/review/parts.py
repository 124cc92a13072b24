"""Cut a document that does not fit a model into parts that do."""

from math import ceil
from typing import NamedTuple

_ASCII_PER_TOKEN = 3.5
_EXTRA_BYTES_PER_TOKEN = 1.6  # a Hangul syllable has two extra bytes, and is a token or more
_OVERLAP_CHARS = 1500
SMALLEST_CHARS = 500


class Span(NamedTuple):
    start: int
    end: int

    @property
    def chars(self) -> int:
        return self.end - self.start

    def covers(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


def tokens_of(text: str) -> int:
    """An estimate. Where it is too low, the provider says so and the part is halved."""
    return ceil(len(text) / _ASCII_PER_TOKEN + (len(text.encode()) - len(text)) / _EXTRA_BYTES_PER_TOKEN)


def parts_of(text: str, room_tokens: int | None) -> list[Span]:
    whole = Span(0, len(text))
    return divide(text, whole, ceil(tokens_of(text) / room_tokens)) if room_tokens else [whole]


def divide(text: str, span: Span, count: int) -> list[Span]:
    """Parts of about equal size. They overlap, so that a clause at a cut is whole in one of them."""
    if count <= 1:
        return [span]
    size = max(span.chars // count, 1)
    overlap = min(_OVERLAP_CHARS, size // 8)
    cuts = [span.start + number * span.chars // count for number in range(1, count)]
    starts = [span.start, *(_boundary(text, cut - overlap, cut - overlap // 2) for cut in cuts)]
    ends = [*(_boundary(text, cut + overlap // 2, cut + overlap) for cut in cuts), span.end]
    return list(map(Span, starts, ends))


def _boundary(text: str, earliest: int, latest: int) -> int:
    places = ((text.rfind(mark, earliest, latest), mark) for mark in ("\n\n", ". ", "\n", " "))
    return next((at + len(mark) for at, mark in places if at >= 0), latest)
