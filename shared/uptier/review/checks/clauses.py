"""The number of the clause that holds a place in a text. None is better than a wrong one."""

import re
from bisect import bisect_right
from itertools import pairwise, takewhile

from uptier.review.checks.headings import HEADING_MARKS, REFERS, ROMANS, headings_of

_LONGEST_CLAUSE = 30_000
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_SERIES = (
    list(_LETTERS),
    ROMANS,
    list(_LETTERS.upper()),
    [roman.upper() for roman in ROMANS],
    [str(n) for n in range(1, 100)],
)

_MARKER = re.compile(r"\((\w{1,5})\)|[①-⑳]")
_PARAGRAPH_CITED = re.compile(r" ?항|[에의을를과와]\w{0,2}\s| ?(?:[,~·]|및|내지)")
_BEFORE_MARKER = re.compile(r"(?:[.:;]\s+(?:(?:and|or)\s+)?|[.:;]|\n\s*|\s\s)\Z")
_NEW_PARAGRAPH = re.compile(r"[.;][\"”)]?[ \t]*\n\s*\n\s*(?=[^\s(])")


class Clauses:
    def __init__(self, text: str) -> None:
        self._text = text
        self._headings = headings_of(text)

    def holding(self, start: int, end: int) -> str | None:
        """The clause where the span starts, down to the lowest level that holds all of it."""
        start = end - len(self._text[start:end].lstrip(HEADING_MARKS))
        index = bisect_right(self._headings, start, key=lambda heading: heading.start) - 1
        if index < 0:
            return None
        begins, label = self._headings[index]
        if label is None or start - begins > _LONGEST_CLAUSE:
            return None
        following = self._headings[index + 1].start if index + 1 < len(self._headings) else end
        last = min(end, following) - 1
        levels = zip(self._levels(begins, start), self._levels(begins, last), strict=False)
        return label + "".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], levels))

    def _levels(self, begins: int, place: int) -> list[str]:
        """The items that are open at `place`: ["(a)", "(ii)"] or [" ②"]."""
        text = self._text
        open_items: list[tuple[list[str], int]] = []
        paragraphs: list[int] = []
        last = begins
        for marker in _MARKER.finditer(text, begins, place + 7):
            if marker.start() > place:
                break
            before = text[max(begins, marker.start() - 30) : marker.start()]
            first = marker.start() - last < 8 and before[-1:] in " \t"
            if not marker[1]:
                if not _PARAGRAPH_CITED.match(text, marker.end()):
                    paragraphs.append(ord(marker[0]))
                continue
            if not (first or _BEFORE_MARKER.search(before)) or (
                REFERS.search(before.rstrip()) and ";" not in before[-8:]
            ):
                continue
            opens = first or "\n" in before[len(before.rstrip()) :] or before.rstrip().endswith(".")
            if items := _with_item(open_items, marker[1], opens, text, marker.end()):
                open_items, last = items, marker.end()
            elif opens and any(marker[1] in series for series in _SERIES[:2]):
                open_items = []
        if paragraphs:
            in_order = all(after == before + 1 for before, after in pairwise(paragraphs))
            return [f" {chr(paragraphs[-1])}"] if in_order else []
        if _NEW_PARAGRAPH.search(text, last, place + 1):  # It may belong to the item, or follow the list.
            return []
        return [f"({series[index]})" for series, index in open_items]


def _with_item(
    items: list[tuple[list[str], int]], label: str, may_open: bool, text: str, end: int
) -> list[tuple[list[str], int]] | None:
    """The open items once `label` has come, or None if it fits nowhere."""
    # After (h), an (i) is a letter unless (ii) comes before (j).
    following = re.search(r"\((?:ii|j)\)", text[end : end + 3000]) if label == "i" else None
    if not (following and following[0] == "(ii)"):
        for depth, (series, index) in reversed(list(enumerate(items))):
            if series[index + 1 : index + 2] == [label]:
                return [*items[:depth], (series, index + 1)]
    for series in _SERIES:
        if may_open and series[0] == label and all(series is not other for other, _ in items):
            return [*items, (series, 0)]
    return None
