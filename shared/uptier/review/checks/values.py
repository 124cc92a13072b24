"""Whether an answer is of its question's type, and its dates and amounts follow from its quotes."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from uptier.errors import CheckError
from uptier.review.checks.amounts import DOLLAR_CODES, DOLLARS, Amount, amounts_in, implied_in
from uptier.review.checks.dates import Day, Written, compact_dates, dates_in, reached_from, with_years
from uptier.review.checks.spelling import plain
from uptier_schemas.reviews import Question

MAX_VALUE_CHARS = 20_000

_YES_NO = re.compile(
    r"\W*(?:(?P<yes>yes|y|true|예|네|있음|있다|있습니다|그렇다|그렇습니다)"
    r"|no|n|false|아니오|아니요|아니다|아닙니다|아님|없음|없다|없습니다)(?:\W*\Z|\s*[,.;:(]| -)",
    re.I,
)
_LIST_NUMBER = re.compile(r"(?:^|(?<=[;:,.] )|(?<=and )|(?<=or ))(?:\(?\d\d?\)|\d\d?\.)(?= \S)")
_NUMBERING = re.compile(
    r"(?:^|(?<=[.;)] ))(?:(?P<label>\(\d\d?\)(?= ?[^\W\d])|\d\d?(?:\.\d\d?)*[.)](?= \D))"
    r"|\d\d?(?:\.\d\d?)+(?= [A-Z가-힣\"“(]))"
)


class Checked(NamedTuple):
    value: str
    unit: str | None = None
    caveat: str | None = None
    """What a reader should know: that its quote can be read in another way too."""


def yes_or_no(value: str) -> str | None:
    word = _YES_NO.match(plain(unicodedata.normalize("NFC", value)))
    return word and ("Yes" if word["yes"] else "No")


def checked_value(question: Question, value: str, quotes: Sequence[str]) -> Checked:
    """The value and unit as a `Cell` holds them, or a `CheckError` that says what is wrong."""
    value = unicodedata.normalize("NFC", value).strip()
    if not value:
        raise CheckError("The answer is empty.")
    if len(value) > MAX_VALUE_CHARS:
        raise CheckError(f"The answer is longer than {MAX_VALUE_CHARS:,} characters.")
    match question.type:
        case "yes/no":
            if not (word := yes_or_no(value)):
                raise CheckError(f"The answer {shown(value)} is neither yes nor no.")
            return Checked(word)
        case "choice":
            return Checked(_choice(value, question.choices))
        case "date":
            return _date(value, _Evidence(quotes))
        case "number":
            return _number(value, _Evidence(quotes))
        case "text":
            return _text(value, _Evidence(quotes))


class _Evidence:
    """The dates and amounts of a cell's quotes."""

    def __init__(self, quotes: Sequence[str]) -> None:
        self.text = " ; ".join(plain(unicodedata.normalize("NFC", quote)) for quote in quotes)

    @cached_property
    def _read(self) -> tuple[list[Written], list[Amount]]:
        dates, rest = dates_in(self.text)
        amounts = _apart_from_numbering(amounts_in(rest), rest)
        return [*with_years(dates), *compact_dates(rest)], [*amounts, *implied_in(rest, amounts)]

    @cached_property
    def _reached(self) -> list[tuple[Written, set[Day]]]:
        dates, amounts = self._read
        periods = {(amount.value, amount.unit): amount for amount in amounts}.values()
        return [
            (
                written,
                {Day(end.year, end.month, end.day) for each in periods for end in reached_from(start, each)},
            )
            for written in {written.readings: written for written in dates}.values()
            for reading in written.readings
            if (start := reading.whole)
        ]

    def source_of_date(self, wanted: Written) -> tuple[Day, str | None]:
        """The reading of `wanted` that follows, and a caveat."""
        stated = [(written, set(written.readings)) for written in self._read[0]]
        found = _among(wanted, stated) or _among(wanted, self._reached)
        if not found:
            raise CheckError(f"The date {wanted.text} does not follow from the quoted text.")
        day, source = min(found, key=lambda each: len(each[1].readings))
        either = " or ".join(str(reading.whole) for reading in source.readings)
        return day, f"The document's {source.text} can mean {either}." if len(source.readings) > 1 else None

    def source_of_amount(self, wanted: Amount, words: str) -> Amount:
        found = [each for each in self._read[1] if not each.reference and wanted.agrees_with(each)]
        if not found:
            raise CheckError(f"The amount {shown(words)} does not follow from the quoted text.")
        return min(found, key=lambda each: (each.unit != wanted.unit, each.unit is None))

    def mentions(self, number: Decimal) -> bool:
        """As anything at all: an amount, a part of a date, or the number of a clause."""
        dates, amounts = self._read
        if any(
            abs(amount.value) == number if amount.reference else amount.value == number for amount in amounts
        ):
            return True
        days = [day for written in dates for day in written.readings]
        return any(number in day for day in days) or any(
            number == day.year for _, reached in self._reached for day in reached
        )

    def doubt_about(self, wanted: Amount, source: Amount) -> str | None:
        if source.unit == DOLLARS and wanted.unit in DOLLAR_CODES and wanted.unit != "USD":
            return f"The quoted text does not say that its dollars are {wanted.unit}."
        if wanted.unit and not source.unit:
            return f"The quoted text gives no unit or scale for {decimal_of(source.value)}."
        for amount in self._read[1]:
            if amount.restates is not None and source.value in (amount.value, amount.restates):
                words, digits = decimal_of(amount.restates), decimal_of(amount.value)
                return f"The document says {words} in words but {digits} in digits."
        return None


def _apart_from_numbering(amounts: list[Amount], text: str) -> list[Amount]:
    """The 3 of "3. Term" is no amount. "2.5 Percent" only looks like a clause's number."""
    numbering = {place: each for each in _NUMBERING.finditer(text) for place in range(*each.span())}
    return [
        amount._replace(unit=None, reference=True)
        if (number := numbering.get(amount.start)) and (number["label"] or not amount.unit)
        else amount
        for amount in amounts
    ]


def _among(wanted: Written, sources: list[tuple[Written, set[Day]]]) -> list[tuple[Day, Written]]:
    return [
        (reading, source)
        for reading in wanted.readings
        for source, days in sources
        if any(map(reading.is_part_of, days))
    ]


def _choice(value: str, choices: Sequence[str]) -> str:
    def bare(text: str) -> str:
        return re.sub(r"""[\s"'“”*]|(?<=[^\W\d])-(?=[^\W\d])""", "", plain(text).casefold()).rstrip(".")

    for spell in (str, bare):
        for choice in choices:
            if spell(choice) == spell(value):
                return choice
    raise CheckError(f"The answer {shown(value)} is not one of the choices.")


def _date(value: str, evidence: _Evidence) -> Checked:
    spelt, rest = dates_in(plain(value))
    dates = [written for written in (*spelt, *compact_dates(rest)) if written.readings[0].whole]
    if len({written.readings for written in dates}) != 1:
        raise CheckError(f"The answer {shown(value)} is not one whole date.")
    day, note = evidence.source_of_date(dates[0])
    return Checked(str(day.whole), caveat=note)


def _number(value: str, evidence: _Evidence) -> Checked:
    text = dates_in(plain(value))[1]
    amounts = [amount for amount in amounts_in(text) if not amount.reference]
    if not amounts or not all(map(amounts[0].agrees_with, amounts)):
        raise CheckError(f"The answer {shown(value)} is not one number.")
    wanted = amounts[0]
    source = evidence.source_of_amount(wanted, value)
    unit = wanted.unit or source.unit or wanted.noun
    if unit == DOLLARS:
        unit = source.unit if source.unit in DOLLAR_CODES else "USD"
    return Checked(decimal_of(wanted.value), unit, evidence.doubt_about(wanted, source))


def _text(value: str, evidence: _Evidence) -> Checked:
    dates, rest = dates_in(plain(value))
    notes = [evidence.source_of_date(written)[1] for written in dates if written.readings[0].month]
    rest = _LIST_NUMBER.sub(lambda match: " " * len(match[0]), rest)
    amounts = amounts_in(rest)
    for amount in amounts:
        words = rest[amount.start : amount.end]
        in_digits = any(map(str.isdigit, words))
        if amount.unit and (in_digits or amount.unit != "%" or re.search("cent|퍼센트|분의", words)):
            notes.append(evidence.doubt_about(amount, evidence.source_of_amount(amount, words)))
        elif amount.unit or amount.reference or not (in_digits or amount.value > 10):
            continue  # "half of it", "Section 5" and "one of the parties" state no figure.
        elif not evidence.mentions(amount.value):
            raise CheckError(f"The number {words} is not in the quoted text.")
    for written in dates:
        if not written.readings[0].month and not evidence.mentions(Decimal(written.readings[0].year or 0)):
            raise CheckError(f"The year {written.text} is not in the quoted text.")
    return Checked(value, caveat=next(filter(None, notes), None))


def decimal_of(number: Decimal) -> str:
    digits = f"{number + 0:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def shown(value: str) -> str:
    words = " ".join(value.split())
    return f'"{words}"' if len(words) <= 60 else f'"{words[:60]}…"'
