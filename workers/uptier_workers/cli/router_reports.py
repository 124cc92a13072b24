"""The router's reports, for people."""

from typing import TYPE_CHECKING

from uptier_workers.cli.output import say, say_table, tell, usd

if TYPE_CHECKING:
    from uptier_schemas.bundles import Agreement, TrainingReport
    from uptier_schemas.routing import (
        ActiveBundle,
        AgreementReport,
        PlacedDecision,
        Replay,
        RouterStatus,
        Verdict,
    )

_HEADS = {"before": "before a call", "draft": "on an answer"}
_AGREEMENT_HEADINGS = ["SAMPLES", "FAILED", "ACCURACY", "ROC-AUC", "PR-AUC"]


def say_training(report: "TrainingReport") -> None:
    parts = ", ".join(f"{count:,} {part}" for part, count in report.sessions.items())
    say(f"{report.bundle} ({report.preset}). Sessions: {parts}.\n\nOn the test sessions:")
    rows = (
        [_HEADS[head], _figure(report.thresholds[head]), *_agreement(each)]
        for head, each in report.agreement.items()
    )
    say_table(["SCORE", "THRESHOLD", *_AGREEMENT_HEADINGS], rows)
    outcome = report.on_test
    say(
        f"{outcome.elevated_pct:.1f}% of runs go up, {outcome.saving_pct:.1f}% of tokens stay off the top "
        f"tier, and {outcome.lost_points:.2f} points are lost, of a budget of {report.budget_points:g}.\n"
    )
    for head, groups in report.importance_pct.items():
        shares = ", ".join(f"{group} {share:.0f}%" for group, share in groups.items() if share >= 0.5)
        say(f"Importance {_HEADS[head]}: {shares or 'no feature helps'}.")
    for remark in report.remarks:
        tell(remark)


def say_status(status: "RouterStatus") -> None:
    say(f"Mode: {status.mode}\nLive: {_bundle(status.live)}")
    if status.shadow:
        say(f"Shadow: {_bundle(status.shadow)}")
    if status.decisions:
        say(
            f"Of the last {status.decisions:,} decisions, "
            f"{status.elevations:,} went up and {status.failed_open:,} failed open."
        )
    if status.shadowed:
        say(
            f"Of {status.shadowed:,} shadowed, "
            f"the shadow chose higher in {status.shadow_higher:,} and lower in {status.shadow_lower:,}."
        )


def say_decisions(decisions: "list[PlacedDecision]") -> None:
    if not decisions:
        say("No choices were made. `route` is skipped for a pin, a single tier, or a lock at the top.")
        return
    rows = [
        [
            each.agent,
            each.about,
            _figure(each.probability),
            _figure(each.threshold),
            each.tier if each.previous_tier in (None, each.tier) else f"{each.previous_tier} → {each.tier}",
            usd(each.switch_usd) if each.switch_usd else "",
            _reason(each) + (f"; {_shadow(each.shadow)}" if each.shadow else ""),
        ]
        for each in decisions
    ]
    say_table(["AGENT", "ABOUT", "PROBABILITY", "THRESHOLD", "TIER", "SWITCH COSTS", "REASON"], rows)


def say_agreement(report: "AgreementReport") -> None:
    named = [(str(each.start or "undated"), each) for each in report.periods]
    rows = [
        [
            name,
            _HEADS[head],
            *_agreement(each),
            f"{period.tradeoff.elevated_pct:.1f}%",
            f"{period.tradeoff.lost_points:.2f}",
        ]
        for name, period in [*named, ("All", report.overall)]
        for head, each in period.agreement.items()
    ]
    say_table(["FROM", "SCORE", *_AGREEMENT_HEADINGS, "RUNS UP", "POINTS LOST"], rows)
    if report.left_out:
        tell(f"{report.left_out:,} samples are left out, as {report.bundle} was trained on their sessions.")


def say_replay(report: "Replay") -> None:
    rows = (
        [
            each.policy,
            usd(each.cost_usd),
            f"{each.saving_pct:.1f}%",
            f"{each.top_calls_pct:.1f}%",
            f"{each.switches:,}",
            "" if each.lost_points is None else f"{each.lost_points:.2f}",
        ]
        for each in report.bills
    )
    say_table(["POLICY", "COST", "SAVING", "CALLS ON TOP", "SWITCHES", "POINTS LOST"], rows)
    tell(
        f"{report.calls:,} calls of {report.runs:,} runs, routed by {report.bundle}, "
        "as if every tier replied alike."
    )


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _agreement(found: "Agreement") -> list[str]:
    shares = (f"{found.failed_pct:.1f}%", f"{found.accuracy_pct:.1f}%")
    return [f"{found.samples:,}", *shares, _figure(found.roc_auc), _figure(found.pr_auc)]


def _bundle(bundle: "ActiveBundle") -> str:
    thresholds = ", ".join(f"{_figure(value)} {_HEADS[head]}" for head, value in bundle.thresholds.items())
    promise = (
        "not calibrated on your work"
        if bundle.preset == "starter"
        else f"{bundle.budget_points:g}-point budget"
    )
    return f"{bundle.id} ({promise}; goes up from {thresholds})"


def _reason(verdict: "Verdict") -> str:
    return verdict.reason + (f" (no prediction: {verdict.failed_open})" if verdict.failed_open else "")


def _shadow(verdict: "Verdict") -> str:
    score = "" if verdict.probability is None else f" at {_figure(verdict.probability)}"
    return f"shadow: {verdict.tier}{score}, {_reason(verdict)}"
