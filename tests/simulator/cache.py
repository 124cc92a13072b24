"""The two kinds of prompt cache: Claude's breakpoints, and the automatic one of OpenAI-compatible servers."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from .encoding import BYTES_PER_TOKEN, count_tokens
from .script import Usage

FIVE_MINUTES = 300
ONE_HOUR = 3600
LOOKBACK_BLOCKS = 20
PAGE_TOKENS = 64

_SWEEP_ABOVE_ENTRIES = 100_000


class Entry(NamedTuple):
    expires_at: float
    ttl_seconds: int


Entries = dict[Hashable, Entry]


class Lookup(NamedTuple):
    """What a request would do to the cache. Nothing changes until the entries are stored."""

    usage: Usage
    renewals: Entries
    writes: Entries


class Cache:
    """The prefixes that one account has cached on one model."""

    def __init__(self) -> None:
        self._entries: Entries = {}
        self._sweep_above = _SWEEP_ABOVE_ENTRIES

    def get(self, key: Hashable, now: float) -> Entry | None:
        entry = self._entries.get(key)
        return entry if entry and entry.expires_at > now else None

    def store(self, entries: Entries, now: float) -> None:
        for key, entry in entries.items():
            # A slow response must not shorten a life that a later request has extended.
            if self._entries.setdefault(key, entry) < entry:
                self._entries[key] = entry
        if len(self._entries) > self._sweep_above:
            self._entries = {key: entry for key, entry in self._entries.items() if entry.expires_at > now}
            self._sweep_above = max(_SWEEP_ABOVE_ENTRIES, 2 * len(self._entries))


@dataclass(slots=True)
class BlockPrompt:
    """A Claude prompt as the cache sees it: the digest and size of the prefix that ends at each block."""

    minimum_tokens: int
    merges_tool_runs: bool
    digest: int = 0
    tokens: int = 0
    breakpoints: dict[int, int] = field(default_factory=dict)  # block index -> TTL in seconds
    settings: Hashable = None  # request options on which the cached messages depend
    first_message: int = 0
    prefixes: list[tuple[int, int, int]] = field(default_factory=list)  # digest, tokens, lookback position
    _position: int = 0
    _last_kind: str = ""

    def add(self, kind: str, tokens: int, *identity: Hashable) -> None:
        if not (self.merges_tool_runs and kind == self._last_kind and kind in ("tool_use", "tool_result")):
            self._position += 1
        self._last_kind = kind
        self.digest = hash((self.digest, kind, identity))
        self.tokens += tokens
        self.prefixes.append((self.digest, self.tokens, self._position))

    def look_up(self, cache: Cache, now: float) -> Lookup:
        marks = {i: ttl for i, ttl in self.breakpoints.items() if self.prefixes[i][1] >= self.minimum_tokens}
        hits = dict(hit for index in marks if (hit := self._look_back(index, cache, now)))
        renewals = {self._key(index): Entry(now + ttl, ttl) for index, ttl in hits.items()}
        longest_hit = max(hits, default=-1)
        covered = self.prefixes[longest_hit][1] if hits else 0
        usage, writes = Usage(cache_read=covered), {}
        for index, ttl in marks.items():
            if index > longest_hit:
                written = self.prefixes[index][1] - covered
                covered += written
                if ttl == ONE_HOUR:
                    usage.cache_write_1h += written
                else:
                    usage.cache_write_5m += written
            elif index in hits:
                continue
            else:  # inside the prefix that was read: free, so it cannot outlive that prefix
                ttl = min(ttl, hits[longest_hit])
            writes[self._key(index)] = Entry(now + ttl, ttl)
        usage.input = self.tokens - covered
        return Lookup(usage, renewals, writes)

    def _look_back(self, breakpoint: int, cache: Cache, now: float) -> tuple[int, int] | None:
        """The index and TTL of the nearest cached prefix within reach of a breakpoint."""
        out_of_reach = self.prefixes[breakpoint][2] - LOOKBACK_BLOCKS
        for index in range(breakpoint, -1, -1):
            if self.prefixes[index][2] <= out_of_reach:
                break
            if entry := cache.get(self._key(index), now):
                return index, entry.ttl_seconds
        return None

    def _key(self, index: int) -> Hashable:
        digest = self.prefixes[index][0]
        return digest if index < self.first_message else (digest, self.settings)


@dataclass(slots=True)
class PagedPrompt:
    """A prompt that is cached without being asked, in whole pages, for five minutes and at no charge."""

    content: bytes

    def look_up(self, cache: Cache, now: float) -> Lookup:
        page_bytes = PAGE_TOKENS * BYTES_PER_TOKEN
        digest, digests = 0, []
        for end in range(page_bytes, len(self.content), page_bytes):  # the last token is always computed
            digests.append(digest := hash((digest, self.content[end - page_bytes : end])))
        pages = len(digests)
        while pages and not cache.get(digests[pages - 1], now):
            pages -= 1
        cached = pages * PAGE_TOKENS
        entry = Entry(now + FIVE_MINUTES, FIVE_MINUTES)
        return Lookup(
            Usage(input=count_tokens(self.content) - cached, cache_read=cached),
            renewals=dict.fromkeys(digests[:pages], entry),
            writes=dict.fromkeys(digests[pages:], entry),
        )
