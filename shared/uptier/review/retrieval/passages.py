"""The passages of one document, scored for a question by their words, their heading and their neighbours."""

from typing import NamedTuple

import numpy as np

from uptier.memory.keywords import Scores
from uptier.review.retrieval.index import Index
from uptier.review.retrieval.layout import layout_of
from uptier.review.retrieval.query import Query, query_of
from uptier.review.retrieval.thesaurus import Thesaurus, contract_thesaurus
from uptier_schemas.reviews import Question

_LIKELY_BY_PASSAGES = {50: 0.8, 130: 0.95, 250: 1.05}
"""The evidence that makes a passage likely, by how many the document has: a long one has more near misses.

About a tenth of the absent clauses in development data reach it.
"""
_SPECIFIC_SHARE = 0.75
"""Strong evidence of every specific concept is enough, whatever else the question says."""
_SATURATION = 1.2
_HEADING_SHARE = 0.7
_USUAL_CHARS = 250
_UNSEEN_PASSAGES = 50
"""Rarity is judged as if there were these too, so that it means the same in a document of three lines."""
_NEIGHBOURS = np.array([0.025, 0.05, 0.1, 1, 0.15, 0.05, 0.025])
"""The shares of a passage's score that go to those around it."""
_CLAUSE_SHARE = 0.3
"""Of the best score under a heading, for every passage under it."""
_OPENING_CHARS = 700
_RARITY_POWER = 1.3
_DILUTION_POWER, _COST_POWER = 0.2, 0.1
"""Of a passage's size: a long one has more words by chance, and takes longer to read."""


class Passage(NamedTuple):
    start: int
    end: int
    score: float


class Passages:
    """Build it once for a document. It never changes, so threads can share it."""

    def __init__(self, text: str, thesaurus: Thesaurus | None = None) -> None:
        self._thesaurus = thesaurus or contract_thesaurus()
        spans, headings, under = layout_of(text)
        self._index = Index([*(text[start:end] for start, end in spans), *headings])
        self._starts, self._ends = np.array(spans, np.intp).reshape(-1, 2).T
        self._under, self._headings = np.array(under, np.intp), len(headings)
        self._sizes = (self._ends - self._starts + 100) / (_USUAL_CHARS + 100)

    def ranked(self, question: Question, most: int | None = None) -> list[Passage]:
        """Best first. They do not overlap, and all together leave out only white space."""
        if not len(self._starts):
            return []
        scores = self._scores(query_of(question, self._thesaurus))
        order = (-scores).argsort(kind="stable")[:most]
        columns = (column[order].tolist() for column in (self._starts, self._ends, scores))
        return list(map(Passage._make, zip(*columns, strict=True)))

    def likely(self, question: Question) -> Passage | None:
        """A sentence or a few that probably answer the question.

        Its score means the same for any question and document, and is at least 1.
        """
        query = query_of(question, self._thesaurus)
        if not (len(self._starts) and len(query.weights)):
            return None
        scores = self._confidence(query)
        best = scores.argmax()
        if scores[best] < 1:
            return None
        return Passage(int(self._starts[best]), int(self._ends[best]), float(scores[best]))

    def _scores(self, query: Query) -> Scores:
        own = query.weights @ _saturated(*self._evidence(query))
        own += query.opening / (1 + self._starts / _OPENING_CHARS)
        best = np.zeros(self._headings)
        np.maximum.at(best, self._under, own)
        clause = np.where(self._under, best[self._under], own)
        reach = len(_NEIGHBOURS) // 2
        scores: Scores = np.convolve(own, _NEIGHBOURS)[reach:-reach] + _CLAUSE_SHARE * clause
        return scores / self._sizes**_COST_POWER

    def _confidence(self, query: Query) -> Scores:
        in_text, in_heading = self._evidence(query)
        evidence = _saturated(in_text, in_heading)
        # Squared, so that many incidental words cannot make up for the one that matters.
        shares = query.weights**2
        scores: Scores = shares @ evidence / shares.sum()
        if query.specific.any():
            scores = np.maximum(scores, _SPECIFIC_SHARE * evidence[query.specific].min(axis=0))
        scores /= np.interp(len(scores), [*_LIKELY_BY_PASSAGES], [*_LIKELY_BY_PASSAGES.values()])
        if len(query.subject):
            # A passage that has the question's very name, or stands under a heading that means it.
            stated = (in_heading > 0) | (in_text > 0) & query.literal[:, None]
            obvious = (query.subject @ stated).all(axis=0)
            scores[obvious] = np.maximum(scores[obvious], 1 + scores[obvious] / 10)
        return scores

    def _evidence(self, query: Query) -> tuple[Scores, Scores]:
        """For each aspect and each passage: in its text, and in its heading."""
        passages, aspects = len(self._starts), len(query.weights)
        texts = passages + self._headings
        hits = self._index.find(query.keys)
        among = passages + _UNSEEN_PASSAGES
        rarity = (np.log1p(among / (hits.holders + 0.5)) / np.log1p(among / 1.5)) ** _RARITY_POWER
        each = np.where(hits.texts < passages, query.in_text[hits.keys], query.in_heading[hits.keys])
        cells = query.aspects[hits.keys] * texts + hits.texts
        sums = np.bincount(cells, each * rarity[hits.keys], aspects * texts)
        table = sums.astype(np.float64, copy=False).reshape(aspects, texts)
        in_text, in_headings = table[:, :passages], table[:, passages:]
        return in_text / self._sizes**_DILUTION_POWER, in_headings.take(self._under, axis=1)


def _saturated(in_text: Scores, in_heading: Scores) -> Scores:
    evidence = in_text + _HEADING_SHARE * in_heading
    return evidence * (1 + _SATURATION) / (evidence + _SATURATION)
