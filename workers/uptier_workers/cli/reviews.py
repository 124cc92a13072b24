"""Commands that review documents, and report on reviews."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, BadParameter, Option

from uptier_workers.cli.options import ByUser, LocalOnly, Priority, Tier, User, login_name, open_client
from uptier_workers.cli.output import Json, say, say_json, say_table, tell, usd

if TYPE_CHECKING:
    from uptier.review.controls import Options, Review
    from uptier_schemas.reviews import Cell, Estimate, Said

ReviewId = Annotated[str, Argument(metavar="REVIEW")]
Out = Annotated[
    str | None, Option(metavar="FILE", help="Write the table to this .xlsx, .csv or .jsonl file.")
]
File = Annotated[str, Argument(metavar="FILE", help="The name of its row.")]
Asked = Annotated[str, Argument(metavar="QUESTION", help="The name of its column.")]
By = Annotated[str | None, Option(metavar="NAME", help="Who says so. By default, your login name.")]
Budget = Annotated[str | None, Option(metavar="USD", help="The most that the review may spend, in all.")]


def review(
    places: Annotated[list[str], Argument(metavar="PATH...", help="Files, folders and s3:// prefixes.")],
    questions: Annotated[str, Option(metavar="FILE", help="YAML, CSV, XLSX, or one question to a line.")],
    out: Out = None,
    estimate: Annotated[bool, Option("--estimate", help="Only price it.")] = False,
    sample: Annotated[
        int | None, Option(metavar="N", help="Only this many documents, spread evenly.")
    ] = None,
    economy: Annotated[
        bool, Option("--economy", help="Use Message Batches: half price, and it may take a day.")
    ] = False,
    detach: Annotated[bool, Option("--detach", help="Return once the files are read.")] = False,
    user: User = None,
    tier: Tier = None,
    local_only: LocalOnly = False,
    priority: Priority = -10,
    budget: Budget = None,
    as_json: Json = False,
) -> None:
    """Answer a list of questions about each document, with checked quotes."""
    from uptier.review.export import check_place
    from uptier_workers.cli.review_progress import Bar, conclude

    if out and Path(out).resolve() in [Path(each).resolve() for each in (questions, *places)]:
        raise BadParameter(f"{out} is an input, and the table would overwrite it.", param_hint="--out")
    if out:
        check_place(out)
    options: Options = {
        "user": user or login_name(),
        "sample": sample,
        "tier": tier,
        "local_only": local_only,
        "economy": economy,
        "priority": priority,
        "budget_usd": budget,
        "exclude": [out] if out else [],
    }
    client = open_client()
    if estimate:
        _say_estimate(client.reviews.estimate(places, questions, **options), as_json)
        return
    with Bar(client, out) as bar:
        started = client.reviews.start(places, questions, on_read=bar.reading, **options)
        if not detach:
            bar.follow(started)
    if detach and not as_json:
        say(started.id)
        tell(f"`uptier reviews wait {started.id} --out FILE` follows it, and writes its table.")
    elif detach:
        say_json(started.show())
    else:
        conclude(started, out, as_json)


def _say_estimate(estimate: "Estimate", as_json: bool) -> None:
    if as_json:
        say_json(estimate)
        return
    say(
        f"Documents: {estimate.documents:,}"
        + (f" ({estimate.unreadable:,} unreadable)" * bool(estimate.unreadable))
    )
    say(f"Cells to pay for: {estimate.cells:,}\nCost: about {usd(estimate.first_look_usd)}")
    if estimate.second_look_usd:
        most_usd = estimate.first_look_usd + estimate.second_look_usd
        say(f"Should every document need a second look, one tier up: about {usd(most_usd)}")


def list_(
    user: ByUser = None, limit: Annotated[int, Option(help="How many.")] = 20, as_json: Json = False
) -> None:
    """List the latest reviews."""
    found = open_client().reviews.latest(user=user, limit=limit)
    if as_json:
        say_json(found)
        return
    rows = (
        (
            each.id,
            each.status,
            f"{each.created_at.astimezone():%Y-%m-%d %H:%M}",
            f"{each.documents_done:,} of {each.documents:,}",
            usd(each.cost_usd),
        )
        for each in found
    )
    say_table(["REVIEW", "STATUS", "STARTED", "DOCUMENTS", "COST"], rows)


def wait(review_id: ReviewId, out: Out = None, as_json: Json = False) -> None:
    """Follow a review to its end, and give its table."""
    from uptier.review.export import check_place
    from uptier_workers.cli.review_progress import Bar, conclude

    if out:
        check_place(out)
    client = open_client()
    found = client.reviews.get(review_id)
    with Bar(client, out) as bar:
        bar.follow(found)
    conclude(found, out, as_json)


def export(review_id: ReviewId, out: Out = None, as_json: Json = False) -> None:
    """Give a review's table as it stands now."""
    from uptier_workers.cli.review_progress import present

    present(open_client().reviews.get(review_id), out, as_json)


def verify(review_id: ReviewId, file: File, question: Asked, by: By = None, as_json: Json = False) -> None:
    """Vouch for a cell as it stands."""
    found = open_client().reviews.get(review_id)
    _say_cell(question, found.verify(_position(found, file), question, by=by), as_json)


def correct(
    review_id: ReviewId,
    file: File,
    question: Asked,
    value: Annotated[str | None, Argument(metavar="[VALUE]", help="As you would write it.")] = None,
    status: Annotated[str, Option(help="Or, with no value, 'not present' or 'unclear'.")] = "found",
    unit: Annotated[str | None, Option(help="Of a number, unless the value has it.")] = None,
    note: Annotated[str | None, Option(help="Why.")] = None,
    by: By = None,
    as_json: Json = False,
) -> None:
    """Put your own answer in a cell. It stays when the review is run again."""
    found = open_client().reviews.get(review_id)
    cell = found.correct(
        _position(found, file),
        question,
        value=value,
        status=cast("Said", status),
        unit=unit,
        note=note,
        by=by,
    )
    _say_cell(question, cell, as_json)


def restore(review_id: ReviewId, file: File, question: Asked, as_json: Json = False) -> None:
    """Take back a verification or a correction."""
    found = open_client().reviews.get(review_id)
    _say_cell(question, found.restore(_position(found, file), question), as_json)


def _position(found: "Review", file: str) -> int:
    from uptier.documents.layout import plain
    from uptier.errors import NotFoundError, unknown

    names = list[str]()
    for row in found.rows():
        if row.file == plain(file):
            return row.position
        names.append(row.file)
    raise NotFoundError(unknown("file", file, names))


def _say_cell(question: str, cell: "Cell | None", as_json: bool) -> None:
    from uptier_workers.cli.review_progress import lines_of

    say_json(cell) if as_json else say("\n".join(lines_of(question, cell)))


def retry(review_id: ReviewId, budget: Budget = None, as_json: Json = False) -> None:
    """Go on with a review that has failed or run out of money."""
    found = open_client().reviews.get(review_id)
    found.retry(budget_usd=budget)
    say_json(found.show()) if as_json else say(f"{found.id} {found.progress().status}")


def cancel(review_id: ReviewId, as_json: Json = False) -> None:
    """Stop a review. The cells that are answered stay."""
    found = open_client().reviews.get(review_id)
    found.cancel()
    say_json(found.show()) if as_json else say(f"{found.id} {found.progress().status}")


COMMANDS = (review,)
REVIEWS_COMMANDS = (list_, wait, export, verify, correct, restore, retry, cancel)
