"""A trained router's manifest, and the report on its training."""

from typing import Literal

from pydantic import Field

from uptier_schemas.base import Contract

BUNDLE_FORMAT = 1


class EmbedderSpec(Contract):
    kind: Literal["static", "transformer"]
    model: str
    """A sentence-transformers model: its name on the hub, or a folder."""
    query_prefix: str = ""
    context_prefix: str = ""


class Head(Contract):
    """One set of trees: what it reads, and the probability from which a thread goes up."""

    features: tuple[str, ...]
    """In order. A text stands for all the dimensions of its embedding."""
    threshold: float = Field(ge=0)


class Unchecked(Contract):
    """What keeps the same budget with no answer checked. Replay's other policies run on it."""

    threshold: float = Field(ge=0)
    """Before a call."""
    elevations_per_failure: float = Field(ge=0)


class Manifest(Contract):
    format: int = BUNDLE_FORMAT
    preset: str
    serialisation: int
    embedder: EmbedderSpec | None
    probe: tuple[float, ...]
    """Part of the embedding of a fixed text. Another embedder, or other prefixes, give other numbers."""
    before: Head
    """Scores a call before it is made."""
    draft: Head | None
    """Scores a would-be final answer."""
    elevations_per_failure: float = Field(ge=0)
    """Of held-out threads that began cheap, how many went up for each that was first expected to fail."""
    unchecked: Unchecked
    budget_points: float
    credits: tuple[str, ...] = ()
    files: dict[str, str] = {}
    """The SHA-256 of each of the bundle's other files."""

    @property
    def heads(self) -> dict[str, Head]:
        return {"before": self.before} | ({"draft": self.draft} if self.draft else {})


class Agreement(Contract):
    """How well scores match labels. An area is None unless both kinds of label are present."""

    samples: int
    failed_pct: float
    accuracy_pct: float
    """Of the guess that a probability of a half or more means failure."""
    roc_auc: float | None
    pr_auc: float | None


class Tradeoff(Contract):
    """What a pair of thresholds does to a set of runs."""

    elevated_pct: float
    saving_pct: float
    """Of the tokens, the share that stays below the top tier."""
    lost_points: float


class TrainingReport(Contract):
    bundle: str
    preset: str
    sessions: dict[str, int]
    """In each part of the split."""
    budget_points: float
    thresholds: dict[str, float]
    agreement: dict[str, Agreement]
    """For each head, on the test sessions."""
    importance_pct: dict[str, dict[str, float]]
    """For each head, how much each group of features makes its scores vary."""
    on_test: Tradeoff
    remarks: list[str]
