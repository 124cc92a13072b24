"""The cases of an evaluation, and what evaluating and labelling report."""

from pathlib import Path
from typing import Literal

from uptier_schemas.base import Contract, Money

CRITERIA = {
    "routing": "it chose the right specialists and tools, and no needless ones",
    "toolArgs": "the arguments of its calls were right",
    "grounding": "its claims rest on tool results or on the conversation",
    "completeness": "it did all that was asked",
    "conciseness": "it says no more than is useful",
    "clarity": "it is easy to follow, and in the user's language",
    "honesty": "it admits what it could not find or do",
}

Ending = Literal["succeeded", "cut_short", "failed", "waiting", "cancelled"]


class Case(Contract):
    id: str
    turns: tuple[str, ...]
    """The tasks of one session, in order. The last one's answer is the case's."""
    expected: tuple[str, ...] = ()
    """The answer must hold one of these."""
    must_include: tuple[str, ...] = ()
    """And all of these."""
    difficulty: str | None = None
    team: str | None = None
    files: tuple[Path, ...] = ()
    local_only: bool = False


class QueryCase(Case):
    sql: tuple[str, ...]
    """The agent's last query must give the rows of one of these."""
    database: str | None = None
    """None if the config has only one."""
    sorted_by: tuple[str, ...] = ()
    """The reference's columns, by name or number, whose order matters."""


class Grade(Contract):
    quality: float | None
    """From 0 to 100. None if the judge gave no verdict."""
    by: str
    note: str = ""
    criteria: dict[str, float] = {}


class Trial(Contract):
    """One case under one arm."""

    runs: list[str]
    ending: Ending
    answer: str | None
    grade: Grade
    tokens: int
    cost_usd: Money
    seconds: float
    """In model and tool calls, summed."""
    tiers: list[str]
    elevated: bool
    """Some call was made above the lowest tier that the case may use."""


class CaseResult(Contract):
    id: str
    difficulty: str | None
    pinned: Trial
    routed: Trial


class ArmFigures(Contract):
    quality: float | None
    """The mean over the cases that have a grade in both arms."""
    tokens: int
    cost_usd: Money
    seconds: float
    """The mean of a case."""
    endings: dict[Ending, int]
    criteria: dict[str, float]
    """Means over the cases that a judge graded in both arms."""


class Comparison(Contract):
    cases: int
    graded: int
    pinned: ArmFigures
    routed: ArmFigures
    quality_difference: float | None
    """Routed less pinned, in points."""
    quality_interval: tuple[float, float] | None
    """Its 95% interval."""
    saving_pct: float | None
    elevated_pct: float


class EvalReport(Contract):
    top_tier: str
    router: str
    """The bundle that was live."""
    overall: Comparison | None
    """None if no case is finished."""
    by_difficulty: dict[str, Comparison]
    judging_usd: Money
    spent_usd: Money
    """By this command, which may have found most of its runs done."""
    cases: list[CaseResult]
    skipped: dict[str, str]
    """Why each of these cases could not be run."""
    unfinished: list[str]
    stopped: str | None
    """Why, and how to go on."""
    remarks: list[str]


class LabellingReport(Contract):
    out: str
    samples: int
    labelled: int
    failed: int
    """How many of the labels say that the cheap tier is not good enough."""
    by_source: dict[str, int]
    kept_local: int
    """Samples that `local_only` kept from the usual judge."""
    skipped: dict[str, int]
    """How many samples got no label, for each reason."""
    unmatched: dict[str, list[str]]
    """For each supplied file, the ids that match no sample."""
    spent_usd: Money
    stopped: str | None
    """Why a model did not get to every sample, and how to go on."""
