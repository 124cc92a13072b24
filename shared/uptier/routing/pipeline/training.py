"""`train`: labelled samples in; a bundle, its features and a report out. It needs no server."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uptier.errors import RefusedError, unknown
from uptier.places import Place, fetched, published
from uptier.routing import manifests
from uptier.routing.bundle import Router, heads_of
from uptier.routing.matrix import GROUP_OF
from uptier.routing.pipeline.agreement import agreement
from uptier.routing.pipeline.calibration import Runs, Thresholds
from uptier.routing.pipeline.fitting import Fitted, fit
from uptier.routing.pipeline.plot import plot_tradeoff
from uptier.routing.pipeline.recipes import PRESETS, Recipe
from uptier.routing.pipeline.samples import read_samples
from uptier_schemas.bundles import TrainingReport
from uptier_schemas.samples import Sample


def train(
    samples: Place,
    out: Place,
    *,
    preset: str = "default",
    embedder: str | None = None,
    budget_points: float = 1,
    seed: int = 0,
) -> TrainingReport:
    recipe = _recipe(preset, embedder)
    if not 0 < budget_points < 100:
        raise RefusedError("The quality budget is in points of 100: above 0 and below 100.")
    with published(out) as folder:
        fitted = fit(labelled_samples(samples), recipe, budget_points, seed)
        fitted.router.save(folder)
        _save_features(folder / "features.npz", fitted)
        report = _report(folder, fitted)
        (folder / "report.json").write_text(report.model_dump_json(indent=2) + "\n")
    return report


def labelled_samples(place: Place) -> list[Sample]:
    """From a file, or from a folder of them, as SageMaker provides. Of a repeated sample, the last counts."""
    with fetched(place) as path:
        files = sorted(path.rglob("*.jsonl")) if path.is_dir() else [path]
        found = (
            each for file in files if not file.name.endswith(".threads.jsonl") for each in read_samples(file)
        )
        samples = {each.id: each for each in found if each.label}
    if not samples:
        raise RefusedError(f"{place} holds no labelled samples. `uptier router label` adds labels.")
    return list(samples.values())


def _recipe(preset: str, embedder: str | None) -> Recipe:
    if preset not in PRESETS:
        raise RefusedError(unknown("preset", preset, PRESETS))
    recipe = PRESETS[preset]
    if embedder is None:
        return recipe
    if recipe.embedder is None:
        raise RefusedError(f"The {preset} preset uses no embedder.")
    model = str(Path(embedder).resolve()) if Path(embedder).is_dir() else embedder
    return replace(recipe, embedder=recipe.embedder.model_copy(update={"model": model}))


def _save_features(path: Path, fitted: Fitted) -> None:
    arrays: dict[str, Any] = {}
    for name, head in heads_of(fitted.router.manifest).items():
        samples, rows = fitted.matrices[name]
        arrays |= {
            f"{name}_rows": rows,
            f"{name}_columns": np.array(fitted.router.vectoriser.columns(head.features)),
            f"{name}_ids": np.array([each.id for each in samples]),
            f"{name}_failed": np.array([bool(each.label and each.label.failed) for each in samples]),
            f"{name}_parts": np.array([fitted.part_of[each.session] for each in samples]),
        }
    np.savez_compressed(path, allow_pickle=False, **arrays)


def _report(folder: Path, fitted: Fitted) -> TrainingReport:
    manifest, test = manifests.read_manifest(folder), Runs.of(fitted.scored["test"])
    thresholds = {name: head.threshold for name, head in heads_of(manifest).items()}
    on_test = test.tradeoff(Thresholds(thresholds["before"], thresholds.get("draft", 1)))
    plot_tradeoff(
        folder / "cost-quality.png", [*map(test.tradeoff, test.path())], on_test, manifest.budget_points
    )
    remarks = []
    if on_test.elevated_pct == 100:
        remarks.append(
            "Every run goes up: the held-out labels do not show that any saving keeps within the budget. "
            "Label more sessions, or allow more points."
        )
    if manifest.draft is None:
        remarks.append("This bundle does not check the cheap tier's answers.")
    return TrainingReport(
        bundle=manifests.id_of(manifest),
        preset=manifest.preset,
        sessions=Counter(fitted.part_of.values()),
        budget_points=manifest.budget_points,
        thresholds=thresholds,
        agreement=agreement(fitted.scored["test"]),
        importance_pct={name: _importance_pct(fitted.router, name) for name in thresholds},
        on_test=on_test,
        remarks=remarks,
    )


def _importance_pct(router: Router, head: str) -> dict[str, float]:
    columns = router.vectoriser.columns(heads_of(router.manifest)[head].features)
    gains = dict.fromkeys((GROUP_OF[name] for name in columns), 0.0)
    for column, gain in router.trees[head].get_score(importance_type="total_gain").items():
        gains[GROUP_OF[columns[int(column.removeprefix("f"))]]] += gain
    total = sum(gains.values()) or 1
    return {group: 100 * gains[group] / total for group in sorted(gains, key=gains.__getitem__, reverse=True)}
