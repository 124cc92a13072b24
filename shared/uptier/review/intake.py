"""Turn files and questions into runs, for just the cells that nobody has paid for yet."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import count
from time import monotonic

from uptier.documents.processes import Loaded, read_all
from uptier.documents.sources import Source
from uptier.routing.policy import Standing
from uptier.store import documents, reviews
from uptier.store.database import Database
from uptier.store.documents import Owner
from uptier.store.query import Connection
from uptier.store.readings import parse_questions
from uptier.store.reviews import File, Review
from uptier.store.submissions import Entry, Submission, Terms, take_turn
from uptier_schemas.decisions import new_id
from uptier_schemas.runs import Job

_FILES_AT_ONCE = 100
_GATHERING_SECONDS = 0.25
_NO_CAP = 2**31 - 1  # its calls are bounded by its parts and questions


def stored_files(database: Database, owner: Owner, sources: Sequence[Source]) -> Iterator[list[File]]:
    """Read and store the documents, and give them a few at a time. A file seen before is not parsed again."""
    known: dict[str, str] = {}

    def is_known(source: str) -> bool:
        if source not in known and (document_id := database.run(documents.read_from, owner, source)):
            known[source] = document_id
        return source in known

    def store(read: Loaded) -> tuple[str | None, str | None]:
        if read.document:
            return database.run(documents.save, owner, read.document, read.digest), read.shortfall
        return None if read.problem else known[read.digest or ""], read.problem

    files, began = list[File](), monotonic()
    with closing(read_all([each for each in sources if not each.upload], is_known)) as loaded:
        for position, source in enumerate(sources):
            document_id, problem = source.upload[2:] if source.upload else store(next(loaded))
            files.append(File(position, source.name, document_id, problem))
            if len(files) == _FILES_AT_ONCE or monotonic() > began + _GATHERING_SECONDS:
                yield files
                files, began = [], monotonic()
    if files:
        yield files


def in_order(review: Review) -> list[str]:
    """The keys of its questions."""
    return list(dict(parse_questions(review.questions)))


def enlist(
    connection: Connection, review: Review, standing: Standing, priority: int, files: Iterable[File]
) -> set[str]:
    """Give each file a run for the questions that are neither answered nor under way.

    Returns the runs that the files await.
    """
    terms = Terms("review", standing.pin, _NO_CAP, _NO_CAP, _NO_CAP, review.budget_usd, review.id)
    files, keys = list(files), in_order(review)
    entries, new = [], []
    with connection.transaction():
        submission = Submission(connection, review.tenant, lambda _: standing.snapshot, lambda *_: terms)
        take_turn(connection, review.tenant)  # or two commands at once would both pay
        covered = reviews.coverage(connection, review, documents_of(files))
        for place, file in enumerate(files):
            if not file.document_id:
                continue
            answered, under_way = covered[file.document_id]
            if missing := [key for key in keys if key not in answered and key not in under_way]:
                job = Job(task=f"Review {file.name}", user=review.user_id or None, priority=priority)
                entries.append(Entry(new_id("run"), job, [], None, standing.local_only, is_promoted=False))
                new.append((entries[-1].run_id, file.document_id, missing))
                under_way.update(dict.fromkeys(missing, entries[-1].run_id))
            files[place] = file._replace(
                awaits=sorted({under_way[key] for key in keys if key not in answered})
            )
        if entries:
            submission.add(entries)
            reviews.add_readings(connection, review, new)
        reviews.set_files(connection, review.id, files)
    return {run_id for file in files for run_id in file.awaits}


def still_awaited(connection: Connection, review: Review) -> set[str]:
    """The runs that its files await, now that other reviews may have answered or taken up their questions."""
    keys, awaited = set(in_order(review)), set[str]()
    for first in count(0, _FILES_AT_ONCE):
        if not (files := reviews.files(connection, review.id, first, _FILES_AT_ONCE)):
            break
        files = [each for each in files if each.awaits]
        covered = reviews.coverage(connection, review, documents_of(files))
        for place, file in enumerate(files):
            answered, under_way = covered[file.document_id or ""]
            if (unanswered := keys - answered) <= under_way.keys():
                files[place] = file._replace(awaits=sorted({under_way[key] for key in unanswered}))
            awaited.update(files[place].awaits)
        reviews.set_files(connection, review.id, files)
    return awaited


def documents_of(files: Iterable[File]) -> set[str]:
    return {each.document_id for each in files if each.document_id}
