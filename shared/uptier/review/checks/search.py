"""The best place where a document says what a quote says."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from uptier.review.checks.furniture import Span
from uptier.review.checks.headings import is_contents_entry
from uptier.review.checks.locating import Index
from uptier.review.checks.markup import Markup
from uptier.review.checks.sentences import Sentences
from uptier.review.checks.spelling import key_of
from uptier.review.checks.tokens import CONTEXT, difference, hides_something

MAX_PLACES = 20_000
"""How many are tried for one quote."""

_PAGE_BREAK = 1000


@dataclass
class Search:
    """For one quote."""

    index: Index
    sentences: Sentences
    markup: Markup
    text: str
    body: str
    """The text with its furniture and markup blanked."""
    fault: str | None = None
    """What to report if no place will do."""
    tried: int = 0

    def best(self, pieces: list[str], within: Span) -> list[Span] | None:
        """The first place in the body, or else the first in a table of contents or a running header."""
        second_best = None
        for start, end in self._places(pieces[0], within):
            aside = is_contents_entry(self.text, end - 1) or self.body[start:end].isspace()
            if not (aside and second_best) and (spans := self._followed((start, end), pieces, within[1])):
                if not aside:
                    return spans
                second_best = spans
        return second_best

    def _followed(self, first: Span, pieces: list[str], limit: int) -> list[Span] | None:
        """The places of all the pieces, each the nearest after the last."""
        spans = [first]
        for piece in pieces[1:]:
            end = spans[-1][1]
            if not (span := next(self._places(piece, (end, limit)), None)):
                return None
            if self.sentences.run_on(end, span[0]):
                if fault := hides_something(self.body[end : span[0]]):
                    self.fault = fault
                    return None
            elif len(spans) == 1 and any(self.index.places(key_of(pieces[0]), (end, span[0]))):
                return None  # The first piece comes again nearer to the second, and is judged there.
            spans.append(span)
        return spans

    def _places(self, piece: str, within: Span) -> Iterator[Span]:
        """Those where the document says the same as `piece`."""
        for stretches in self.index.places(key_of(piece), within):
            self.tried += 1
            if self.tried > MAX_PLACES:
                self.fault = "The quote is too short to tell where it stands."
                return
            start, end = stretches[0][0], stretches[-1][1]
            before, source, after = self._beside(start, -1), self._joined(stretches), self._beside(end, 1)
            if fault := self.markup.fault(stretches) or difference(piece, before, source, after):
                self.fault = self.fault or fault
            else:
                yield start, end

    def _joined(self, stretches: list[Span]) -> str:
        """With the signs between them, such as the $ that opens a page."""
        source = self.text[slice(*stretches[0])]
        for (_, last), (first, end) in pairwise(stretches):
            source += self.body[last:first] + self.text[first:end]
        return source

    def _beside(self, edge: int, side: int) -> str:
        """The words before (-1) or after (1) a quote, even if a page ends in between."""
        low, high = sorted((edge, max(0, edge + side * _PAGE_BREAK)))
        text = self.markup.operative
        in_furniture = text[edge - 1 : edge + 1] != self.body[edge - 1 : edge + 1]
        outward = (text if in_furniture else self.body)[low:high][::side]
        words = outward.lstrip()
        return ((" " if words != outward else "") + words[:CONTEXT])[::side]
