"""Give samples their labels: those that the user has, and then a model's, as far as the budget goes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal

from uptier.errands import NoVerdictError
from uptier.errors import NotFoundError, RefusedError
from uptier.places import Place, fetched, published
from uptier.purse import Plan, Purse
from uptier.routing.pipeline import supplied
from uptier.routing.pipeline.appraisal import Appraiser, Finding
from uptier.routing.pipeline.samples import read_records, read_samples, threads_place, write_records
from uptier.routing.pipeline.supplied import Stub
from uptier.teams import DEFAULT_TEAM, rank_of
from uptier_schemas.base import digest
from uptier_schemas.samples import Label, Recording, Sample
from uptier_schemas.suites import LabellingReport


@dataclass(frozen=True, slots=True)
class Asking:
    """How a model labels the samples that have no label otherwise."""

    purse: Purse
    by: Literal["judge", "reask"] = "judge"
    judge_tier: str | None = None
    limit: int | None = None
    threads: Place | None = None
    """The recordings, if they are not beside the samples."""
    on_progress: Callable[[int, int], None] = lambda done, total: None


def label_samples(
    samples: Place,
    out: Place,
    *,
    labels: Place | None = None,
    outcomes: Place | None = None,
    asking: Asking | None = None,
) -> LabellingReport:
    """Write every sample to `out`, with whatever label it had or could be given."""
    with fetched(samples) as source, published(out) as target:
        job = _Labelling(source)
        job.keep_earlier(out)
        for place, match in ((labels, supplied.match_labels), (outcomes, supplied.match_outcomes)):
            if place:
                with fetched(place) as path:
                    job.take(path.name, match(path, job.stubs))
        stopped = job.ask(asking, asking.threads or threads_place(samples)) if asking else None
        write_records(target, job.labelled())
    return job.report(str(out), asking.purse.spent_usd if asking else Decimal(0), stopped)


class _Labelling:
    """Keeps a stub of each sample, and reads samples and recordings from their files as their turns come."""

    def __init__(self, source: Path) -> None:
        if source.is_dir():
            raise RefusedError(f"{source.name} is a folder. Name the file of samples.")
        self._source = source
        self.stubs = [Stub.of(*each) for each in zip(_offsets(source), read_samples(source), strict=True)]
        if not self.stubs:
            raise RefusedError(f"{source.name} holds no samples. `uptier router export` makes them.")
        self._given: dict[str, Label] = {}
        self._found: dict[str, Finding] = {}
        self._skipped = Counter[str]()
        self._unmatched: dict[str, list[str]] = {}
        self._written = Counter[str]()
        self._failed = 0
        self._kept_local = 0

    def keep_earlier(self, out: Place) -> None:
        """Take over the labels in the file that is to be replaced, or refuse if anything would be lost."""
        with suppress(NotFoundError), fetched(out) as path:
            try:
                earlier = read_records(path, Sample)
                self._found = {each.id: Finding(each.label, each.draft) for each in earlier if each.label}
            except (RefusedError, OSError):
                raise RefusedError(
                    f"{out} holds something other than samples. Choose another --out."
                ) from None
        if lost := self._found.keys() - {each.id for each in self.stubs}:
            raise RefusedError(
                f"{out} holds labels for {len(lost):,} samples that are not in {self._source.name}. "
                "Choose another --out, or remove it."
            )

    def take(self, name: str, matches: supplied.Matches) -> None:
        self._given = matches.labels | self._given
        self._skipped += matches.skipped
        if matches.unmatched:
            self._unmatched[name] = matches.unmatched

    def ask(self, asking: Asking, threads: Place) -> str | None:
        known = self._given.keys() | self._found.keys()
        bare = (each for each in self.stubs if not each.has_label and each.id not in known)
        queue = list(islice(_by_whole_runs(bare), asking.limit))
        tiers = asking.purse.intake.snapshots[DEFAULT_TEAM].tiers
        judges = tiers[: rank_of(tiers, asking.judge_tier) + 1] if asking.judge_tier else tiers
        appraiser = Appraiser(tiers, judges, asking.purse.intake.keeps_local)
        appraise = appraiser.reask if asking.by == "reask" else appraiser.judge
        done = 0

        def plan(stub: Stub) -> Plan[None]:
            nonlocal done
            sample = Sample.model_validate_json(_line_at(file, stub.offset))
            try:
                self._found[sample.id] = yield from appraise(sample, recording_of(sample.thread))
            except NoVerdictError as error:
                self._skipped[str(error)] += 1
            else:
                self._kept_local += (sample.local_only or appraiser.keeps_local) and not judges[-1].local
            done += 1

        with self._source.open("rb") as file, _recordings(threads) as recording_of:
            return asking.purse.carry_out(map(plan, queue), lambda: asking.on_progress(done, len(queue)))

    def labelled(self) -> Iterator[Sample]:
        for sample in read_samples(self._source):
            finding = self._found.get(sample.id)
            if given := self._given.get(sample.id):
                finding = Finding(given, supplied.draft_under(given, sample))
            if finding and not sample.label:
                sample = sample.model_copy(update=finding._asdict())
            if sample.label:
                self._written[sample.label.source] += 1
                self._failed += sample.label.failed
            yield sample

    def report(self, out: str, spent_usd: Decimal, stopped: str | None) -> LabellingReport:
        return LabellingReport(
            out=out,
            samples=len(self.stubs),
            labelled=self._written.total(),
            failed=self._failed,
            by_source=self._written,
            kept_local=self._kept_local,
            skipped=self._skipped,
            unmatched=self._unmatched,
            spent_usd=spent_usd,
            stopped=stopped,
        )


def _by_whole_runs(stubs: Iterable[Stub]) -> Iterator[Stub]:
    """One run of every session, then a second of each, and so on. Hashes shuffle alike every time."""
    sessions: dict[str, dict[str, list[Stub]]] = defaultdict(lambda: defaultdict(list))
    for stub in stubs:
        sessions[stub.session][stub.run].append(stub)
    turns = sorted(
        (turn, digest(session), session, run)
        for session, runs in sessions.items()
        for turn, run in enumerate(sorted(runs, key=digest))
    )
    return (stub for *_, session, run in turns for stub in sessions[session][run])


@contextmanager
def _recordings(place: Place) -> Iterator[Callable[[str], Recording]]:
    with ExitStack() as stack:
        try:
            path = stack.enter_context(fetched(place))
        except RefusedError as error:
            advice = "A model needs the threads that `uptier router export` wrote: name them with --threads."
            raise RefusedError(f"{error} {advice}") from None
        recordings = read_records(path, Recording)
        offsets = {each.id: offset for offset, each in zip(_offsets(path), recordings, strict=True)}
        file = stack.enter_context(path.open("rb"))

        @lru_cache(maxsize=16)
        def recording_of(thread: str) -> Recording:
            if thread not in offsets:
                raise NoVerdictError(f"its thread is not in {path.name}")
            return Recording.model_validate_json(_line_at(file, offsets[thread]))

        yield recording_of


def _offsets(path: Path) -> Iterator[int]:
    """Where each record begins."""
    offset = 0
    with path.open("rb") as file:
        for line in file:
            if line.strip():
                yield offset
            offset += len(line)


def _line_at(file: BinaryIO, offset: int) -> bytes:
    file.seek(offset)
    return file.readline().removeprefix(b"\xef\xbb\xbf")
