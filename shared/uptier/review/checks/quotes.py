"""A model's quote, checked against the document and turned into a citation of the document's own words."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import islice, pairwise

from uptier.errors import CheckError
from uptier.review.checks.clauses import Clauses, is_contents_entry
from uptier.review.checks.furniture import Span, blanked, furniture_of
from uptier.review.checks.locating import Index
from uptier.review.checks.sentences import Sentences
from uptier.review.checks.spelling import key_of
from uptier.review.checks.tokens import CONTEXT, difference, hides_something
from uptier_schemas.documents import Document
from uptier_schemas.reviews import Quote

MAX_QUOTE_CHARS = 50_000
MAX_PLACES = 20_000
"""How many places are tried for one quote."""
REACH = 1200
"""How much of a sentence is shown on either side of the quoted words."""

_FAR = 6000
_OPENING = 300
_ELLIPSIS = re.compile(r"[\[(]?(?:\.(?: ?\.){2,}|[…⋯]+)[\])]?|[\[(<](?:중략|생략|omitted)[\])>]")
_NOT_FOUND = "The quoted words are not in the document."


class Original:
    """A document, indexed when it is first asked."""

    def __init__(self, document: Document) -> None:
        self._document = document

    def verify(self, quote: str, within: Span | None = None) -> list[Quote]:
        """The sentences that `quote` is taken from, or a `CheckError` that says what is wrong with it.

        `within` is the span of the text that the model was shown.
        """
        if len(quote) > MAX_QUOTE_CHARS:
            raise CheckError(f"The quote is longer than {MAX_QUOTE_CHARS:,} characters.")
        quote = unicodedata.normalize("NFC", quote)
        pieces = [piece for piece in _ELLIPSIS.split(quote) if key_of(piece)]
        if not pieces:
            raise CheckError("The quote has no words in it.")
        size = len(self._document.text)
        low, high = (min(max(place, 0), size) for place in within or (0, size))
        search = _Search(self)
        # The dots may be the document's own.
        spans = search.best([quote], (low, high)) if len(pieces) > 1 else None
        spans = spans or search.best(pieces, (low, high))
        if not spans:
            raise CheckError(search.fault or _NOT_FOUND)
        joined = spans[:1]
        for start, end in spans[1:]:
            if self._in_one_sentence(joined[-1][1], start) and start - joined[-1][1] <= REACH:
                start = joined.pop()[0]
            joined.append((start, end))
        return [self.cite(*span) for span in joined]

    def cite(self, start: int, end: int) -> Quote:
        """The whole sentences around a span, after the words that lead in to them if they are in a list.

        "…" marks what is left out: the rest of a sentence that runs on, or the items in between.
        """
        document = self._document
        start, end = _trimmed(document.text, start, end)
        if self._is_furniture(start, end):
            first, last, words = start, end, document.text[start:end]
        else:
            start, end = _trimmed(self._body, start, end)
            first, last, words = self._sentences_around(start, end)
        page, last_page = (
            bisect_right(document.page_starts, place) for place in (first, max(first, last - 1))
        )
        sheet = document.page_names[page - 1] if document.page_names and page else None
        return Quote(
            text=" ".join(words.split()),
            start=first,
            end=last,
            page=page if page and sheet is None else None,
            sheet=sheet,
            clause=None if document.page_names else self._clauses.holding(start, end),
            scanned=any(page <= scanned <= last_page for scanned in document.scanned_pages),
        )

    def _sentences_around(self, start: int, end: int) -> tuple[int, int, str]:
        text, sentences = self._body, self._sentences
        opening = sentences.start_of(start, _FAR)
        closing = sentences.end_of(end, REACH)
        last = max(end, text.rfind(" ", end, end + REACH) if closing is None else closing)
        parts = []
        if opening is not None and start - opening <= REACH + _OPENING:
            parts.append((opening, last))
        else:
            parts.append((text.find(" ", max(0, start - REACH), start) + 1 or start, last))
            if opening is not None:
                parts.insert(0, (opening, max(opening + 1, text.rfind(" ", opening, opening + _OPENING))))
        while opening is not None and len(parts) < 5 and (lead_in := sentences.lead_in(opening)):
            opening, until = lead_in
            if text[until : parts[0][0]].isspace() and until - opening <= REACH:
                until = parts.pop(0)[1]
            elif until - opening > REACH:
                parts.insert(0, (text.find(" ", until - _OPENING, until) + 1 or until - _OPENING, until))
                until = max(opening + 1, text.rfind(" ", opening, opening + _OPENING))
            parts.insert(0, (opening, until))
        words = " … ".join(text[first:until] for first, until in parts)
        first, last = _trimmed(text, *parts[-1])
        return first, last, f"{'… ' if opening is None else ''}{words}{' …' if closing is None else ''}"

    def _in_one_sentence(self, end: int, start: int) -> bool:
        """Whether no sentence starts between the end of one piece and the start of the next."""
        return self._sentences.start_of(start, start - end) is None

    def _is_furniture(self, start: int, end: int) -> bool:
        return start < end and self._body[start:end].isspace()

    @cached_property
    def _furniture(self) -> list[Span]:
        return furniture_of(self._document)

    @cached_property
    def _body(self) -> str:
        return blanked(self._document.text, self._furniture)

    @cached_property
    def _index(self) -> Index:
        return Index(self._document.text, self._furniture)

    @cached_property
    def _sentences(self) -> Sentences:
        return Sentences(self._body, self._document.page_starts)

    @cached_property
    def _clauses(self) -> Clauses:
        return Clauses(self._body)


class _Search:
    """For the pieces of one quote. It remembers the first fault, to report if no place will do."""

    def __init__(self, original: Original) -> None:
        self._original = original
        self._text = original._document.text
        self._tried = 0
        self.fault: str | None = None

    def best(self, pieces: list[str], within: Span) -> list[Span] | None:
        """The first place in the body, or else the first in a table of contents or a running header."""
        second_best = None
        for first in self._places(pieces[0], within):
            if spans := self._followed(first, pieces, within[1]):
                if not (is_contents_entry(self._text, first[1] - 1) or self._original._is_furniture(*first)):
                    return spans
                second_best = second_best or spans
        return second_best

    def _followed(self, first: Span, pieces: list[str], limit: int) -> list[Span] | None:
        spans = [first]
        for previous, piece in pairwise(pieces):
            end = spans[-1][1]
            if not (span := next(self._places(piece, (end, limit)), None)):
                return None
            if self._original._in_one_sentence(end, span[0]):
                if fault := hides_something(self._original._body[end : span[0]]):
                    self.fault = fault
                    return None
            # A piece that comes again nearer to the next was taken from there, and is judged there.
            elif len(spans) == 1 and any(
                islice(self._original._index.places(key_of(previous), (end, span[0])), 1)
            ):
                return None
            spans.append(span)
        return spans

    def _places(self, piece: str, within: Span) -> Iterator[Span]:
        """Those where the document says the same as `piece`."""
        for stretches in self._original._index.places(key_of(piece), within):
            self._tried += 1
            if self._tried > MAX_PLACES:
                self.fault = "The quote is too short to tell where it stands."
                return
            start, end = stretches[0][0], stretches[-1][1]
            around = self._text if self._original._is_furniture(start, end) else self._original._body
            source = " ".join(self._text[first:last] for first, last in stretches)
            before, after = around[max(0, start - _FAR // 6) : start], around[end : end + _FAR // 6]
            if fault := difference(piece, _near(before, -1), source, _near(after, 1)):
                self.fault = self.fault or fault
            else:
                yield start, end


def _near(text: str, side: int) -> str:
    """The words next to a quote, however much blank space a page break puts in between."""
    text = text[::side]
    words = text.lstrip()
    return ((" " if len(words) < len(text) else "") + words[:CONTEXT])[::side]


def _trimmed(text: str, start: int, end: int) -> Span:
    words = text[start:end]
    start += len(words) - len(words.lstrip())
    return start, start + len(words.strip())
