"""The command that turns recorded runs into samples."""

from datetime import datetime
from typing import Annotated

from typer import Argument, Option

from uptier_workers.cli.options import ByUser, open_client
from uptier_workers.cli.output import Json, say, say_json, tell


def export(
    logs: Annotated[
        list[str] | None,
        Argument(
            metavar="[LOG]...", help="JSONL files or folders, here or on S3. With none, the stored runs."
        ),
    ] = None,
    out: Annotated[
        str, Option(metavar="FILE", help="Where the samples go, here or on S3.")
    ] = "samples.jsonl",
    since: Annotated[
        datetime | None, Option(metavar="DATE", help="Only from this local date or time on.")
    ] = None,
    user: ByUser = None,
    as_json: Json = False,
) -> None:
    """Write one sample for each model call of your stored runs, or of logs."""
    from uptier.config import load_config
    from uptier.routing.pipeline import export as pipeline
    from uptier.routing.pipeline.logs.merging import logged_recordings
    from uptier.routing.pipeline.tally import Tally

    tally = Tally()
    if logs:
        recordings = logged_recordings(logs, load_config(), since, user, tally)
    else:
        recordings = pipeline.stored_recordings(open_client(), since, user, tally.skipped)
    done = pipeline.export(recordings, out, tally)
    for remark in tally.remarks():
        tell(remark)
    if as_json:
        say_json(done)
    else:
        say(f"Samples: {done.samples:,}  Runs: {done.runs:,}  Sessions: {done.sessions:,}")
        say(f"Wrote {done.out}, and their threads to {done.threads}.")


COMMANDS = (export,)
