"""How well scores agree with labels."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from uptier.routing.bundle import Router
from uptier.routing.pipeline.calibration import Scored, Thresholds
from uptier_schemas.bundles import Agreement, Manifest
from uptier_schemas.samples import Sample


def scored_by(router: Router, samples: Sequence[Sample]) -> list[Scored]:
    befores = router.score([each.model_copy(update={"draft": None}) for each in samples])
    drafts = iter(router.score([each for each in samples if each.draft]))
    return [
        Scored(each, before or 0, next(drafts) if each.draft else None)
        for each, before in zip(samples, befores, strict=True)
    ]


def thresholds_of(manifest: Manifest) -> Thresholds:
    return Thresholds(manifest.before.threshold, manifest.draft.threshold if manifest.draft else 1)


def agreement(scored: Sequence[Scored]) -> dict[str, Agreement]:
    """For each head that has scored a labelled sample."""
    labelled = [(each, each.sample.label.failed) for each in scored if each.sample.label]
    pairs = {
        "before": [(each.before, failed) for each, failed in labelled],
        "draft": [(each.draft, failed) for each, failed in labelled if each.draft is not None],
    }
    return {head: _agreement(*np.array(own).T) for head, own in pairs.items() if own}


def _agreement(scores: np.ndarray, failed: np.ndarray) -> Agreement:
    has_both = 0 < failed.mean() < 1
    return Agreement(
        samples=len(scores),
        failed_pct=100 * failed.mean(),
        accuracy_pct=100 * ((scores >= 0.5) == failed).mean(),
        roc_auc=roc_auc_score(failed, scores) if has_both else None,
        pr_auc=average_precision_score(failed, scores) if has_both else None,
    )
