"""Text as numbers: a token for each English stem and each Korean syllable, and a key for each run of tokens.

A Korean term is a run of syllables, so it is found whatever particle follows and however it is spaced.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from uptier.memory.keywords import terms_of

Keys = NDArray[np.uint64]

LONGEST_PHRASE = 6
"""In tokens."""
SPARE_BITS = 22
"""The lowest bits of a key are zero, for an index to use."""

_UNSPACED = "가-힣\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]+|\d+(?:[.,]\d+)*(?:(?:st|nd|rd|th)\b)?|[^\W\d_{_UNSPACED}]+|[$€£₩%/]")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_NON = re.compile(r"\bnon[-\u2010-\u2013]")
_SKIPPED = frozenset({"a", "an", "the", "this", "its", "such", "s"})
_UNSTEMMED = frozenset(
    re.findall(
        r"\w+",
        """assigns competence competent dated effect exclusion executive government liquidation owned owns
        publicity securities terms""",
    )
)
"""Each would share its stem with a word that means something else: competent and compete, dated and date."""
_SYLLABLE, _OPENS_WORD, _NUMBER = 1, 2, 4
_MIX = np.uint64(0x9E3779B97F4A7C15)
_CACHED_WORDS, _CACHED_CHARS = 100_000, 30


def words_of(text: str) -> list[str]:
    """Without articles. "Non-exclusive" is one word, since it does not mean "exclusive"."""
    words = _WORD.findall(_NON.sub("non", unicodedata.normalize("NFKC", text).casefold()))
    return [word for word in words if word not in _SKIPPED]


def is_unspaced(word: str) -> bool:
    return bool(_IS_UNSPACED.match(word))


def _token(name: str, flags: int = 0) -> bytes:
    return bytes([flags]) + blake2b(name.encode(), digest_size=7).digest()


def _tokens_of_word(word: str) -> bytes:
    if is_unspaced(word):
        return _token(word[0], _SYLLABLE | _OPENS_WORD) + b"".join(
            _token(each, _SYLLABLE) for each in word[1:]
        )
    if word[0].isdigit():
        return _token(word.replace(",", ""), _NUMBER)
    return _token(word if word in _UNSTEMMED else "".join(terms_of(word)) or word)


class _Packed(dict[str, bytes]):
    """The tokens of whatever stands between two spaces. Documents share most of it."""

    def __missing__(self, chunk: str) -> bytes:
        packed = b"".join(map(_tokens_of_word, words_of(chunk)))
        if len(self) >= _CACHED_WORDS:
            self.clear()
        if len(chunk) <= _CACHED_CHARS:
            self[chunk] = packed
        return packed


_packed = _Packed()


class Tokens:
    """Those of several texts, end to end."""

    def __init__(self, texts: Iterable[str]) -> None:
        packed = [b"".join(map(_packed.__getitem__, text.split())) for text in texts]
        self.lengths = np.array([len(each) // 8 for each in packed], np.intp)
        self.owners = np.repeat(np.arange(len(packed), dtype=np.int32), self.lengths)
        """The text that each token is in."""
        self._tokens: Keys = np.frombuffer(b"".join(packed), "<u8")

    def runs(self) -> Iterator[tuple[Keys, NDArray[np.bool_]]]:
        """For each length from one up: the key of the run that starts at each token, and whether it counts.

        Among other tokens one number is like any other, so that "0 days" finds "30 days".
        """
        flags = self._tokens.astype(np.uint8)
        syllables, opens = flags & _SYLLABLE > 0, flags & _OPENS_WORD > 0
        exact = self._tokens >> np.uint64(8)
        yield _keys(exact * _MIX), opens | ~syllables
        shapes = np.where(flags & _NUMBER, np.uint64(1), exact)
        mixed = shapes * _MIX
        for more in range(1, LONGEST_PHRASE):
            mixed = ((mixed ^ mixed >> np.uint64(32))[:-1] + shapes[more:]) * _MIX
            counts = self.owners[:-more] == self.owners[more:]
            if more == 1:  # two syllables meet by chance across a space: 해지 is not in "위해 지급"
                counts &= ~(syllables[:-1] & opens[1:])
            yield _keys(mixed), counts


def _keys(mixed: Keys) -> Keys:
    return mixed >> np.uint64(SPARE_BITS) << np.uint64(SPARE_BITS)


def keys_of(phrases: Iterable[str]) -> list[int]:
    """Of each whole phrase. One that is empty or too long has the key 0, which nothing matches."""
    tokens = Tokens(phrases)
    starts = tokens.lengths.cumsum() - tokens.lengths
    keys = np.zeros(len(starts), np.uint64)
    for length, (runs, _) in enumerate(tokens.runs(), 1):
        whole = tokens.lengths == length
        keys[whole] = runs[starts[whole]]
    return [int(key) for key in keys]
