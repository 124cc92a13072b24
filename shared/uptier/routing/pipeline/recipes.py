"""The presets of `train`: what is embedded, what is counted, and how the trees grow."""

from dataclasses import dataclass, replace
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
    patience: int | None = None
    """Stop early on the validation sessions. Without it, those are trained on too."""
    linear: bool = False
    """A linear model reads everything, and the trees only the counts. Given an embedding, trees learn a few
    hundred sessions by heart."""
    rising: frozenset[str] = frozenset()
    """Counts that may only add to the risk."""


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

TROUBLE = ("unresolved_errors", "latest_failed", "latest_empty", "repeated_calls", "complains")
DRAFT_TROUBLE = (
    *DRAFT_GROUPS["stopping early"],
    "asks_untouched",
    "changes_undone",
    "no_change_made",
    "literals_unused",
    "figures_unused",
    "placeholders",
    "arguments_ungrounded",
    "sums_wrong",
    "odd_fractions",
    "results_dropped",
)

DEFAULT = Recipe(
    "default",
    EmbedderSpec(kind="static", model="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
    {
        "before": ("query", "context", *_COUNTS),
        "draft": ("query", "context", "draft", *_COUNTS, *_DRAFT_COUNTS),
    },
    {
        "objective": "binary:logistic",
        "tree_method": "hist",
        "max_depth": 3,
        "learning_rate": 0.03,
        "min_child_weight": 2,
        "reg_lambda": 10,
        "subsample": 0.8,
        "colsample_bynode": 0.3,
    },
    rounds=250,
    linear=True,
    rising=frozenset(TROUBLE + DRAFT_TROUBLE),
)

COUNTS = replace(
    DEFAULT, name="counts", embedder=None, features={"before": _COUNTS, "draft": _COUNTS + _DRAFT_COUNTS}
)

PRESETS = {recipe.name: recipe for recipe in (DEFAULT, COUNTS, REFERENCE)}
