"""The passages of one document, ranked for a question."""

import re
from typing import NamedTuple

from uptier.memory.keywords import Postings, match, terms_of
from uptier_schemas.reviews import Question

_PASSAGE = re.compile(r"\S.{0,600}?(?:[.?!](?=\s)|\n|\Z)|\S.{0,600}", re.DOTALL)


class Passage(NamedTuple):
    start: int
    end: int
    score: float


class Passages:
    def __init__(self, text: str) -> None:
        self._spans = [found.span() for found in _PASSAGE.finditer(text)]
        self._postings = Postings([text[start:end] for start, end in self._spans])

    def ranked(self, question: Question) -> list[Passage]:
        """Best first. They do not overlap."""
        if not self._spans:
            return []
        scores, _ = match(question.wording, [self._postings])
        return [Passage(*self._spans[at], float(scores[at])) for at in (-scores).argsort(kind="stable")]

    def likely(self, question: Question) -> Passage | None:
        """A short passage that probably answers the question."""
        if not self._spans:
            return None
        scores, shared = match(question.wording, [self._postings])
        best = int(scores.argmax())
        if shared[best] < max(1, len(set(terms_of(question.wording))) / 3):
            return None
        return Passage(*self._spans[best], float(scores[best]))
