"""Keyword search: BM25 over English stems, and over pairs of characters where words take particles."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from Stemmer import Stemmer

Scores = NDArray[np.float64]

_SATURATION, _LENGTH_SHARE = 1.2, 0.75
_UNSPACED = "가-힣\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after all also am an and any are as at be been before being both but by can could d did do
        does doing for from had has have having he her hers him his how i if in into is it its just ll m me
        might my of on or our re s she should so some t than that the their them then there these they this
        those to too us ve very was we were what when where which while who whom whose why will with would
        you your""",
    )
)


def terms_of(text: str) -> list[str]:
    words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return [term for word in words for term in _terms_of_word(word)]


@lru_cache(maxsize=65_536)
def _terms_of_word(word: str) -> tuple[str, ...]:
    if _IS_UNSPACED.match(word):
        return tuple(word[start : start + 2] for start in range(max(len(word) - 1, 1)))
    return () if word in _STOP_WORDS else (Stemmer("english", 0).stemWord(word),)  # not thread-safe


class Postings:
    """Which of some texts hold each term, and how often."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.holders: dict[str, dict[int, int]] = defaultdict(dict)
        self.lengths = np.zeros(len(texts))
        for place, text in enumerate(texts):
            terms = terms_of(text)
            self.lengths[place] = len(terms)
            for term, times in Counter(terms).items():
                self.holders[term][place] = times


def bm25(terms: Sequence[str], postings: Postings) -> Scores:
    scores = np.zeros(len(postings.lengths))
    damping = _SATURATION * (
        1 - _LENGTH_SHARE + _LENGTH_SHARE * postings.lengths / (postings.lengths.mean() or 1)
    )
    for term in set(terms):
        if holders := postings.holders.get(term):
            places, times = np.array(list(holders)), np.array(list(holders.values()))
            rarity = np.log(1 + (len(scores) - len(holders) + 0.5) / (len(holders) + 0.5))
            scores[places] += rarity * times / (times + damping[places])
    return scores
