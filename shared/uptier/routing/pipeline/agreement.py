"""How well scores agree with labels."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from uptier.routing.pipeline.calibration import Scored
from uptier_schemas.bundles import Agreement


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
