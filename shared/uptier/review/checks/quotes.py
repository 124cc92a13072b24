"""A model's quote, checked against the document and turned into a citation of the document's own words."""

import re
import unicodedata
from bisect import bisect_right
from functools import cached_property

from uptier.errors import CheckError
from uptier.review.checks.clauses import Clauses
from uptier.review.checks.furniture import Span, blanked, furniture_of
from uptier.review.checks.locating import Index
from uptier.review.checks.markup import Markup
from uptier.review.checks.search import Search
from uptier.review.checks.sentences import Sentences
from uptier.review.checks.spelling import key_of
from uptier_schemas.documents import Document
from uptier_schemas.reviews import Quote

MAX_QUOTE_CHARS = 50_000
REACH = 1200
"""How much of a sentence is shown on either side of the quoted words."""

_FAR = 6000
_OPENING = 300
_ELLIPSIS = re.compile(r"[\[(]?(?:\.(?: ?\.){2,}|[…⋯]+)[\])]?|[\[(<](?:중략|생략|omitted)[\])>]")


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
        search = Search(self._index, self._sentences, self.markup, self._document.text, self._body)
        # The dots may be the document's own.
        spans = search.best([quote], (low, high)) if len(pieces) > 1 else None
        spans = spans or search.best(pieces, (low, high))
        if not spans:
            raise CheckError(search.fault or "The quoted words are not in the document.")
        joined = spans[:1]
        for start, end in spans[1:]:
            if self._sentences.run_on(joined[-1][1], start) and start - joined[-1][1] <= REACH:
                start = joined.pop()[0]
            joined.append((start, end))
        return [self.cite(*span) for span in joined]

    def cite(self, start: int, end: int) -> Quote:
        """The whole sentences around a span, after the words that lead in to them if they are in a list.

        "…" marks what is left out: the rest of a sentence that runs on, or the items in between.
        """
        document = self._document
        start, end = _trimmed(document.text, start, end)
        if self._body[start:end].isspace():
            first, last, words = start, end, document.text[start:end]
        else:
            first, last, words = self._sentences_around(*_trimmed(self._body, start, end))
            # What was quoted is shown, even if it was taken for a running header or footer.
            operative = self.markup.operative
            words = f"{operative[start:first]} {words} {operative[last:end]}"
            first, last = min(first, start), max(last, end)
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

    @cached_property
    def markup(self) -> Markup:
        return Markup(self._document.text)

    @cached_property
    def _furniture(self) -> list[Span]:
        """Markup too is something that a quote may pass over, and that is no part of a sentence."""
        return self.markup.beside(furniture_of(self._document))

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


def _trimmed(text: str, start: int, end: int) -> Span:
    words = text[start:end]
    start += len(words) - len(words.lstrip())
    return start, start + len(words.strip())
