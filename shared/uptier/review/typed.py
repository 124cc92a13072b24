"""A value as a person types it, made into one of its question's type."""

import re
from contextlib import suppress

from uptier.documents import layout
from uptier.errors import CheckError, RefusedError
from uptier.review.checks.amounts import DOLLAR_CODES, DOLLARS, Amount, amounts_in
from uptier.review.checks.dates import compact_dates, dates_in
from uptier.review.checks.spelling import plain
from uptier.review.checks.values import checked_value, decimal_of, shown
from uptier_schemas.reviews import Question

_MAX_CHARS = 200
"""Of a date or a number."""
_ASIDE = re.compile(
    r"[\s.,]*(?:\(?[월화수목금토일](?:요일)?\)?|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)?[\s.,]*", re.I
)
_FIGURE = re.compile(r"[.,]?\d(?:[\d.,]*\d)?")
_WELL_GROUPED = re.compile(r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d+)?")
_LOSS = re.compile(r"\((.+)\)")


def typed_value(question: Question, value: str, unit: str | None) -> tuple[str, str | None]:
    """The value and unit as a `Cell` holds them. Nothing is dropped, and nothing is guessed."""
    value, unit = layout.plain(value).strip(), layout.one_line(layout.plain(unit or "")) or None
    if not value:
        raise RefusedError(f'{question.name} needs a value, or the status "not present" or "unclear".')
    if unit and question.type != "number":
        raise RefusedError(f"{question.name} is no number, so it takes no unit.")
    match question.type:
        case "text":
            return value, None
        case "date":
            return _date(question, value), None
        case "number":
            return _number(question, value, unit)
    with suppress(CheckError):
        if question.type == "choice" or value.rstrip(".!").isalpha():
            return checked_value(question, value, []).value, None
    raise _refusal(question, f"one of: {', '.join(question.choices or ('yes', 'no'))}", value)


def _refusal(question: Question, wanted: str, value: str) -> RefusedError:
    return RefusedError(f"{question.name} takes {wanted}. {shown(value)} is not that.")


def _date(question: Question, value: str) -> str:
    text = plain(value) if len(value) <= _MAX_CHARS else ""
    found = dates_in(text)[0] or list(compact_dates(text))
    days = sorted({str(day.whole) for each in found for day in each.readings if day.whole})
    if len(found) != 1 or not days or not _ASIDE.fullmatch(text.replace(found[0].text, "", 1)):
        raise _refusal(question, "one whole date, such as 2024-03-01", value)
    if len(days) > 1:
        raise RefusedError(f"{shown(value)} can mean {' or '.join(days)}. Write one of those.")
    return days[0]


def _number(question: Question, value: str, unit: str | None) -> tuple[str, str | None]:
    text = plain(value) if len(value) <= _MAX_CHARS else ""
    loss = _LOSS.fullmatch(text)  # as accounts write it
    amount = _amount(loss[1] if loss else text)
    if amount is None or (loss and amount.value < 0):
        raise _refusal(question, "one number, such as 1,500.25 or 30 days", value)
    own, given = amount.unit or amount.noun, _unit(unit)
    if own and given and own != given and not (own == DOLLARS and given in DOLLAR_CODES):
        raise RefusedError(f"{shown(value)} has a unit other than {shown(given)}. Give only one.")
    unit = given or own
    return decimal_of(-amount.value if loss else amount.value), "USD" if unit == DOLLARS else unit


def _amount(text: str) -> Amount | None:
    """If that is all that the text says."""
    amounts = amounts_in(text)
    if len(amounts) != 1 or "/" in text or not all(map(_WELL_GROUPED.fullmatch, _FIGURE.findall(text))):
        return None
    [amount] = amounts
    before, after = text[: amount.start].strip(), text[amount.end :].strip().rstrip(".")
    is_sign = before in ("", "+", "금") or (amount.value <= 0 and before in "-△▲")
    is_unit = after in ("", "정", "간", amount.noun, amount.unit)
    return amount if is_sign and is_unit and not amount.reference else None


def _unit(unit: str | None) -> str | None:
    """By its usual name, if it has one: "원" is KRW."""
    amount = _amount(plain(f"1 {unit}")) if unit else None
    return amount.unit if amount and amount.unit and amount.value == 1 else unit
