"""The cost-quality plot."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from uptier_schemas.bundles import Tradeoff


def plot_tradeoff(path: Path, curve: Sequence[Tradeoff], chosen: Tradeoff, budget_points: float) -> None:
    """`curve` runs from everything going up to nothing going up."""
    figure = Figure(figsize=(6.4, 4.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    savings, losses = [each.saving_pct for each in curve], [each.lost_points for each in curve]
    axes.plot(savings, losses, label="This router")
    axes.plot([0, savings[-1]], [0, losses[-1]], ":", color="grey", label="Random routing")
    axes.axhline(budget_points, linestyle="--", linewidth=1, color="firebrick", label="Quality budget")
    axes.plot(chosen.saving_pct, chosen.lost_points, "o", color="black", label="Calibrated thresholds")
    axes.set(
        title="Cost and quality on the test sessions",
        xlabel="Tokens kept off the top tier, %",
        ylabel="Quality lost, points",
    )
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path)
