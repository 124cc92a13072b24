"""Commands that ask models for verdicts: labelling samples, and evaluating a suite."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from uptier_workers.cli.options import open_client
from uptier_workers.cli.output import Json, one_line, say, say_json, say_table, tell, usd

if TYPE_CHECKING:
    from uptier.purse import Purse
    from uptier_schemas.suites import Comparison, EvalReport, LabellingReport

Budget = Annotated[str, Option(metavar="USD", help="The most that this command may spend.")]

_PROGRESS_SECONDS = 3
_LISTED = 10


def label(
    samples: Annotated[
        str, Argument(help="From `uptier router export`: a file or s3://….")
    ] = "samples.jsonl",
    by: Annotated[
        Literal["judge", "reask"] | None,
        Option(
            help="Ask a judge about each call, or ask the other tier the same thing and compare.",
            show_default="judge, unless a file is supplied",
        ),
    ] = None,
    labels: Annotated[str | None, Option(metavar="FILE", help="Your labels for calls.")] = None,
    outcomes: Annotated[str | None, Option(metavar="FILE", help="Your outcomes of runs or sessions.")] = None,
    out: Annotated[
        str, Option(metavar="FILE", help="Gets every sample, labelled or not.")
    ] = "labelled.jsonl",
    budget: Budget = "5",
    limit: Annotated[int | None, Option(min=1, help="Ask about at most this many samples.")] = None,
    tier: Annotated[str | None, Option(help="The judge.", show_default="the top tier")] = None,
    threads: Annotated[
        str | None, Option(metavar="FILE", help="The export's threads.", show_default="beside the samples")
    ] = None,
    as_json: Json = False,
) -> None:
    """Label samples: was the cheap tier good enough for each call?"""
    from uptier.purse import INTERRUPTED
    from uptier.routing.pipeline.labelling import Asking, label_samples

    asking = None
    if by or not (labels or outcomes):
        purse = open_client().purse(budget)
        asking = Asking(purse, by or "judge", tier, limit, threads, _progress("samples", purse))
    report = label_samples(samples, out, labels=labels, outcomes=outcomes, asking=asking)
    if as_json:
        say_json(report)
    else:
        _say_labelling(report)
    if report.stopped:
        tell(report.stopped)
    if not report.labelled or report.stopped == INTERRUPTED:
        raise Exit(1)


def eval_(
    suite: Annotated[str, Argument(help="Cases in YAML, JSONL or CSV.")],
    budget: Budget = "5",
    out: Annotated[
        str | None, Option(metavar="FILE", help="Save the report, with every case, as JSON.")
    ] = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Run the cases again although nothing has changed.")
    ] = False,
    allow_side_effects: Annotated[
        bool,
        Option("--allow-side-effects", help="Let tools that are not read_only run, twice for each case."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a suite pinned to the top tier and routed, and compare quality, cost and time."""
    from uptier.evaluation.suite import read_suite
    from uptier.evaluation.trials import evaluate
    from uptier.places import fetched, published

    with ExitStack() as places:
        cases, ignored = read_suite(places.enter_context(fetched(suite)))
        if ignored:
            tell(f"Ignoring these fields: {', '.join(ignored)}.")
        target = places.enter_context(published(out)) if out else None
        client = open_client()
        purse = client.purse(budget)
        progress = _progress("cases", purse)
        report = evaluate(
            client, cases, purse, fresh=fresh, allow_side_effects=allow_side_effects, on_progress=progress
        )
        if target:
            target.write_text(report.model_dump_json(indent=2) + "\n", encoding="utf-8")
    if as_json:
        say_json(report)
    else:
        _say_evaluation(report)
    if report.stopped:
        tell(f"{len(report.unfinished)} of the cases are unfinished. {report.stopped}")
    if report.stopped or not report.cases:
        raise Exit(1)


def _progress(things: str, purse: "Purse") -> Callable[[int, int], None]:
    told_at = time.monotonic()

    def on_progress(done: int, total: int) -> None:
        nonlocal told_at
        if time.monotonic() > told_at + _PROGRESS_SECONDS:
            told_at = time.monotonic()
            tell(f"{done:,} of {total:,} {things}; {usd(purse.spent_usd)} spent or set aside")

    return on_progress


def _some(names: list[str]) -> str:
    return ", ".join(names[:_LISTED]) + (", …" if len(names) > _LISTED else "")


def _say_labelling(report: "LabellingReport") -> None:
    say(f"{report.labelled:,} of {report.samples:,} samples in {report.out} have a label.")
    for source, count in report.by_source.items():
        say(f"  {count:,} " + (f"model-labelled ({source})" if source in ("judge", "reask") else source))
    if report.labelled:
        say(f"The cheap tier is not good enough for {report.failed / report.labelled:.0%} of them.")
    if report.kept_local:
        say(f"{report.kept_local:,} are local_only, so the highest local tier stood in for the judge.")
    for why, count in sorted(report.skipped.items(), key=lambda each: -each[1])[:_LISTED]:
        say(f"Skipped {count:,}: {one_line(why, 300)}")
    for name, ids in report.unmatched.items():
        say(f"{len(ids):,} of the ids in {name} match nothing: {_some(ids)}")
    if report.spent_usd:
        say(f"Spent {usd(report.spent_usd)}.")


def _say_evaluation(report: "EvalReport") -> None:
    if overall := report.overall:
        groups = {"all": overall, **report.by_difficulty}
        say_table(
            ["CASES", "ARM", "QUALITY", "TOKENS", "COST", "SECONDS", "ENDINGS"],
            (row for name, group in groups.items() for row in _arm_rows(name, group, report.top_tier)),
        )
        say("")
        say_table(
            ["CASES", "QUALITY, ROUTED LESS PINNED", "95% INTERVAL", "SAVING", "ELEVATED"],
            (_difference_row(name, group) for name, group in groups.items()),
        )
        if criteria := overall.pinned.criteria:
            say("")
            rows = (
                [name, f"{criteria[name]:.1f}", f"{overall.routed.criteria[name]:.1f}"] for name in criteria
            )
            say_table(["CRITERION", report.top_tier, "ROUTED"], rows)
        say("")
    for case in report.cases:
        for arm, trial in ((report.top_tier, case.pinned), ("routed", case.routed)):
            if not trial.grade.quality:
                verdict = "is ungraded" if trial.grade.quality is None else "scored 0"
                say(f"Case {case.id}, {arm}, {verdict} ({trial.runs[-1]}): {one_line(trial.grade.note, 200)}")
    for case_id, why in report.skipped.items():
        say(f"Case {case_id} was skipped: {why}.")
    spending = f"Judging cost {usd(report.judging_usd)} besides. This command spent {usd(report.spent_usd)}."
    say("\n".join([*report.remarks, spending]))


def _arm_rows(name: str, group: "Comparison", top_tier: str) -> list[list[str]]:
    return [
        [
            f"{name} ({group.cases})",
            arm,
            _figure(figures.quality, "{:.1f}"),
            f"{figures.tokens:,}",
            usd(figures.cost_usd),
            f"{figures.seconds:.1f}",
            ", ".join(f"{count} {ending.replace('_', ' ')}" for ending, count in figures.endings.items()),
        ]
        for arm, figures in ((top_tier, group.pinned), ("routed", group.routed))
    ]


def _difference_row(name: str, group: "Comparison") -> list[str]:
    return [
        f"{name} ({group.cases if group.graded == group.cases else f'{group.graded} graded'})",
        _figure(group.quality_difference, "{:+.1f}"),
        _figure(group.quality_interval, "{0[0]:+.1f} to {0[1]:+.1f}"),
        _figure(group.saving_pct, "{:.1f}%"),
        f"{group.elevated_pct:.0f}%",
    ]


def _figure(value: object, form: str) -> str:
    return "-" if value is None else form.format(value)


ROUTER_COMMANDS = (label,)
COMMANDS = (eval_,)
