"""Running headers, footers and page numbers: what stands in the middle of a sentence that crosses a page."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from uptier.review.checks.tokens import NEGATION
from uptier_schemas.documents import Document

Span = tuple[int, int]

_EDGE_LINES = 4
_LONGEST_LINE = 300
_TELLING_LINE = 20
_SHORTEST_PAGE = 600
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_LONE_LINE = re.compile(r"\n\n[ \t]*+(\S[^\n]{0,100}+)(?=\n\n)")
_NUMBER = re.compile(r"(?<!\d)\d{1,4}(?!\d)")
_PAGE_NUMBER = re.compile(
    r"(?:page|p\.)?[-\u2013\u2014 \[]*(\d{1,4})(?: ?(?:of|/) ?\d{1,4})?[-\u2013\u2014 \]]*(?:쪽|페이지)?",
    re.I,
)
_BODY = re.compile(
    r"(?i:article|section|clause|schedule|exhibit)\s+\d+\b(?!\.\d)|제\s?\d+\s?조|\(?\d+[.)]|.*[\t|].*[\t|]"
)


def furniture_of(document: Document) -> list[Span]:
    """Its lines, in order."""
    if document.page_names:
        return []
    return _at_page_edges(document) if document.page_starts else _between_paragraphs(document.text)


def blanked(text: str, furniture: list[Span]) -> str:
    """With spaces for the furniture, so that every place stays where it was."""
    pieces, done = [], 0
    for start, end in furniture:
        pieces += [text[done:start], " " * (end - start)]
        done = end
    return "".join([*pieces, text[done:]])


def _at_page_edges(document: Document) -> list[Span]:
    """Lines that come back at the top or bottom of pages, the same or counting with the page."""
    text = document.text
    edges = []
    pages_with: dict[str, set[int]] = defaultdict(set)
    for page, (start, end) in enumerate(pairwise([*document.page_starts, len(text)]), 1):
        lines = [line.span() for line in _LINE.finditer(text, start, end)]
        for edge in (lines[:_EDGE_LINES], lines[: -_EDGE_LINES - 1 : -1]):
            edges.append((page, edge))
            for first, last in edge:
                for shape in _shapes(text[first:last], page):
                    pages_with[shape].add(page)

    def runs(line: str, page: int) -> bool:
        number = _PAGE_NUMBER.fullmatch(line)
        if number and int(number[1]) == page:
            return True
        # A few words, such as "None", may well end several pages by chance.
        pages = len(document.page_starts)
        enough = 2 if number else max(2, min(3, pages - 1), pages // 2 if len(line) < _TELLING_LINE else 0)
        return any(len(pages_with[shape]) >= enough for shape in _shapes(line, page))

    found = set()
    for page, edge in edges:
        for start, end in edge:
            if not runs(text[start:end], page):
                break
            found.add((start, end))
    return sorted(found)


def _shapes(line: str, page: int) -> Iterator[str]:
    """The line, and the line with each of its numbers counted from the page's."""
    if len(line) > _LONGEST_LINE:
        return
    yield line
    if not _BODY.match(line):
        for number in _NUMBER.finditer(line):
            yield f"{line[: number.start()]}\0{int(number[0]) - page}\0{line[number.end() :]}"


def _between_paragraphs(text: str) -> list[Span]:
    """In text that was once paged: lone lines that come back a page apart, the same or counting up."""
    alike: dict[str, list[re.Match[str]]] = defaultdict(list)
    for line in _LONE_LINE.finditer(text):
        words = line[1].strip()
        if words[-1] not in ".:;," and not _BODY.match(words) and not NEGATION.search(words):
            alike[_NUMBER.sub("0", words)].append(line)
    found = []
    for lines in alike.values():
        numbered = bool(_PAGE_NUMBER.fullmatch(lines[0][1].strip()))
        if len(lines) < (2 if numbered else 3) or not (numbered or len(lines[0][1]) >= _TELLING_LINE):
            continue
        if median(after.start() - before.start() for before, after in pairwise(lines)) < _SHORTEST_PAGE:
            continue
        for before, after in pairwise(lines):
            steps = [
                int(b) - int(a)
                for a, b in zip(_NUMBER.findall(before[1]), _NUMBER.findall(after[1]), strict=True)
            ]
            if [step for step in steps if step] in ([[1]] if numbered else [[1], []]):
                found += [before.span(1), after.span(1)]
    return sorted(set(found))
