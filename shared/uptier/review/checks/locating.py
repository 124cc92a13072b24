"""Where the letters and digits of a quote stand in a text."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from heapq import merge
from itertools import accumulate, groupby

from uptier.review.checks.furniture import Span
from uptier.review.checks.spelling import key_of

_BLOCK = 256
"""Places are kept for blocks of characters, since one for each character would take eight times the text."""
_ANCHOR = 16


class Index:
    def __init__(self, text: str, furniture: list[Span]) -> None:
        self._text = text
        self._furniture = furniture
        blocks = [key_of(text[start : start + _BLOCK]) for start in range(0, len(text), _BLOCK)]
        self._key = "".join(blocks)
        self._block_starts = array("q", accumulate(map(len, blocks), initial=0))

    def places(self, key: str, within: Span) -> Iterator[list[Span]]:
        """Each place of `key`, in order, as stretches of text between the furniture that it omits."""
        low, high = map(self._in_key, within)
        for start in self._starts(key, low, high):
            whole = self._key.startswith(key, start)
            stretches = [(start, start + len(key))] if whole else self._across_pages(key, start)
            if stretches and stretches[-1][1] <= high:
                yield [(self._in_text(first), self._in_text(last - 1) + 1) for first, last in stretches]

    def _starts(self, key: str, low: int, high: int) -> Iterator[int]:
        if not self._furniture:
            return self._occurrences(key, low, high)
        # Its first letters stand together, unless the page ends among them.
        anchor = key[:_ANCHOR]
        cut_short = {
            edge - length
            for edge, tail in self._page_ends
            if low < edge < high and key[0] in tail
            for length in range(1, min(len(anchor), edge - low + 1))
            if tail[-length] == key[0] and anchor.startswith(tail[-length:])
        }
        starts = merge(self._occurrences(anchor, low, high), sorted(cut_short))
        return (start for start, _ in groupby(starts))

    def _occurrences(self, key: str, low: int, high: int) -> Iterator[int]:
        while (low := self._key.find(key, low, high)) >= 0:
            yield low
            low += 1

    @cached_property
    def _skippable(self) -> list[Span]:
        spans = ((self._in_key(start), self._in_key(end)) for start, end in self._furniture)
        return [(start, end) for start, end in spans if start < end]

    @cached_property
    def _page_ends(self) -> list[tuple[int, str]]:
        """Where each run of furniture starts in the key, and the letters before it."""
        ends = {end for _, end in self._skippable}
        edges = (start for start, _ in self._skippable if start not in ends)
        return [(edge, self._key[max(0, edge - _ANCHOR) : edge]) for edge in edges]

    def _across_pages(self, key: str, start: int) -> list[Span] | None:
        """Match `key` from `start`, with each line of furniture on the way either quoted or left out."""
        first = bisect_right(self._skippable, (start, len(self._key)))
        ways: dict[int, list[Span]] = {0: []}  # by how much of the key each has matched
        for index in range(first, len(self._skippable) + 1):
            edge, beyond = self._skippable[index] if index < len(self._skippable) else (len(self._key),) * 2
            onward: dict[int, list[Span]] = {}
            for done, stretches in ways.items():
                length = min(edge - start, len(key) - done)
                if not self._key.startswith(key[done : done + length], start):
                    continue
                stretches = _extended(stretches, start, start + length)
                if (done := done + length) == len(key):
                    return stretches
                onward.setdefault(done, stretches)
                if key.startswith(self._key[edge:beyond], done):
                    onward.setdefault(done + beyond - edge, _extended(stretches, edge, beyond))
            if not onward:
                break
            ways, start = onward, beyond
        return None

    def _in_key(self, place: int) -> int:
        block = place // _BLOCK
        return self._block_starts[block] + len(key_of(self._text[block * _BLOCK : place]))

    def _in_text(self, offset: int) -> int:
        """The place of the character that gave the key's letter at `offset`."""
        block = bisect_right(self._block_starts, offset) - 1
        place, ahead = block * _BLOCK, offset - self._block_starts[block]
        step = _BLOCK
        while step := step // 2:
            if (passed := len(key_of(self._text[place : place + step]))) <= ahead:
                place, ahead = place + step, ahead - passed
        return place


def _extended(stretches: list[Span], start: int, end: int) -> list[Span]:
    if start == end:
        return stretches
    if stretches and stretches[-1][1] == start:
        return [*stretches[:-1], (stretches[-1][0], end)]
    return [*stretches, (start, end)]
