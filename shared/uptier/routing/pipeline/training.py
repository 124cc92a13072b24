"""`train`: labelled samples in; a bundle, its features and a report out. It needs no server."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uptier.errors import RefusedError, unknown
from uptier.places import Place, fetched, published
from uptier.routing import manifests
from uptier.routing.matrix import GROUP_OF
from uptier.routing.pipeline.agreement import agreement, thresholds_of
from uptier.routing.pipeline.calibration import Runs, cases_needed
from uptier.routing.pipeline.fitting import SHARES, Fitted, fit
from uptier.routing.pipeline.plot import plot_tradeoff
from uptier.routing.pipeline.recipes import PRESETS, Recipe
from uptier.routing.pipeline.samples import read_samples
from uptier.routing.pipeline.tracking import SEEN_SESSIONS, digest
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
        seen = sorted(digest(session) for session, part in fitted.part_of.items() if part != "test")
        (folder / SEEN_SESSIONS).write_text("\n".join(seen))
        manifests.seal(folder, fitted.router.manifest)
        _save_features(folder / "features.npz", fitted)
        report = _report(folder, fitted)
        (folder / "report.json").write_text(report.model_dump_json(indent=2) + "\n")
    return report


def samples_at(place: Place) -> Iterator[Sample]:
    """From a file, or from a folder of them, as SageMaker provides."""
    with fetched(place) as path:
        for file in sorted(path.rglob("*.jsonl")) if path.is_dir() else [path]:
            if file == path or not file.name.endswith(".threads.jsonl"):
                yield from read_samples(file)


def labelled_samples(place: Place) -> list[Sample]:
    """Of a sample that is there twice, the last counts."""
    samples = {each.id: each for each in samples_at(place) if each.label}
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
    for name, head in fitted.router.manifest.heads.items():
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
    thresholds = {name: head.threshold for name, head in manifest.heads.items()}
    on_test = test.tradeoff(thresholds_of(manifest))
    plot_tradeoff(
        folder / "cost-quality.png", [*map(test.tradeoff, test.path())], on_test, manifest.budget_points
    )
    remarks = [_why_nothing_is_saved(fitted)] if on_test.elevated_pct == 100 else []
    if manifest.draft is None:
        remarks.append("This bundle does not check the cheap tier's answers.")
    return TrainingReport(
        bundle=manifests.id_of(manifest),
        preset=manifest.preset,
        sessions=Counter(fitted.part_of.values()),
        budget_points=manifest.budget_points,
        thresholds=thresholds,
        agreement=agreement(fitted.scored["test"]),
        importance_pct={name: _importance_pct(fitted, name) for name in thresholds},
        on_test=on_test,
        remarks=remarks,
    )


def _why_nothing_is_saved(fitted: Fitted) -> str:
    budget_points = fitted.router.manifest.budget_points
    cases, needed = Runs.of(fitted.scored["calibration"]).independent_cases(), cases_needed(budget_points)
    if cases >= needed:
        return (
            "Every run goes up: the held-out labels do not show that any saving keeps within the budget. "
            "Label more sessions, or allow more points."
        )
    sessions_per_case = Counter(fitted.part_of.values())["calibration"] / cases
    return (
        f"Every run goes up: a {budget_points:g}-point budget needs about "
        f"{needed * sessions_per_case / SHARES['calibration']:,.0f} labelled sessions, "
        f"and there are {len(fitted.part_of):,}. Label more sessions, or allow more points."
    )


def _importance_pct(fitted: Fitted, head: str) -> dict[str, float]:
    """How much each group of features makes the scores vary."""
    router, (_, rows) = fitted.router, fitted.matrices[head]
    columns = router.vectoriser.columns(router.manifest.heads[head].features)
    groups = np.array([GROUP_OF[name] for name in columns])
    moves = router.predictors[head].contributions(rows[:: 1 + len(rows) // 2000])
    spreads = {str(group): float(moves[:, groups == group].sum(axis=1).std()) for group in np.unique(groups)}
    total = sum(spreads.values()) or 1
    return {group: 100 * spreads[group] / total for group in sorted(spreads, key=lambda each: -spreads[each])}
