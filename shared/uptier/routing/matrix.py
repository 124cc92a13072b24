"""Views as rows of numbers, in the order that a manifest gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from uptier.routing.embedding import Embedder, Matrix
from uptier.routing.features import COUNT_GROUPS, DRAFT_GROUPS
from uptier_schemas.bundles import EmbedderSpec
from uptier_schemas.samples import Draft, View

_TEXTS: dict[str, Callable[[EmbedderSpec, View], str]] = {
    "query": lambda spec, view: spec.query_prefix + view.query,
    "context": lambda spec, view: spec.context_prefix + view.context,
    "draft": lambda spec, view: spec.context_prefix + (view.draft.text if view.draft else ""),
}
TEXT_FEATURES = {name: f"{name} text" for name in _TEXTS}
GROUP_OF = TEXT_FEATURES | {
    name: group for group, names in (COUNT_GROUPS | DRAFT_GROUPS).items() for name in names
}
"""Every feature that this code can make."""

_PROBE = View(
    trigger="USER",
    query="Compare the two quarters.",
    context="두 분기를 비교해 주세요.",
    counts={},
    draft=Draft(text="", counts={}),
)
_PROBE_DIMENSIONS = 8


@dataclass(frozen=True, slots=True)
class Vectoriser:
    spec: EmbedderSpec | None
    embedder: Embedder | None

    def columns(self, features: Sequence[str]) -> list[str]:
        """The feature behind each column."""
        width = self.embedder.dimensions if self.embedder else 0
        return [name for name in features for _ in range(width if name in _TEXTS else 1)]

    def matrix(self, features: Sequence[str], views: Sequence[View]) -> Matrix:
        counts = [view.counts | view.draft.counts if view.draft else view.counts for view in views]
        names = [name for name in features if name not in _TEXTS]
        counted = np.array([[each.get(name, np.nan) for name in names] for each in counts], np.float32)
        columns = iter(counted.reshape(len(views), len(names), 1).transpose(1, 0, 2))
        return np.hstack(
            [self._embedded(name, views) if name in _TEXTS else next(columns) for name in features]
        )

    def probe(self) -> tuple[float, ...]:
        if self.embedder is None:
            return ()
        starts = (self._embedded(name, [_PROBE])[0, :_PROBE_DIMENSIONS] for name in ("query", "context"))
        return tuple(round(float(value), 5) for start in starts for value in start)

    def _embedded(self, name: str, views: Sequence[View]) -> Matrix:
        assert self.spec and self.embedder
        places: dict[str, int] = {}  # a run's calls share their query
        rows = [places.setdefault(_TEXTS[name](self.spec, view), len(places)) for view in views]
        return self.embedder.embed(list(places))[rows]
