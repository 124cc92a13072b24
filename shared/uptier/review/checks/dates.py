"""Dates as contracts write them, in English and Korean, and the dates that a period leads to."""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from uptier.review.checks.amounts import Amount
from uptier.review.checks.numerals import ORDINAL, number_of

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LAST_YEAR_OF_THIS_CENTURY = 60
"""5/1/60 is in 2060, and 5/1/61 in 1961."""

_MONTH = (
    r"(?<![a-z])(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])"
)
_TH = r"(?: ?(?:s ?t|n ?d|r ?d|t ?h)(?![a-z]))?"
_DAY = rf"(?<![\d$])(?P<day>\d\d?(?!\d)|\b{ORDINAL}|\blast|\bend){_TH}(?: \(\d\d?{_TH}\)|\))?"
_GAP = r"[ ,._\[\]]{0,8}"
_WEEKDAY = r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day,? )?"
_OF = rf"{_GAP}(?:(?:calendar )?day )?(?:of)?{_GAP}{_WEEKDAY}"
_YEAR = r"(?P<year>(?:1[89]|2[01])\d\d|'\d\d)(?!\d)"
_IN_YEAR = rf"{_GAP}(?:(?:day )?of |in the year (?:of )?|A\.D\.,? )?{_YEAR}"
_KOREAN_DAY = r"(?P<month>\d\d?) ?[월月] ?(?:(?P<day>\d\d?|말) ?[일日]|(?P<last>말))"
_FORMS = [
    re.compile(form, re.I)
    for form in (
        r"(?<![\d.])(?P<year>[12]\d{3}|'\d\d) ?(?P<by>[-./]) ?"
        r"(?P<month>\d\d?) ?(?P=by) ?(?P<day>\d\d?)(?!\d)",
        rf"(?<!\d)(?P<year>\d{{4}}|\d\d) ?[년年] ?{_KOREAN_DAY}",
        rf"{_MONTH}{_GAP}(?:the )?{_DAY}{_IN_YEAR}",
        rf"{_DAY}{_OF}{_MONTH}{_IN_YEAR}",
        rf"(?<!\d)(?P<day>\d\d?)[-/]{_MONTH}[-/](?P<year>\d{{4}}|\d\d)(?!\d)",
        rf"{_MONTH}[-/](?P<day>\d\d?)[-/](?P<year>\d{{4}}|\d\d)(?!\d)",
        r"(?<![\d./-])(?P<a>\d\d?) ?(?P<by>[-/]) ?(?P<b>\d\d?) ?(?P=by) ?(?P<year>\d{4}|\d\d)(?![\d/])",
        r"(?<![\d.])(?P<a>\d\d?)(?P<by>\.) ?(?P<b>\d\d?)\. ?(?P<year>(?:19|20)\d\d)(?!\d)",
        r"(?<![\d.])(?P<year>\d\d)\. ?(?P<month>\d\d?)\. ?(?P<day>\d\d?)(?=\.? ?[가-힣~])",
        rf"{_MONTH}{_IN_YEAR}",
        r"(?<!\d)(?P<year>\d{4}) ?[년年] ?(?P<month>\d\d?) ?[월月]",
        r"(?<![\d.-])(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)(?![\d-])",
        rf"{_MONTH}\.? {_DAY}(?![,.]?\d| ?%| days)",
        rf"{_DAY}{_OF}(?!(?-i:may)){_MONTH}",
        rf"(?<!\d){_KOREAN_DAY}",
        r"(?<![\d,.])(?P<year>(?:19|20)\d\d) ?년도?",
    )
]
_COMPACT = re.compile(
    r"(?<![\w$€£¥₩.,-])(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)(?![\da-zA-Z-]|[.,]\d| ?원)"
)


class Day(NamedTuple):
    """A date, or as much of one as is written."""

    year: int | None
    month: int | None
    day: int | None

    @property
    def whole(self) -> date | None:
        return date(self.year, self.month, self.day) if self.year and self.month and self.day else None

    def is_part_of(self, other: "Day") -> bool:
        return all(mine in (None, theirs) for mine, theirs in zip(self, other, strict=True))


class Written(NamedTuple):
    text: str
    start: int
    readings: tuple[Day, ...]
    """Several where day and month could be either way round. The month-first one leads."""


def dates_in(text: str) -> tuple[list[Written], str]:
    """The dates of a `plain` text, in order, and the text with them blanked."""
    found: list[Written] = []

    def take(match: re.Match[str]) -> str:
        readings = tuple(dict.fromkeys(filter(None, _readings(match.groupdict()))))
        if not readings:
            return match[0]
        found.append(Written(match[0], match.start(), readings))
        return ";" * len(match[0])

    for form in _FORMS:
        text = form.sub(take, text)
    return sorted(found, key=lambda written: written.start), text


def compact_dates(text: str) -> Iterator[Written]:
    """Such as 20210601. It may as well be an amount, so `dates_in` leaves it alone."""
    for match in _COMPACT.finditer(text):
        if day := _readings(match.groupdict())[0]:
            yield Written(match[0], match.start(), (day,))


def with_years(dates: list[Written]) -> Iterator[Written]:
    """In "from 1 March to 31 December 2024", a date takes its year from its neighbour."""
    for index, written in enumerate(dates):
        yield written
        year, month, day = written.readings[0]
        for neighbour in () if year else dates[max(0, index - 1) : index + 2]:
            if dated := _day(neighbour.readings[0].year, month, day):
                yield written._replace(readings=(dated,))


def reached_from(start: date, period: Amount) -> set[date]:
    """A period after or before `start`, with `start` itself counted or not."""
    reached = set()
    for sign in (1, -1):
        with suppress(OverflowError, ValueError):  # beyond the calendar
            if end := _moved(start, period, sign):
                reached |= {end, end - timedelta(sign)}
    return reached


def _moved(start: date, period: Amount, sign: int) -> date | None:
    count = period.value * {"years": 12, "weeks": 7}.get(period.unit or "", 1)
    if count <= 0 or count != int(count):
        return None
    steps = sign * int(count)
    if period.unit in ("days", "weeks"):
        return start + timedelta(steps)
    if period.unit in ("months", "years"):
        year, month = divmod(start.year * 12 + start.month - 1 + steps, 12)
        return date(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))
    if period.unit == "business days":
        weeks, rest = divmod(int(count) - 1, 5)
        days = (start + timedelta(sign * (7 * weeks + n)) for n in range(1, 8))
        return [day for day in days if day.weekday() < calendar.SATURDAY][rest]
    return None


def _readings(parts: dict[str, str | None]) -> list[Day | None]:
    year = _year(parts.get("year"))
    if (a := parts.get("a")) and (b := parts.get("b")):
        return [_day(year, int(a), int(b)), _day(year, int(b), int(a))]
    name, day = parts.get("month"), parts.get("day") or parts.get("last")
    month = None if not name else int(name) if name.isdigit() else _MONTHS.index(name[:3].casefold()) + 1
    if day and day.lower() in ("last", "end", "말") and month and month <= len(_MONTHS):
        return [_day(year, month, calendar.monthrange(year or 2001, month)[1])]
    return [_day(year, month, int(number_of(day)) if day else None)]


def _year(digits: str | None) -> int | None:
    if not digits:
        return None
    year = int(digits.lstrip("'"))
    return year if year >= 100 else year + (2000 if year <= _LAST_YEAR_OF_THIS_CENTURY else 1900)


def _day(year: int | None, month: int | None, day: int | None) -> Day | None:
    """None if the calendar has no such day."""
    try:
        date(year or 2000, 1 if month is None else month, 1 if day is None else day)
    except ValueError:
        return None
    return Day(year, month, day)
