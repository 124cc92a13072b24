"""Reviews, through the HTTP API. Files are found, and questions parsed, on this machine."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Unpack, cast

from uptier.actors import name_of
from uptier.documents.sources import Source
from uptier.intake import parse_budget
from uptier.remote.server import Server, T, path
from uptier.remote.uploads import RemoteUploads
from uptier.review.checking import parse_correction
from uptier.review.controls import Options, Places, Questions, Review, Reviews, draw, parse_review
from uptier.review.questions import load_questions
from uptier.review.questions.entries import as_entry
from uptier.review.table import span
from uptier.store.uploads import Stored
from uptier_schemas.base import Amount, storable
from uptier_schemas.documents import Document, Upload
from uptier_schemas.keys import Actor
from uptier_schemas.reviews import Cell, Estimate, Question, ReviewProgress, ReviewReport, Row, Said, Seen


class RemoteReviews(Reviews):
    def __init__(self, server: Server) -> None:
        self._server = server

    def start(
        self,
        places: Places,
        questions: Questions,
        *,
        on_read: Callable[[Review], None] = lambda review: None,
        **options: Unpack[Options],
    ) -> Review:
        started = self._server.send(ReviewReport, "POST", "reviews", self._body(places, questions, options))
        on_read(review := RemoteReview(self._server, started.id))
        return review

    def estimate(self, places: Places, questions: Questions, **options: Unpack[Options]) -> Estimate:
        return self._server.send(Estimate, "POST", "reviews/estimate", self._body(places, questions, options))

    def get(self, review_id: str, *, user: str | None = None) -> Review:
        where = path("reviews", storable(review_id).strip(), "progress")
        return RemoteReview(self._server, self._server.get(ReviewProgress, where, user=user).id)

    def latest(
        self, *, user: str | None = None, before: str | None = None, limit: int = 20
    ) -> list[ReviewProgress]:
        return list(self._server.pages(ReviewProgress, "reviews", limit, user=user, cursor=before))

    def _body(self, places: Places, questions: Questions, options: Options) -> dict[str, object]:
        job, given = parse_review(places, questions, options)
        asked = [as_entry(each) for each in load_questions(questions)]
        sources, sample_of = draw(
            [_source(each) if isinstance(each, Upload) else each for each in given], job
        )
        files = RemoteUploads(self._server).ids_of(sources, job.user)
        terms = job.model_dump(exclude={"exclude", "sample"}, exclude_defaults=True)
        return terms | {"files": files, "questions": asked, "sample_of": sample_of}


def _source(upload: Upload) -> Source:
    return Source(upload.name, upload.id, Stored(upload.id, upload.name, None, upload.problem))


class RemoteReview(Review):
    """It waits and exports as a local one does, from its progress and its rows."""

    def __init__(self, server: Server, review_id: str) -> None:
        self.id, self._server = review_id, server

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        return self.show().questions

    def progress(self) -> ReviewProgress:
        return self._server.get(ReviewProgress, self._path("progress"))

    def show(self) -> ReviewReport:
        return self._server.get(ReviewReport, self._path())

    def rows(self, first: int = 0, count: int | None = None) -> Iterator[Row]:
        positions = span(first, count)
        return self._server.pages(Row, self._path("rows"), len(positions), cursor=positions.start)

    def source(self, position: int) -> Document:
        return self._server.get(Document, self._path("rows", position, "source"))

    def verify(
        self, position: int, question: str, *, by: str | Actor | None = None, seen: Seen | Cell | None = None
    ) -> Cell:
        shown = seen and seen.model_dump(include=set(Seen.model_fields))
        return self._change(Cell, position, question, "verify", by=name_of(by), seen=shown)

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
        said = parse_correction(value=value, status=status, unit=unit, note=note)
        return self._change(Cell, position, question, "correct", by=name_of(by), **dict(said))

    def restore(self, position: int, question: str) -> Cell | None:
        return self._change(cast("type[Cell | None]", Cell | None), position, question, "restore")

    def retry(self, *, budget_usd: Amount | None = None) -> None:
        self._server.send(
            ReviewProgress, "POST", self._path("retry"), {"budget_usd": parse_budget(budget_usd)}
        )

    def cancel(self) -> None:
        self._server.send(ReviewProgress, "POST", self._path("cancel"))

    def _need_workers(self) -> None:
        """They are the server's to start."""

    def _change(self, kind: type[T], position: int, question: str, action: str, **body: Any) -> T:
        where = self._path("rows", position, action)
        return self._server.send(kind, "POST", where, body | {"question": storable(question)})

    def _path(self, *parts: object) -> str:
        return path("reviews", self.id, *map(str, parts))
