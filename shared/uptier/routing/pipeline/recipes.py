"""The presets of `train`: what is embedded, what is counted, and how the trees grow."""

from dataclasses import dataclass
from typing import Any

from uptier.routing.features import COUNT_GROUPS, DRAFT_GROUPS
from uptier_schemas.bundles import EmbedderSpec


@dataclass(frozen=True, slots=True)
class Recipe:
    name: str
    embedder: EmbedderSpec | None
    features: dict[str, tuple[str, ...]]
    """By head."""
    parameters: dict[str, Any]
    """XGBoost's."""
    rounds: int
    patience: int


REFERENCE = Recipe(
    "reference",
    EmbedderSpec(
        kind="transformer", model="intfloat/e5-large", query_prefix="query: ", context_prefix="passage: "
    ),
    {"before": ("query", "context", *COUNT_GROUPS["recipe counts"])},
    {
        "objective": "binary:logistic",
        "eval_metric": "aucpr",
        "tree_method": "hist",
        "max_depth": 6,
        "learning_rate": 0.1,
        "min_child_weight": 3,
        "subsample": 0.8,
        "colsample_bytree": 0.8,
    },
    rounds=200,
    patience=20,
)

_COUNTS = tuple(name for names in COUNT_GROUPS.values() for name in names)
_DRAFT_COUNTS = tuple(name for names in DRAFT_GROUPS.values() for name in names)

DEFAULT = Recipe(
    "default",
    EmbedderSpec(kind="static", model="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
    {"before": ("query", "context", *_COUNTS), "draft": ("query", "draft", *_COUNTS, *_DRAFT_COUNTS)},
    REFERENCE.parameters | {"eval_metric": "logloss", "max_depth": 4},
    rounds=400,
    patience=30,
)

COUNTS = Recipe(
    "counts", None, {"before": _COUNTS, "draft": (*_COUNTS, *_DRAFT_COUNTS)}, DEFAULT.parameters, 400, 30
)

PRESETS = {recipe.name: recipe for recipe in (DEFAULT, COUNTS, REFERENCE)}
