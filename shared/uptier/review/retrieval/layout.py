"""Cuts a document into passages of about a sentence, and finds the heading that each stands under."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SHORTEST_CHARS, _LONGEST_CHARS = 70, 1200
_LABEL_CHARS = 15
"""So few, beside a heading, are a number or a label, and belong with what follows."""
_HEADING_REACH_CHARS = 3000
_BREAK = re.compile(
    r"""[.?!。\n](?:
        (?<=\n)[^\S\n]*\n                           # an empty line
        |(?<=\n)(?=[^\S\n]*(?:제\s?\d+\s?조|\#))    # an article, or a Markdown heading
        |(?<=。)
        |(?<!\n)(?<!\W[A-Z]\.)(?<!Inc\.|INC\.|Ltd\.|LTD\.|\WNo\.|\WCo\.|\WMr\.)(?<!Corp\.)["”\u2019)]?\s
    )\s*(?P<goes_on>[a-z]{2})?""",
    re.VERBOSE,
)
_HEADING = re.compile(
    r"""\#{1,6}\ (?P<marked>[^\n]{1,80})
    |제\s?\d{1,4}\s?[조장](?:의\d{1,2})?\s?(?:[(\[【](?P<bracketed>[^)\]】\n]{1,40})|(?P<bare>[^\n.]{1,20})(?:\n|$))
    |(?:(?:Section|SECTION|Article|ARTICLE)\s{1,20})?(?:\(?(?:[\d.]{1,9}|[IVX]{1,5}|[a-zA-Z])[.):]?\s[\s\-\u2013]{0,20})?
     (?P<capitalised>[A-Z][\w'\u2019/-]{2,30}
        (?:[,;]?\ {1,3}(?:[A-Z][\w'\u2019/-]{0,30}|of|on|and|or|to|for|the|in|by|upon|with|without|&)){0,7})
     (?:\ ?[.:\r\n]|\s*$)
    |\d{1,2}\.\ (?P<numbered>[가-힣\ ]{2,20})(?:[:\r\n]|$)""",
    re.VERBOSE,
)


class Layout(NamedTuple):
    spans: list[tuple[int, int]]
    """In order. Only white space lies between them."""
    headings: list[str]
    """The first is empty, for passages that have none."""
    under: list[int]
    """Each passage's heading."""


def layout_of(text: str) -> Layout:
    spans: list[tuple[int, int]] = []
    headings, under = [""], []
    heading_start, has_body = 0, False
    for start, end in _sentences(text):
        found = _HEADING.match(text, start, end)
        if not spans or spans[-1][1] - spans[-1][0] >= _SHORTEST_CHARS or (found and has_body):
            spans.append((start, end))
            under.append(len(headings) - 1 if start - heading_start < _HEADING_REACH_CHARS else 0)
            has_body = False
        first = spans[-1][0]
        spans[-1] = (first, end)
        has_body |= end - (found.end() if found else start) > _LABEL_CHARS
        if found:
            above = headings.pop() if heading_start == first and under[-1] else ""
            headings.append(f"{above} {found[found.lastindex or 0]}".strip())
            under[-1], heading_start = len(headings) - 1, first
    return Layout(spans, headings, under)


def _sentences(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for end in [*(found.end() for found in _BREAK.finditer(text) if not found["goes_on"]), len(text)]:
        while start < end:
            cut = end if end - start <= _LONGEST_CHARS else _cut(text, start)
            piece = text[start:cut].lstrip()
            if piece:
                yield cut - len(piece), cut - len(piece) + len(piece.rstrip())
            start = cut


def _cut(text: str, start: int) -> int:
    """The best place to end a part of a sentence that is too long."""
    limit = start + _LONGEST_CHARS
    places = (text.rfind(mark, start + _LONGEST_CHARS // 3, limit) for mark in ("; ", "\n", ", ", " "))
    return next((place + 1 for place in places if place >= 0), limit)
