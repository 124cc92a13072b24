"""From a model's answers to a cell: nothing is believed that the document does not bear out."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from uptier.errors import CheckError
from uptier.review.checks.quotes import Original
from uptier.review.checks.values import checked_value, yes_or_no
from uptier.review.parts import Span
from uptier.review.prompts import Answer
from uptier.review.retrieval.passages import Passages
from uptier.review.small_models import LIKELY_PASSAGES
from uptier_schemas.documents import Document
from uptier_schemas.reviews import Cell, Question, Quote

_SHOWN_CHARS = 200
_MOST_QUOTES = 12
_STRUCK = "Struck-out words or a comment are left out of the quote."


class Finding(NamedTuple):
    """What one tier makes of a question."""

    cell: Cell
    doubt: str | None = None
    """Why a higher tier should be asked, as the ledger will say it."""


_ABSENT = Finding(Cell(status="not present"))


def no_answer(why: str) -> Finding:
    return Finding(Cell(status="needs review", note=why), "no answer")


class Examiner:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._original = Original(document)

    @cached_property
    def passages(self) -> Passages:
        return Passages(self.document.text)

    def check(self, question: Question, answer: Answer, shown: Span, is_small_model: bool) -> Finding:
        is_no = question.type == "yes/no" and yes_or_no(answer.value) == "No"
        if answer.status == "found" and is_no and not answer.quotes:
            return _ABSENT
        quotes, faults = self._verify(answer.quotes, shown)
        if answer.status == "not present":  # a small model has to copy some sentence, whatever it answers
            return overlooked(quotes) if quotes and not is_small_model else _ABSENT
        if answer.status == "unclear":
            note = f"The model was unsure: “{answer.value[:_SHOWN_CHARS]}”" if answer.value else None
            return Finding(Cell(status="unclear", quotes=quotes, note=note), "unclear")
        texts = [quote.text for quote in quotes]
        try:
            if faults or not quotes:
                raise CheckError(faults[0] if faults else "It gave no quote.")
            if is_small_model and not self._is_on_topic(question, quotes[0]):
                raise CheckError("Its quote seems to be about something else.")
            value, unit, note = checked_value(question, answer.value, texts)
        except CheckError as error:
            note = f"The model answered “{answer.value[:_SHOWN_CHARS]}”. {error}"
            return Finding(Cell(status="needs review", quotes=quotes, note=note), "failed check")
        if any(self._original.markup.touches(quote.start, quote.end) for quote in quotes):
            note = f"{note} {_STRUCK}" if note else _STRUCK
        return Finding(Cell(status="found", value=value, unit=unit, quotes=quotes, note=note))

    def _is_on_topic(self, question: Question, quote: Quote) -> bool:
        best = self.passages.ranked(question)[:LIKELY_PASSAGES]
        quoted = (each for each in best if each.start < quote.end and quote.start < each.end)
        return any(each.score > best[0].score / 2 for each in quoted)

    def _verify(self, quotes: Sequence[str], shown: Span) -> tuple[tuple[Quote, ...], list[str]]:
        verified, faults = list[Quote](), []
        for quote in quotes[:_MOST_QUOTES]:
            try:
                verified += self._original.verify(quote, shown)
            except CheckError as error:
                faults.append(str(error))
        return _distinct(verified), faults

    def weigh(self, question: Question, findings: Sequence[Finding]) -> Finding:
        """One finding from those of the parts that were read, the likeliest first."""
        found = [each.cell for each in findings if each.cell.status == "found"]
        doubted = [each for each in findings if each.doubt]
        if found and (not doubted or any(map(settles, found))):
            return _agreed(question, found)
        if doubted:
            return doubted[0]
        if passage := self.passages.likely(question):
            return overlooked((self._original.cite(passage.start, passage.end),))
        return _ABSENT

    def settle(self, cell: Cell, tier: str) -> Cell:
        if cell.status == "not present" and (gaps := self.document.gaps):
            note = f"Not in what could be read. Unread: {'; '.join(gaps)}."
            return Cell(status="needs review", tier=tier, note=note)
        return cell.model_copy(update={"tier": tier})


def settles(cell: Cell) -> bool:
    """Whether the other parts of the document may go unread. A "No" may have its exception in any."""
    return cell.status == "found" and cell.value != "No"


def overlooked(quotes: tuple[Quote, ...]) -> Finding:
    note = "The model found nothing, but this may bear on it."
    return Finding(Cell(status="needs review", quotes=quotes, note=note), "likely passage")


def _agreed(question: Question, found: Sequence[Cell]) -> Finding:
    values = list(dict.fromkeys(" ".join(filter(None, (each.value, each.unit))) for each in found))
    quotes = _distinct([quote for each in found for quote in each.quotes])
    if len(values) == 1:
        return Finding(found[0].model_copy(update={"quotes": quotes}))
    if question.type == "text":
        return Finding(found[0].model_copy(update={"quotes": quotes, "value": "; ".join(values)}))
    note = f"Parts of the document give different answers: {'; '.join(values)}."
    return Finding(Cell(status="unclear", quotes=quotes, note=note), "unclear")


def _distinct(quotes: Sequence[Quote]) -> tuple[Quote, ...]:
    return tuple({(each.start, each.end): each for each in quotes}.values())[:_MOST_QUOTES]
