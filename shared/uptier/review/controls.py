"""What the client does with reviews: price one, start it, follow it, and read its table."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, TypedDict, Unpack

from pydantic import ValidationError
from pydantic_core import to_json

from uptier.actors import actor_of
from uptier.config import explain
from uptier.documents.sources import Source, find_sources, sampled
from uptier.errors import RefusedError
from uptier.intake import parse_job
from uptier.ladder import build_ladder
from uptier.link import Link
from uptier.places import Place
from uptier.review import checking, estimate, intake, readers, table
from uptier.review.export import checked_format, export
from uptier.review.questions import load_questions
from uptier.routing.policy import Standing
from uptier.store import budgets, controls, documents, reviews, uploads
from uptier.store.documents import Owner
from uptier.store.readings import parse_questions
from uptier_schemas.base import Amount, digest, storable
from uptier_schemas.config import Config
from uptier_schemas.decisions import Ready
from uptier_schemas.documents import Document, Upload
from uptier_schemas.keys import Actor
from uptier_schemas.reviews import (
    Cell,
    Estimate,
    Format,
    Question,
    ReviewJob,
    ReviewProgress,
    ReviewReport,
    Row,
    Said,
    Seen,
)

Places = Place | Upload | Iterable[Place | Upload]
Questions = Place | Iterable[str | Mapping[str, Any] | Question]


class Options(TypedDict, total=False):
    """The fields of `ReviewJob`."""

    user: str | None
    sample: int | None
    sample_of: int | None
    tier: str | None
    local_only: bool
    economy: bool
    priority: int
    budget_usd: Amount | None
    exclude: Sequence[Place]


def parse_review(
    places: Places, questions: Questions, options: Options
) -> tuple[ReviewJob, list[Place | Upload]]:
    try:
        job = ReviewJob.model_validate(options)
    except ValidationError as error:
        raise RefusedError(explain(error, ReviewJob, "option")) from None
    if isinstance(questions, str | Path):
        job = job.model_copy(update={"exclude": [*job.exclude, questions]})
    return job, [places] if isinstance(places, str | Path | Upload) else list(places)


def draw(places: Sequence[Place | Source], job: ReviewJob) -> tuple[list[Source], int | None]:
    """The documents to review, and if they are a sample, how many they were drawn from."""
    found = find_sources(places, exclude=job.exclude)
    sources, total = sampled(found, job.sample), max(len(found), job.sample_of or 0)
    return sources, total if len(sources) < total else None


class Reviews:
    def __init__(self, config: Config, link: Link, tenant: str) -> None:
        self._config, self._link, self._tenant = config, link, tenant

    def start(
        self,
        places: Places,
        questions: Questions,
        *,
        on_read: Callable[["Review"], None] = lambda review: None,
        **options: Unpack[Options],
    ) -> "Review":
        """Read the files, setting the workers going on the way. The same call again is the same review."""
        job, sources, standing, stored = self._prepare(places, questions, options)
        self._link.require("own-workers")
        run = self._link.database.run
        limit_usd = run(budgets.set_limit, stored.id, job.budget_usd, self._config.review.budget_usd)
        stored = stored._replace(budget_usd=limit_usd)
        run(reviews.save, stored, [each.name for each in sources])
        review = self.get(stored.id)
        stopped = review._stopped_runs()
        on_read(review)
        for files in intake.stored_files(self._link.database, stored.owner, sources):
            awaited = run(intake.enlist, stored, standing, job.priority, files)
            review._resume(stopped & awaited, limit_usd)
            stopped -= awaited
            on_read(review)
        return review

    def estimate(self, places: Places, questions: Questions, **options: Unpack[Options]) -> Estimate:
        """What `start` would cost, for the cells that are not answered yet. No model is called."""
        _, sources, standing, stored = self._prepare(places, questions, options)
        asked, run = dict(parse_questions(stored.questions)), self._link.database.run
        first, *second = readers.rungs(standing, list(asked.values()))
        seen, unreadable, cells, first_usd, second_usd = set[str](), 0, 0, Decimal(0), Decimal(0)
        for files in intake.stored_files(self._link.database, stored.owner, sources):
            unreadable += sum(not each.document_id for each in files)
            fresh = intake.documents_of(files) - seen
            seen |= fresh
            for document_id, (answered, under_way) in run(reviews.coverage, stored, fresh).items():
                if missing := [each for key, each in asked.items() if key not in {*answered, *under_way}]:
                    text = run(documents.load, stored.owner, document_id).text
                    cells += len(missing)
                    first_usd += estimate.first_look_usd(first, text, missing)
                    second_usd += sum(estimate.second_look_usd(each, text, missing) for each in second)
        return Estimate(
            documents=len(sources),
            unreadable=unreadable,
            cells=cells,
            first_look_usd=first_usd,
            second_look_usd=second_usd,
        )

    def get(self, review_id: str, *, user: str | None = None) -> "Review":
        """A review that was started earlier, by this process or another. With a `user`, only theirs."""
        stored = self._link.database.run(reviews.find, self._tenant, storable(review_id).strip(), user)
        return Review(self._config, self._link, stored)

    def latest(
        self, *, user: str | None = None, before: str | None = None, limit: int = 20
    ) -> list[ReviewProgress]:
        """The newest first, or those `before` a review."""
        last = self.get(before)._stored if before else None
        found = self._link.database.run(
            reviews.latest, self._tenant, user and storable(user), last, max(limit, 0)
        )
        return [self._link.database.run(table.progress, each) for each in found]

    def _prepare(
        self, places: Places, questions: Questions, options: Options
    ) -> tuple[ReviewJob, list[Source], Standing, reviews.Review]:
        """Refuse what can be refused before any server is started."""
        job, given = parse_review(places, questions, options)
        asked = [(readers.key_of(each), each) for each in load_questions(questions)]
        sources, sample_of = draw(self._with_uploads(given, job.user), job)
        local_only = job.local_only or self._config.keeps_local(self._tenant)
        standing = readers.standing_for(self._config, job.tier, local_only, job.economy)
        what = (self._tenant, job.user or "", readers.identity(standing), to_json(asked).decode(), sample_of)
        # Runs keep the terms that they began with, so other terms make another review.
        # A path need not be UTF-8.
        terms, listed = (job.economy, local_only), [ascii((each.name, each.place)) for each in sources]
        review_id = f"rev_{digest(what, terms, listed)[:16]}"
        return job, sources, standing, reviews.Review(review_id, *what)

    def _with_uploads(self, given: list[Place | Upload], user: str | None) -> list[Place | Source]:
        ids = [each.id for each in given if isinstance(each, Upload)]
        found = self._link.database.run(uploads.use, Owner(self._tenant, user or ""), ids) if ids else []
        sources = (Source(each.name, each.id, each) for each in found)
        return [next(sources) if isinstance(each, Upload) else each for each in given]


class Review:
    """A handle on a review. Once its files are read, it goes on without this process."""

    def __init__(self, config: Config, link: Link, stored: reviews.Review) -> None:
        self.id = stored.id
        self._config, self._link, self._stored = config, link, stored

    def __repr__(self) -> str:
        return f"Review({self.id!r})"

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        return tuple(question for _, question in parse_questions(self._stored.questions))

    def progress(self) -> ReviewProgress:
        return self._link.database.run(table.progress, self._current())

    def show(self) -> ReviewReport:
        """Its progress, with its questions and the count of its cells."""
        return self._link.database.run(table.report, self._current())

    def wait(
        self,
        timeout_seconds: float | None = None,
        on_progress: Callable[[ReviewProgress], None] = lambda progress: None,
    ) -> ReviewReport:
        """Block until it has ended or needs a person. A `TimeoutError` leaves it going."""
        began = time.monotonic()
        while True:
            asked_at, progress = time.monotonic(), self.progress()
            if progress.status != "running":
                return self.show()
            on_progress(progress)
            self._need_workers()
            now = time.monotonic()
            if timeout_seconds is not None and now - began >= timeout_seconds:
                raise TimeoutError(f"Review {self.id} is still running after {timeout_seconds:g} s.")
            # A large one is dear to count. But one slow answer must not be waited for ten times over.
            took = now - asked_at
            time.sleep(min(max((now - began) / 20, took, 0.01), max(1, 10 * took)))

    def rows(self, first: int = 0, count: int | None = None) -> Iterator[Row]:
        """As they stand now, one for each file: all of them, or `count` from the position `first`."""
        return table.rows(self._link.database, self._stored, table.span(first, count))

    def source(self, position: int) -> Document:
        """The text of a row's file, to which its quotes' offsets refer."""
        return self._link.database.run(checking.source, self._stored, position)

    def verify(
        self, position: int, question: str, *, by: str | Actor | None = None, seen: Seen | Cell | None = None
    ) -> Cell:
        """Vouch for a cell as it stands. It is refused if that is no longer as it was `seen`."""
        return self._link.database.run(checking.verify, self._stored, position, question, actor_of(by), seen)

    def correct(
        self,
        position: int,
        question: str,
        *,
        value: str | None = None,
        status: Said = "found",
        unit: str | None = None,
        note: str | None = None,
        by: str | Actor | None = None,
    ) -> Cell:
        """Put a person's answer in a cell, in every review that asks this of the same text for this user."""
        said = checking.parse_correction(value=value, status=status, unit=unit, note=note)
        return self._link.database.run(checking.correct, self._stored, position, question, actor_of(by), said)

    def restore(self, position: int, question: str) -> Cell | None:
        """Take back a verification or a correction. Returns the model's answer, if it has given one."""
        return self._link.database.run(checking.restore, self._stored, position, question)

    def export(self, place: Place) -> ReviewReport:
        """Write the table as it stands now to an .xlsx, .csv or .jsonl file, here or on S3."""
        report = self.show()
        export(place, report, self.rows())
        return report

    def export_to(self, stream: IO[bytes], format: Format) -> None:
        """Write the same to a binary stream."""
        with TemporaryDirectory(prefix="uptier-") as scratch:
            self.export(path := Path(scratch, f"review.{checked_format(format)}"))
            with path.open("rb") as file:
                shutil.copyfileobj(file, stream)

    def retry(self, *, budget_usd: Amount | None = None) -> None:
        """Go on with the documents whose runs have failed or are out of money."""
        given_usd = parse_job({"task": "-", "budget_usd": budget_usd}).budget_usd
        self._link.require("own-workers")
        run = self._link.database.run
        limit_usd = run(budgets.set_limit, self.id, given_usd, Decimal(0))
        self._resume(self._stopped_runs() & run(intake.still_awaited, self._stored), limit_usd)

    def cancel(self) -> None:
        """The cells that are answered stay."""
        open_runs = self._link.database.run(reviews.open_runs, self.id, only_stopped=False)
        self._for_each(open_runs, controls.cancel)

    def _need_workers(self) -> None:
        self._link.require("any-workers")

    def _stopped_runs(self) -> set[str]:
        """Only those that a file awaits are worth going on with: the rest would pay for a cell twice."""
        return set(self._link.database.run(reviews.open_runs, self.id, only_stopped=True))

    def _resume(self, run_ids: Iterable[str], budget_usd: Decimal) -> None:
        mend = partial(readers.mended, ladder=build_ladder(self._config))
        self._for_each(run_ids, partial(controls.retry, budget_usd=budget_usd, mend=mend, insist=True))

    def _for_each(self, run_ids: Iterable[str], act: Callable[..., Any]) -> None:
        database, woken = self._link.database, list[Ready]()
        for run_id in run_ids:
            with suppress(RefusedError):  # it has ended, or another command got there first
                woken += database.run(act, self._stored.tenant, run_id) or []
        self._link.dispatch(woken)

    def _current(self) -> reviews.Review:
        return self._link.database.run(reviews.find, self._stored.tenant, self.id)
