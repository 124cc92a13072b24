"""Keyword search: BM25 over English stems, and over pairs of characters in Korean, Chinese and Japanese.

Its statistics come from the asker's own facts, so nobody else's can sway a ranking, or be guessed from one.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from Stemmer import Stemmer

from uptier.memory import korean

Scores = NDArray[np.float64]

_SATURATION, _LENGTH_SHARE = 0.9, 0.75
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
        you your
        은 는 이 가 을 를 에 의 와 과 도 로 으로 에서 나 난 내 저 제 우리
        그 그것 이것 것 수 등 및 좀 때 하 해 한 했 되 된 있 있었
        뭐 뭐야 무엇 무슨 어떤 어느 어디 언제 누구 왜 어떻게 몇 줘 해줘 주세요 알려줘 사용자 user""",
    )
)


class _Word(NamedTuple):
    terms: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    """They add to a score, but sharing one does not make a text relevant."""


def terms_of(text: str) -> list[str]:
    return [term for word in _words_of(text) for term in word.terms]


def _words_of(text: str) -> list[_Word]:
    words = map(_analysed, _WORD.findall(unicodedata.normalize("NFKC", text).casefold()))
    return [word for word in words if word.terms]


def _hints_of(words: list[_Word]) -> list[str]:
    """Two characters say little, so two such words in a row count for more than the same two apart."""
    phrases = (f"{one.terms[-1]} {two.terms[0]}" for one, two in pairwise(words) if one.hints or two.hints)
    return [*(hint for word in words for hint in word.hints), *phrases]


@lru_cache(maxsize=65_536)
def _analysed(word: str) -> _Word:
    if word in _STOP_WORDS:
        return _Word()
    if not _IS_UNSPACED.match(word):
        return _Word((Stemmer("english", 0).stemWord(word),))  # one each time: threads cannot share a stemmer
    stem = korean.stem_of(word)
    if stem in _STOP_WORDS:
        return _Word()
    # What looks like the particle of one syllable may be the word's second.
    terms = _pairs(stem) or tuple(dict.fromkeys([stem, word[:2]]))
    # The forms of a verb may share only their first syllable, and the very same form is a better match.
    return _Word(terms, tuple(f"~{each}" for each in (word[0], *_pairs(word))))


def _pairs(word: str) -> tuple[str, ...]:
    return tuple(map("".join, pairwise(word)))


class Postings:
    """Which of some texts hold each term, and how often."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.holders: dict[str, dict[int, int]] = defaultdict(dict)
        self.lengths = np.zeros(len(texts))
        self.subjects: list[frozenset[str]] = []
        """The terms of each text's first word that has any."""
        for place, text in enumerate(texts):
            words = _words_of(text)
            counts = Counter(term for word in words for term in word.terms)
            self.lengths[place] = counts.total()
            self.subjects.append(frozenset(words[0].terms if words else ()))
            counts.update(_hints_of(words))
            for term, times in counts.items():
                self.holders[term][place] = times


def match(query: str, parts: Sequence[Postings]) -> tuple[Scores, Scores]:
    """Each text's BM25 score among all of these, and how many of the query's terms it holds."""
    terms = set(terms_of(query))
    lengths = np.concatenate([part.lengths for part in parts])
    starts = list(accumulate((len(part.lengths) for part in parts[:-1]), initial=0))
    damping = _SATURATION * (1 - _LENGTH_SHARE + _LENGTH_SHARE * lengths / (lengths.mean() or 1))
    scores, shared = np.zeros((2, len(lengths)))
    for term in sorted(terms.union(_hints_of(_words_of(query)))):
        holders = [
            (start + place, times)
            for start, part in zip(starts, parts, strict=True)
            for place, times in part.holders.get(term, {}).items()
        ]
        if holders:
            places, times = np.array(holders).T
            rarity = np.log(1 + (len(lengths) - len(holders) + 0.5) / (len(holders) + 0.5))
            scores[places] += rarity * times / (times + damping[places])
            shared[places] += term in terms
    return scores, shared
