"""Which of some texts hold each word and phrase."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uptier.review.retrieval.tokens import SPARE_BITS, Keys, Tokens

_OWNER = np.uint64((1 << SPARE_BITS) - 1)
_BLOCK_TEXTS = 500
"""Indexed at a time, to bound the memory that it takes."""


class Hits(NamedTuple):
    """One for each key and each text that holds it."""

    keys: NDArray[np.intp]
    """Places among the keys that were looked for."""
    texts: NDArray[np.intp]
    holders: NDArray[np.intp]
    """For each key that was looked for, how many texts hold it."""


class Index:
    """One sorted array: a run's key in the high bits of each entry, and its text's number in the low ones."""

    def __init__(self, texts: Sequence[str]) -> None:
        firsts = range(0, len(texts), _BLOCK_TEXTS)
        self._entries = np.concatenate([_entries(texts, first) for first in firsts])
        if len(firsts) > 1:
            self._entries.sort()

    def find(self, keys: Keys) -> Hits:
        firsts = self._entries.searchsorted(keys)
        holders = self._entries.searchsorted(keys | _OWNER) - firsts
        which = np.arange(len(keys)).repeat(holders)
        places = np.arange(len(which)) + (firsts - holders.cumsum() + holders)[which]
        return Hits(which, (self._entries[places] & _OWNER).astype(np.intp), holders)


def _entries(texts: Sequence[str], first: int) -> Keys:
    tokens = Tokens(texts[first : first + _BLOCK_TEXTS])
    owners = (tokens.owners + first).astype(np.uint64)
    entries: Keys = np.concatenate([(keys | owners[: len(keys)])[counts] for keys, counts in tokens.runs()])
    entries.sort()
    new = np.ones(len(entries), np.bool_)
    new[1:] = entries[1:] != entries[:-1]
    return entries[new]
