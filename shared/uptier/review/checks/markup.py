"""Comments and struck-out words: they are on the page, but are no part of what the document says."""

import re
from bisect import bisect_right

from uptier.documents.layout import COMMENT, STRUCK, STRUCK_LABEL
from uptier.review.checks.furniture import Span, blanked
from uptier.review.checks.spelling import key_of

_LABELLED = re.compile(f"{COMMENT}|{STRUCK}")


class Markup:
    def __init__(self, text: str) -> None:
        self._text = text
        self.spans = [match.span() for match in _LABELLED.finditer(text)]
        self.operative = blanked(text, self.spans)
        """The text, with spaces in their place."""

    def fault(self, stretches: list[Span]) -> str | None:
        """What is wrong with a quote that is taken mostly from them."""
        if not any(self.touches(*each) for each in stretches):
            return None
        quoted, operative = (
            sum(len(key_of(text[start:end].replace(STRUCK_LABEL, ""))) for start, end in stretches)
            for text in (self._text, self.operative)
        )
        return "The quoted words are struck out, or are only a comment." if 2 * operative < quoted else None

    def touches(self, start: int, end: int) -> bool:
        following = bisect_right(self.spans, start, key=lambda span: span[1])
        return following < len(self.spans) and self.spans[following][0] < end

    def beside(self, furniture: list[Span]) -> list[Span]:
        """Its spans among these, in order, with any that overlap made one."""
        merged = list[Span]()
        for start, end in sorted([*self.spans, *furniture]):
            if merged and start < merged[-1][1]:
                start, end = merged[-1][0], max(end, merged.pop()[1])
            merged.append((start, end))
        return merged
