"""`router eval`: a bundle against labels that it has not seen, period by period, so that drift shows."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import Literal

from uptier.errors import RefusedError
from uptier.routing.bundle import Router
from uptier.routing.pipeline.agreement import agreement, scored_by, thresholds_of
from uptier.routing.pipeline.calibration import Runs, Scored
from uptier_schemas.routing import AgreementReport, Period
from uptier_schemas.samples import Sample

Span = Literal["day", "week", "month"]

SEEN_SESSIONS = "sessions.txt"
"""In a bundle: a digest of each session that shaped its trees or thresholds."""


def digest(session: str) -> str:
    return sha256(session.encode()).hexdigest()[:12]


def track(samples: Sequence[Sample], bundle: str, folder: Path, span: Span) -> AgreementReport:
    router = Router.load(folder)
    has_list = SEEN_SESSIONS in router.manifest.files
    seen = set((folder / SEEN_SESSIONS).read_text().split() if has_list else ())
    scored = scored_by(router, [each for each in samples if digest(each.session) not in seen])
    if not scored:
        raise RefusedError("The bundle was trained on all of these sessions. Export and label newer runs.")
    starts: dict[str, date | None] = {}
    by_start = defaultdict(list)
    for each in scored:  # a run stays whole, in the period of its first call
        by_start[starts.setdefault(each.sample.run, _start(each.sample.at, span))].append(each)
    runs, thresholds = Runs.of(scored), thresholds_of(router.manifest)

    def period(start: date | None, own: Sequence[Scored]) -> Period:
        tradeoff = runs.tradeoff(thresholds, among={each.sample.run for each in own})
        return Period(start=start, agreement=agreement(own), tradeoff=tradeoff)

    return AgreementReport(
        bundle=bundle,
        left_out=len(samples) - len(scored),
        periods=[period(start, by_start[start]) for start in sorted(by_start, key=str)],
        overall=period(None, scored),
    )


def _start(at: datetime | None, span: Span) -> date | None:
    if at is None:
        return None
    day = at.astimezone().date()
    return day - timedelta({"day": 0, "week": day.weekday(), "month": day.day - 1}[span])
