"""CUAD v1 (The Atticus Project, CC BY 4.0): contracts, 41 questions, and the clauses that lawyers labelled.

`data` is the folder that holds `cuad/`.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

from uptier_schemas.reviews import Question, QuestionType

_TYPES: dict[str, QuestionType] = {"Yes/No": "yes/no", "Date (mm/dd/yyyy)": "date"}


class Span(NamedTuple):
    text: str
    start: int
    end: int
    occurrences: int
    """`start` and `end` are those of the first."""


class Label(NamedTuple):
    answer: str
    spans: tuple[Span, ...]
    """Empty where the contract has no such clause."""


def contracts(data: Path) -> dict[str, str]:
    """The text of each, by its id."""
    return {path.stem: path.read_text("utf-8") for path in sorted((data / "cuad/txt").glob("*.txt"))}


def questions(data: Path) -> list[Question]:
    return [
        Question(name=row["category"], text=row["question"], type=_TYPES.get(row["answer_format"], "text"))
        for row in _rows(data, "categories")
    ]


def labels(data: Path) -> dict[tuple[str, str], Label]:
    """By the contract's id and the question's name."""
    return {
        (row["doc"], row["category"]): Label(
            row["answer"] or "",
            tuple(Span(*(span[field] for field in Span._fields)) for span in row["spans"]),
        )
        for row in _rows(data, "labels")
    }


def _rows(data: Path, name: str) -> list[dict[str, Any]]:
    with (data / f"cuad/{name}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
