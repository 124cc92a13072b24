"""Choose the facts that bear on a query."""

from collections.abc import Sequence

from uptier.memory.keywords import Scores, bm25, terms_of
from uptier.memory.shelves import Shelf


def rank(
    query: str, shelves: Sequence[tuple[Shelf, Scores]], local_only: bool, min_similarity: float, limit: int
) -> list[str]:
    scored = []
    for shelf, similarities in shelves:
        keywords = bm25(terms_of(query), shelf.postings)
        for entry, near, match in zip(shelf.entries, similarities, keywords, strict=True):
            if (local_only or not entry.local_only) and (match or near >= min_similarity):
                scored.append((near + match / 20, entry.id))
    return [fact_id for _, fact_id in sorted(scored, reverse=True)[:limit]]
