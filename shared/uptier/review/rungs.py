"""How much of a document, and how many questions, one tier takes in a call."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple, TypeVar

from uptier.review import prompts
from uptier.review.parts import Span, parts_of, tokens_of
from uptier.routing.pricing import FIVE_MINUTES, ONE_HOUR
from uptier_schemas.reviews import Question
from uptier_schemas.snapshot import Tier

T = TypeVar("T")

_FULL = 0.75  # of a window, which leaves room for the overlap and for a poor estimate
_REPLY_TOKENS_PER_QUESTION = 200
_SMALLEST_ROOM_TOKENS = 200


class Layout:
    """A tier's share of each call."""

    def __init__(self, tier: Tier, questions: Sequence[Question], questions_per_call: int) -> None:
        self._tier = tier
        self.is_small = tier.constrained
        most = min(questions_per_call, tier.max_output_tokens // _REPLY_TOKENS_PER_QUESTION)
        self.group_size = 1 if tier.constrained else max(most, 1)
        longest = sorted(questions, key=lambda each: -len(each.wording))[: self.group_size]
        self._beside_tokens = tokens_of(prompts.INSTRUCTIONS + prompts.brief(longest))

    def parts(self, text: str) -> list[Span]:
        if not (window := self._tier.context_tokens):
            return parts_of(text, None)
        room = window - self._tier.max_output_tokens - self._beside_tokens
        fits = tokens_of(text) <= room
        return parts_of(text, None if fits else max(int(_FULL * room), _SMALLEST_ROOM_TOKENS))

    def cache_seconds(self, calls: int) -> int:
        """How long to cache a part that this many calls will read. 0 where that would cost more."""
        rates, is_slow = self._tier.rates[0], self._tier.batched or self._tier.cache_ttl == "1h"
        write = rates.cache_write_1h if is_slow else rates.cache_write_5m
        pays = calls > 1 and write + (calls - 1) * rates.cache_read <= calls * rates.input
        if self.is_small:  # its server takes calls in turn, and keeps the last prompt by itself
            return 0
        return (ONE_HOUR if is_slow else FIVE_MINUTES) if pays else 0


class Rung(NamedTuple):
    rank: int
    tier: Tier
    layout: Layout


def in_groups(items: Sequence[T], size: int) -> list[tuple[T, ...]]:
    """Of about equal size."""
    count = ceil(len(items) / size)
    return [tuple(items[n * len(items) // count : (n + 1) * len(items) // count]) for n in range(count)]
