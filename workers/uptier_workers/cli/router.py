"""Commands that train the router, put it to work and account for it."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

from uptier_workers.cli import router_reports as reports
from uptier_workers.cli.options import ByUser, RunId, Since, open_client
from uptier_workers.cli.output import Json, say_json, tell

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

Labelled = Annotated[str, Argument(metavar="SAMPLES")]
Bundle = Annotated[str | None, Option(help="A bundle's folder, or `starter`, in place of the live one.")]


def train(
    samples: Labelled = "labelled.jsonl",
    out: Annotated[str, Option(help="Where to write it: a path or `s3://…`.")] = "router-bundle",
    budget_points: Annotated[
        float, Option(help="The quality that may be lost against the top tier, in points of 100.")
    ] = 1,
    preset: Annotated[str, Option(help="`default`, `counts` (no embedder) or `reference`.")] = "default",
    embedder: Annotated[str | None, Option(help="Another sentence-transformers model or folder.")] = None,
    seed: Annotated[int, Option(min=0, max=2**31, help="For the split and the trees.")] = 0,
    as_json: Json = False,
) -> None:
    """Train a bundle on labelled samples, and calibrate it to a quality budget."""
    from uptier.routing.pipeline import training

    report = training.train(
        samples, out, preset=preset, embedder=embedder, budget_points=budget_points, seed=seed
    )
    _report(report, reports.say_training, as_json)
    tell(f"Written to {out}. `uptier router activate {out}` puts it to work.")


def activate(
    bundle: Annotated[str, Argument(metavar="BUNDLE")],
    shadow: Annotated[bool, Option("--shadow", help="Only record what it would choose.")] = False,
    as_json: Json = False,
) -> None:
    """Route with this bundle (a folder, `s3://…` or `starter`) from the next decision on."""
    _report(open_client().router.activate(bundle, shadow=shadow), reports.say_status, as_json)


def rollback(as_json: Json = False) -> None:
    """Undo the last activation."""
    _report(open_client().router.rollback(), reports.say_status, as_json)


def status(as_json: Json = False) -> None:
    """Show the active bundles, and what they have decided lately."""
    _report(open_client().router.status(), reports.say_status, as_json)


def explain(run_id: RunId, as_json: Json = False) -> None:
    """Give the probability and reason behind each tier of a run."""
    _report(open_client().run(run_id).explain(), reports.say_decisions, as_json)


def eval_(
    samples: Labelled = "labelled.jsonl",
    bundle: Bundle = None,
    per: Annotated[Literal["day", "week", "month"], Option(help="The length of a period.")] = "week",
    as_json: Json = False,
) -> None:
    """Track a bundle's agreement with labels over time."""
    from uptier.routing.pipeline.tracking import track
    from uptier.routing.pipeline.training import labelled_samples

    labelled = labelled_samples(samples)
    with open_client().router.opened(bundle) as (name, folder):
        _report(track(labelled, name, folder, per), reports.say_agreement, as_json)


def replay(
    samples: Annotated[str | None, Argument()] = None,
    bundle: Bundle = None,
    user: ByUser = None,
    since: Since = None,
    as_json: Json = False,
) -> None:
    """Price routing policies on the stored runs, or on a file of samples."""
    from uptier.ladder import build_ladder
    from uptier.routing.bundle import Router
    from uptier.routing.pipeline import replay as replaying
    from uptier.routing.pipeline.export import stored_recordings
    from uptier.routing.pipeline.samples import samples_of
    from uptier.routing.pipeline.training import samples_at

    if samples and (user or since):
        raise BadParameter("--user and --since choose among stored runs. Give them to `export` instead.")
    client = open_client()
    recorded = (
        samples_at(samples)
        if samples
        else (sample for each in stored_recordings(client, since, user) for sample in samples_of(each))
    )
    with client.router.opened(bundle) as (name, folder):
        found = replaying.replay(recorded, name, Router.load(folder), build_ladder(client.config))
    _report(found, reports.say_replay, as_json)


def _report(found: object, say_plainly: "Callable[[Any], None]", as_json: bool) -> None:
    (say_json if as_json else say_plainly)(found)


COMMANDS = (train, activate, rollback, status, explain, eval_, replay)
