"""What lawyers ask about, and the words that documents use for it, in English and Korean.

Each table in `concepts/` is a concept. Its phrases are separated by commas, match in any inflection, and have
no articles; 0 stands for any number.
"""

import tomllib
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from uptier.review.retrieval.tokens import keys_of


class Concept(NamedTuple):
    names: tuple[int, ...]
    """A question with one of these asks about it, and a passage with one speaks of it."""
    headings: tuple[int, ...]
    """Too common to be names, except as a whole heading of a column, or in the heading of a clause."""
    cues: tuple[int, ...]
    """A passage with several of these probably speaks of it."""
    related: str | None
    """A concept that an answer has too."""
    weight: float
    """Below 1 for what turns up in clauses of every kind."""
    opening: bool
    """Its `place` is "opening": the first lines of a document."""


class Thesaurus:
    def __init__(self, tables: Mapping[str, Mapping[str, Any]]) -> None:
        self.concepts = {label: _concept(table) for label, table in tables.items()}
        self.named: dict[int, list[str]] = defaultdict(list)
        self.headed: dict[int, list[str]] = defaultdict(list)
        for label, concept in self.concepts.items():
            for key in concept.names:
                self.named[key].append(label)
            for key in concept.headings:
                self.headed[key].append(label)


def _concept(table: Mapping[str, Any]) -> Concept:
    names, headings, cues = (
        tuple(dict.fromkeys(keys_of(table[field].split(",")))) if field in table else ()
        for field in ("names", "headings", "cues")
    )
    opening = table.get("place") == "opening"
    return Concept(names, headings, cues, table.get("related"), table.get("weight", 1.0), opening)


def tables() -> dict[str, dict[str, Any]]:
    paths = sorted((files(__package__) / "concepts").iterdir(), key=str)
    return {label: table for path in paths for label, table in tomllib.loads(path.read_text("utf-8")).items()}


@cache
def contract_thesaurus() -> Thesaurus:
    return Thesaurus(tables())
