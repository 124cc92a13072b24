"""How text is set down, whatever the format that it came from."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from uptier_schemas.base import storable
from uptier_schemas.documents import Document

LARGE_PICTURE_SQUARE_POINTS = 5 * 72 * 72
"""Five square inches: more than a logo or a signature, and less than a pasted paragraph."""

_STRUCK_START, _STRUCK_END = "\ufdd0", "\ufdd1"
"""Code points that are set aside for a program's own use."""

STRUCK_LABEL = "Struck out: "
STRUCK = rf"\[{STRUCK_LABEL}[^\[\]]*\]"
COMMENT = r"\[(?<![^\n]\[)Comment(?: by | on |: ).*\](?![^\n])"
"""With `STRUCK`, the patterns of what `comment` and `struck` write."""

_STRUCK_MARK = re.compile(f"([{_STRUCK_START}{_STRUCK_END}])")
_WIDE_BRACKETS = str.maketrans("[]", "\uff3b\uff3d")
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_UNSEEN = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\xad\u200b\ufeff]")
_NEAR_CHARS = 40
_SAME_LINE_STEP = 3
_PARAGRAPH_STEP = 1.3


def plain(text: str) -> str:
    return storable(unicodedata.normalize("NFC", re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text))


def tidy(text: str) -> str:
    """Also without what a page does not show: soft hyphens, trailing spaces and runs of blank lines."""
    lines = plain(_UNSEEN.sub("", text).replace("\xa0", " ")).splitlines()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in lines)).strip("\n")


def one_line(text: str) -> str:
    return " ".join(text.split())


def raised(text: str) -> str:
    """A superscript must not pass for one more digit of the amount before it."""
    return text.translate(_RAISED)


def strike(text: str) -> str:
    return f"{_STRUCK_START}{text}{_STRUCK_END}" if text.strip() else text


def struck(text: str) -> str:
    """Label what `strike` has marked: it is still on the page, but no longer means what it says."""
    pieces, depth = [], 0
    for piece in _STRUCK_MARK.split(text.replace(_STRUCK_END + _STRUCK_START, "")):
        if piece == _STRUCK_START:
            pieces.append("" if depth else f"[{STRUCK_LABEL}")
            depth += 1
        elif piece == _STRUCK_END and depth:
            depth -= 1
            pieces.append("" if depth else "]")
        else:  # a bracket of its own would seem to end the label
            pieces.append(piece.translate(_WIDE_BRACKETS) if depth else piece)
    return "".join(pieces)


def line_ends(steps: Sequence[float]) -> list[str]:
    """Given how far each line lies below the last. A step longer than the usual one begins a paragraph."""
    downward = sorted(step for step in steps if step > _SAME_LINE_STEP)
    usual = downward[len(downward) // 4] if downward else _SAME_LINE_STEP
    return ["\n\n" if step > usual * _PARAGRAPH_STEP else "\n" for step in steps]


def paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def table(rows: Iterable[Sequence[str]]) -> str:
    """Empty cells keep their place, so that a figure stays under its heading. Empty columns are left out."""
    rows = list(rows)
    filled = sorted({at for row in rows for at, cell in enumerate(row) if cell.strip()})
    lines = []
    for row in rows:
        cells = [row[at].strip() for at in filled[: bisect_left(filled, len(row))]]
        while cells and not cells[-1]:
            cells.pop()
        # A cell that is alone is often a frame around whole paragraphs.
        lines.append(cells[0] if len(cells) == 1 else " | ".join(map(one_line, cells)).strip())
    return "\n".join(filter(None, lines))


def aside(label: str, text: str) -> str:
    """What is not part of the body, on one line that says so."""
    return f"[{label}: {one_line(text)}]" if text.strip() else ""


def comment(author: str | None, text: str, about: str = "") -> str:
    return aside("Comment" + (f" by {one_line(author)}" if author else "") + (about and f" on {about}"), text)


def excerpt(text: str) -> str:
    line = one_line(text[: 4 * _NEAR_CHARS])
    return f"“{line}”" if len(line) <= _NEAR_CHARS else f"“{line[:_NEAR_CHARS]}…”"


def paged(pages: Sequence[str], gaps: Iterable[str]) -> Document:
    texts = [f"{text}\n\n" if (text := tidy(page)) else "" for page in pages]
    text = "".join(texts)[:-1]
    starts = (min(start, len(text)) for start in accumulate(map(len, texts[:-1]), initial=0))
    return Document(text=text, page_starts=tuple(starts), gaps=tuple(map(plain, gaps)))


def with_pages(document: Document) -> str:
    """Its text, with a line that names each page or sheet."""
    if not document.page_starts:
        return document.text
    labels = [f"Sheet {name}" for name in document.page_names] or [
        f"Page {number}" for number in range(1, len(document.page_starts) + 1)
    ]
    bounds = pairwise((*document.page_starts, len(document.text)))
    return "".join(
        f"[{label}]\n{document.text[start:end]}" for label, (start, end) in zip(labels, bounds, strict=True)
    )


@dataclass
class Margins:
    """Gathers what stands around the body of a document that has no fixed pages."""

    headers: list[str] = field(default_factory=list)
    footers: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    last_paragraph: str = ""

    def note(self, kind: str, text: str, number: str = "") -> str:
        """Returns the mark that stands for it in the body."""
        label = f"{kind} {number or len(self.notes) + 1}"
        self.notes.append(aside(label, text))
        return f"[{label}]"

    def miss(self, what: str) -> None:
        where = f"after {excerpt(self.last_paragraph)}" if self.last_paragraph else "at the start"
        self.gaps.append(f"{what} {where} (it may hold text)")

    def picture(self, width_points: float, height_points: float) -> None:
        if width_points * height_points >= LARGE_PICTURE_SQUARE_POINTS:
            self.miss("a picture")

    def around(self, body: str) -> Document:
        headers = dict.fromkeys(aside("Header", text) for text in self.headers)
        footers = dict.fromkeys(aside("Footer", text) for text in self.footers)
        text = tidy(paragraphs([*headers, body, *self.notes, *footers, *self.comments]))
        return Document(text=text and f"{text}\n", gaps=tuple(dict.fromkeys(map(plain, self.gaps))))
