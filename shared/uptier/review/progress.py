"""What comes next for one document: the cells that are settled, and the calls to make. It is pure."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from uptier.review.findings import Examiner, Finding, overlooked
from uptier.review.rungs import Rung
from uptier.review.survey import Exchange, Survey
from uptier_schemas.decisions import Lookup
from uptier_schemas.reviews import Cell, Question


class Progress(NamedTuple):
    cells: dict[str, Cell]
    lookups: list[Lookup]
    """None are left once every question has its cell."""


def advance(
    examiner: Examiner,
    questions: Mapping[str, Question],
    rungs: Sequence[Rung],
    exchanges: Sequence[Exchange],
    first_reason: str,
) -> Progress:
    """`questions` are those without a cell. Each goes to the first rung, and if in doubt to the next."""
    cells: dict[str, Cell] = {}
    doubts: dict[str, Finding] = {}
    for rung in rungs:
        own = [each for each in exchanges if each.lookup.tier == rung.rank]
        survey = Survey(examiner.document.text, examiner, rung.layout, questions, own)
        reasons = {key: doubts[key].doubt or "" if doubts else first_reason for key in questions}
        findings = {key: _in_view_of(doubts.get(key), each) for key, each in survey.findings().items()}
        doubts = {key: each for key, each in findings.items() if each.doubt and rung is not rungs[-1]}
        cells |= {
            key: examiner.settle(each.cell, rung.tier.name)
            for key, each in findings.items()
            if key not in doubts
        }
        # Doubts wait for each other, so that the dearer tier reads the document once.
        if lookups := survey.lookups(rung.rank, reasons):
            return Progress(cells, lookups)
        if not (questions := {key: questions[key] for key in doubts}):
            break
    return Progress(cells, [])


def _in_view_of(earlier: Finding | None, finding: Finding) -> Finding:
    """A passage that the lower tier has pointed to is not dropped just because the higher one saw nothing."""
    if not (earlier and earlier.cell.quotes) or finding.cell.quotes:
        return finding
    if finding.cell.status == "not present":
        return overlooked(earlier.cell.quotes)
    return finding._replace(cell=finding.cell.model_copy(update={"quotes": earlier.cell.quotes}))
