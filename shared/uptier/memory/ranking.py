"""Choose the facts that bear on a query. docs/benchmarks.md says how the weights were chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uptier.memory.keywords import Scores, match, terms_of
from uptier.memory.shelves import Shelf
from uptier.memory.versions import Subjects
from uptier.store.facts import Entry

# Weights, in standard deviations of the keyword score among the asker's facts.
_MEANING = 1.5
_SUBJECT = 3.0  # the query names what the fact begins with
_DETAIL = 0.5
_FRESHNESS = 0.5
_HALF_LIFE_SECONDS = 90 * 86_400
_FOCUSED_TERMS = 40  # a longer text is about several things, so its vector and its first word say less

# A fact is often understood only with those stated around it, so it takes these shares of their scores.
_NEIGHBOURS = {-2: 0.25, -1: 0.35, 1: 0.2, 2: 0.15}
_BEST_OF_RUN = 0.4

_WORD_IS_WORTH = 0.1  # of cosine, in deciding whether a fact is relevant at all
_SHARED_WORDS = 0.25
_AS_NEAR = 0.05
_CANDIDATES = 30  # beyond the limit, in which to look for newer versions


class _Hit(NamedTuple):
    entry: Entry
    subjects: Subjects
    similarity: float

    def outdates(self, other: "_Hit", asked: Subjects) -> bool:
        """It is newer, says much the same, and fits the query as well."""
        return (
            self.entry.refreshed_at > other.entry.refreshed_at
            and other.subjects.words & asked.words <= self.subjects.words
            and (self.similarity > other.similarity - _AS_NEAR or self.subjects.answers(asked))
            and self.subjects.resembles(other.subjects)
        )


@dataclass(frozen=True)
class Ranking:
    min_similarity: float
    local_only: bool
    now: float

    def best(self, query: str, compared: Mapping[Shelf, Scores], limit: int) -> list[str]:
        """The ids of relevant facts only, given each one's similarity to the query."""
        asked, shelves = set(terms_of(query)), list(compared)
        near = np.concatenate(list(compared.values()))
        lengths = np.concatenate([each.postings.lengths for each in shelves])
        keywords, shared = match(query, [each.postings for each in shelves])
        is_visible = np.concatenate([self._visible(each) for each in shelves])

        focus = _FOCUSED_TERMS / np.maximum(lengths, _FOCUSED_TERMS)
        own = _MEANING * np.sqrt(focus) * _standard(near, 0.04) + _standard(keywords, 0.2)
        is_named = [bool(each) and each <= asked for shelf in shelves for each in shelf.postings.subjects]
        ages = self.now - np.concatenate([each.refreshes for each in shelves])
        scores = (
            _in_context(own * is_visible, np.concatenate([each.sources for each in shelves]))
            + _SUBJECT * focus * is_named
            + _DETAIL * _standard(np.log1p(lengths * focus), 0.5)
            + _FRESHNESS * 0.5 ** (ages / _HALF_LIFE_SECONDS)
        )

        is_near = near + _WORD_IS_WORTH * (shared > 0) >= self.min_similarity
        shares_enough = shared >= np.maximum(_SHARED_WORDS * np.minimum(lengths, len(asked)), 1)
        relevant = np.flatnonzero(is_visible & (is_near | shares_enough))
        places = relevant[np.argsort(-scores[relevant], kind="stable")][: limit + _CANDIDATES]
        entries = [entry for shelf in shelves for entry in shelf.entries]
        hits = [_Hit(entries[place], Subjects.of(entries[place].text), near[place]) for place in places]
        return [hit.entry.id for hit in _newer_first(hits, Subjects.of(query))[:limit]]

    def _visible(self, shelf: Shelf) -> NDArray[np.bool_]:
        return np.asarray((shelf.expiries > self.now) & (self.local_only | ~shelf.is_local))


def _standard(scores: Scores, least_deviation: float) -> Scores:
    """The floor keeps a slight difference among a few facts from counting as a great one."""
    return (scores - float(scores.mean())) / max(float(scores.std()), least_deviation)


def _in_context(scores: Scores, sources: NDArray[np.int64]) -> Scores:
    sources = np.unique(sources, return_inverse=True)[1]
    best = np.full(len(scores), -np.inf)
    np.maximum.at(best, sources, scores)
    total: Scores = scores + _BEST_OF_RUN * best[sources]
    places = np.arange(len(scores))
    for offset, share in _NEIGHBOURS.items():
        others = np.clip(places + offset, 0, len(scores) - 1)
        total += share * scores[others] * ((others == places + offset) & (sources[others] == sources))
    return total


def _newer_first(hits: list[_Hit], asked: Subjects) -> list[_Hit]:
    """A changed fact that nobody has marked as superseded comes after its newer version."""
    ordered: list[_Hit] = []
    for hit in hits:
        outdated = (place for place, other in enumerate(ordered) if hit.outdates(other, asked))
        ordered.insert(next(outdated, len(ordered)), hit)
    return ordered
