"""Questions that are written one to a line, perhaps numbered or bulleted, perhaps under a title."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from uptier.errors import RefusedError
from uptier.review.questions.fields import asks
from uptier.tabular.rows import Record, folded

_MARKER = re.compile(
    r"""\s*(?:
        [-*+\u2013\u2014ㅇ]\s+(?:\[[ xX]\]\s+)? | [•·◦▪‣○●□■☐\uf0b7①-⑳]\s*
        | (?:Q|Question\ |질문\ ?)\d{0,3}[.:)]\s+ | \(?[A-Za-z가나다라마바사아자차카타파하][.)]\s+
        | \d{1,3}(?:\.\d{1,3})+\.?\s+ | \(?\d{1,3}[.)](?!\d)\s*
    )""",
    re.VERBOSE,
)
_NOTHING = re.compile(r"#+( (?!of ).*)?|[-=*_~`\s]*|sep=.?")
_HEADERS = ("question", "questions", "questiontext", "prompt", "질문", "질문내용", "문항", "항목", "검토항목")
_TITLE = re.compile(
    r"(?i)^questions\b|(\b(questions|questionnaire|checklist)|질문 ?목록|체크리스트)[\W\d]{0,20}$"
)
_PLAIN_MARKER = re.compile(r"^\s*(?:[-*•]|\d{1,3}[.)])\s+")
_TITLE_LINES = 5


class Line(NamedTuple):
    where: str
    text: str


def listed(lines: list[Line]) -> Iterator[Record]:
    lines = _below_title([line for line in lines if not _NOTHING.fullmatch(line.text.strip())])
    if 2 * sum(bool(_MARKER.match(line.text)) for line in lines) > len(lines):
        return ((line.where, [("question", line.text)]) for line in _items(lines))
    # Among lines that have no marker, "A. Smith" and "1.5 times" are words.
    return ((line.where, [("question", _PLAIN_MARKER.sub("", line.text))]) for line in lines)


def _below_title(lines: list[Line]) -> list[Line]:
    """Above the first question may be a header, or a title that says what the list is."""
    start = 0
    for number, line in enumerate(lines[:_TITLE_LINES]):
        if asks(line.text) or _MARKER.match(line.text):
            break
        is_title = not number and _TITLE.search(line.text) and not line.text.rstrip().endswith(".")
        if is_title or folded(line.text) in _HEADERS:
            start = number + 1
    return lines[start:]


def _items(lines: list[Line]) -> list[Line]:
    """In a list with numbers or bullets, a line that has none is a title or goes on from the last."""
    items: list[tuple[str, list[str]]] = []
    margin = min((_indent(line) for line in lines if _MARKER.match(line.text)), default=0)
    for number, line in enumerate(lines):
        marker, indented = _MARKER.match(line.text), _indent(line) > margin + 1
        text = line.text[marker.end() if marker else 0 :].strip()
        if marker and indented and not asks(text):
            raise RefusedError(
                f"{line.where}: {text!r} could be a question or a choice. Move it to the margin, "
                "or end the question above with [choice: a | b]."
            )
        unfinished = items and not items[-1][1][-1].endswith(("?", "\uff1f", ".", "]", ")"))
        if items and not marker and (indented or (unfinished and not text[0].isupper())):
            items[-1][1].append(text)
        elif marker or asks(text):
            items.append((line.where, [text or " "]))
        elif items or number > 1 or text.endswith("."):
            raise RefusedError(
                f"{line.where}: {text!r} has no number or bullet. Add one, or start a heading with #."
            )
    return [Line(where, " ".join(parts)) for where, parts in items]


def _indent(line: Line) -> int:
    text = line.text.expandtabs(4)
    return len(text) - len(text.lstrip())
