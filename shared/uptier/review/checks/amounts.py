"""Sums of money, percentages, periods and counts, each with its unit."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from uptier.review.checks.numerals import ORDINAL, Numeral, number_of, numerals_in

DOLLARS = "$"
"""Of no stated country."""
DOLLAR_CODES = ("USD", "CAD", "AUD", "NZD", "HKD", "SGD", "TWD")
_OTHER_CODES = "AED BRL CZK DKK HUF IDR ILS MXN MYR NOK PHP PLN RUB SAR SEK THB VND ZAR"
_CURRENCIES = {
    "USD": r"U\.?S\.? ?D?\.? ?\$|(?:U\.?S\.?|United States|American) dollars?|미화|미국 ?달러",
    "CAD": r"(?:C|CA|CAD|CDN|Can)\.? ?\$|Canadian dollars?",
    "AUD": r"(?:A|AU|AUD ?)\$|Australian dollars?",
    "NZD": r"NZ ?\$|New Zealand dollars?",
    "HKD": r"HK ?\$|Hong Kong dollars?",
    "SGD": r"SG?\$|Singapore dollars?",
    "TWD": r"NT ?\$",
    DOLLARS: r"\$|dollars?|달러|불(?![가-힣])",
    "EUR": r"€|euros?|유로",
    "GBP": r"£|pounds?(?: sterling)?|sterling|파운드",
    "KRW": r"₩|(?:Korean )?won|원(?![칙본상])|圓",
    "CNY": r"RMB ?¥?|yuan|renminbi|위안",
    "JPY": r"¥|(?:Japanese )?yen|엔",
    "CHF": r"Swiss francs?",
    "INR": r"₹|Rs\.?|rupees?",
} | {code: code for code in _OTHER_CODES.split()}
_MEASURES = {
    "%": r"%p?|per ?cent(?:um)?|percentage points?|퍼센트|프로(?![그젝])",
    "basis points": r"basis points?|bps?",
    "cents": r"cents?|¢|센트",
    "business days": r"(?:business|working|banking|trading)[- ]days?|(?:영업|근무|거래) ?일",
    "days": r"days?|일",
    "weeks": r"weeks?|주일|주간|(?<!\d{3})주(?![당식주소년차의])",
    "months": r"months?|mos?\.|개월|달|월간",
    "years": r"years?|yrs?|anniversary|개?년|주년",
    "hours": r"hours?|hrs?|시간",
    "minutes": r"minutes?|분(?![기의])",
}
_EQUALS = {
    "years": (Decimal(12), "months"),
    "weeks": (Decimal(7 * 24 * 60), "minutes"),
    "days": (Decimal(24 * 60), "minutes"),
    "hours": (Decimal(60), "minutes"),
    "basis points": (Decimal("0.01"), "%"),
    "cents": (Decimal("0.01"), DOLLARS),
}
_UNITS = {
    code: words if code == DOLLARS else f"{words}|{code}" for code, words in _CURRENCIES.items()
} | _MEASURES
_NAMED = {unit: re.compile(words, re.I) for unit, words in _UNITS.items()}
_MONEY = "|".join(_UNITS[code] for code in _CURRENCIES)
_QUALIFIER = (
    "additional|further|successive|consecutive|calendar|full|complete|contract|fiscal|more|subsequent|clear|"
    "renewal|continuous|whole|lease|policy|or"
)
_BEFORE = re.compile(
    rf"(?P<minus>(?<![\w%)])[-△▲]|\b(?:minus|negative) )?"
    rf"(?:(?:(?<![a-z가-힣])|(?=[$€£¥₩]))(?P<unit>{_MONEY}) ?(?P<inner>-|(?<![a-z] )\()?)?\Z",
    re.I,
)
_AFTER = re.compile(
    rf"(?: ?(?:st|nd|rd|th)\b)?[)\]]?[- ]{{0,2}}(?:(?:{_QUALIFIER}),? ){{0,3}}"
    rf"(?P<unit>{'|'.join(_UNITS.values())})(?:(?<![a-z])|(?![a-z]))",
    re.I,
)
_BY_BUSINESS_DAYS = re.compile(r"영업일 ?(?:기준(?:으로)? ?)?\Z")
_ORDINAL_END = re.compile(r"(?:st|nd|rd|th)\b")
_LETTER = re.compile(r"[A-Za-z]-?\Z")
_SHORT_SCALE = re.compile(r"(?:k|mm?|mn|bn?)\b| (?:mm|mn|bn|m)\b", re.I)
_LAST_SCALE = re.compile("thousand|[mb]illion|[만억]", re.I)
_NOUN = re.compile(
    r"\)? (?!(?:and|or|to|of|in|on|at|per|for|by|from|as|if|is|are|the|a|an|shall|will|may|with|each"
    r"|which|that|before|after|prior)\b)"
    r"([a-z]{2,30})\b|\)?(명|개|회|주|배|대|건|톤|평|부|세|매|인)|(x)\b",
    re.I,
)
_RESTATED = re.compile(rf" ?(?:(?:{_MONEY}|{_UNITS['%']})정? ?)?[(\[] ?(?:(?:{_MONEY}) ?)?", re.I)
_REFERENCE = re.compile(
    r"(?:\b(?:(?:section|article|clause|paragraph|exhibit|schedule|page)s?|annex|appendix|(?:foot|end)note"
    r"|(?:no|cl|sec|art|para|p)\.)|§) ?(?:[\d.]+(?:\(\w+\))*,? (?:and |or |to |through )?){0,6}"
    r"(?:\d+\.)*(?:\d+(?:\([a-z]+\))*\()?\Z|(?<![가-힣])(?:제|별표|별지) ?\Z|\d조의?\Z",
    re.I,
)
_REDACTED = re.compile(r"(?:[*_●•] ?[\])]?|\[[^\]]{0,30}\]|XXX)[- ]{0,2}[a-z가-힣]+")
_ANNIVERSARY = re.compile(
    rf"\b({ORDINAL})[- ](?:\([\w ]{{1,6}}\) )?(?:(?:{_QUALIFIER}) )?"
    r"(anniversary|day|month|year)",
    re.I,
)
_ONE = rf"(?:\b(?:an?|each|per|every|any|another|to|next|{_QUALIFIER})[- ]|/)"
_IMPLIED = [
    (re.compile(words, re.I), Decimal(count), unit)
    for words, count, unit in (
        (rf"(?<!semi-)\bannual|{_ONE}year\b|yearly|annum|anniversary", 1, "years"),
        (r"매년|연간|해마다|[연년] ?단위", 1, "years"),
        (rf"{_ONE}month\b|monthly|매월|매달|월 ?단위", 1, "months"),
        (rf"{_ONE}week\b|weekly|매주|일주일", 1, "weeks"),
        (r"\b(?:a|per|each) day\b|daily|하루|매일", 1, "days"),
        (r"\bquarter|분기", 3, "months"),
        (r"semi-?annual|half[- ]year|반년|반기", 6, "months"),
        (r"fortnight", 2, "weeks"),
        (r"보름", 15, "days"),
        (r"절반", 50, "%"),
        (r"\bonce\b", 1, None),
        (r"\btwice\b|\bdouble\b|\bboth\b", 2, None),
        (r"free of charge|royalty[- ]free|\bno (?:charge|cost|fee)|\bnil\b|무상|무료", 0, None),
    )
]


class Amount(NamedTuple):
    value: Decimal
    unit: str | None
    start: int
    end: int
    noun: str | None = None
    """What is counted, where it is no unit that we know: "employees"."""
    reference: bool = False
    """It only names something, as in "Section 5" or "B2B"."""
    restates: Decimal | None = None
    """The number in words just before it, as in "thirty (30)"."""

    def agrees_with(self, other: "Amount") -> bool:
        """A side that names no unit agrees with any."""
        if not (self.unit and other.unit):
            counted = (self.unit or other.unit) and (self.noun or other.noun)
            return self.value == other.value and not counted
        (value, unit), (other_value, other_unit) = self._basic(), other._basic()
        dollars = DOLLARS in (unit, other_unit) and {unit, other_unit} <= {DOLLARS, *DOLLAR_CODES}
        return value == other_value and (unit == other_unit or dollars)

    def _basic(self) -> tuple[Decimal, str | None]:
        factor, unit = _EQUALS.get(self.unit or "", (1, self.unit))
        return self.value * factor, unit


def amounts_in(text: str) -> list[Amount]:
    """Those that `text` spells out, in order. It is `plain`, and its dates are blanked."""
    amounts: list[Amount] = []
    for numeral in numerals_in(text):
        amount = _with_unit(numeral, text, amounts[-1].end if amounts else 0)
        amounts[-1:] = _joined(amounts[-1], amount, text) if amounts else [amount]
    return amounts


def implied_in(text: str, amounts: list[Amount]) -> Iterator[Amount]:
    """What `text` says besides its `amounts`: "annually", "the fifth anniversary"."""
    rest = list(text)
    for amount in amounts:
        if (
            not amount.unit
            and amount.start
            and text[amount.start - 1] + text[amount.end : amount.end + 1] == "()"
        ):
            yield amount._replace(value=-amount.value)  # as accounts write a loss
        if amount.unit == "EUR" and amount.value.as_tuple().exponent == -3:
            yield amount._replace(value=amount.value * 1000)  # 25.000 EUR
        rest[amount.start : amount.end] = " " * (amount.end - amount.start)
    for match in _ANNIVERSARY.finditer(text):
        rest[match.start() : match.end()] = " " * len(match[0])
        yield Amount(number_of(match[1]), _unit(match[2]), *match.span())
    unread = _REDACTED.sub("", "".join(rest))
    for pattern, count, unit in _IMPLIED:
        if found := pattern.search(unread):
            yield Amount(count, unit, *found.span())


def _unit(words: str) -> str:
    return next(unit for unit, pattern in _NAMED.items() if pattern.fullmatch(words))


def _with_unit(numeral: Numeral, text: str, taken: int) -> Amount:
    """The text up to `taken` belongs to the amount before."""
    value, start, end, fraction = numeral
    reference = _REFERENCE.search(text, max(0, start - 60), start)
    if reference and (reference[0].startswith("제") or not _AFTER.match(text, end)):
        return Amount(value, None, start, end, reference=True)
    before = _BEFORE.search(text, max(taken, start - 28), start) if taken <= start else None
    currency = _unit(before["unit"]) if before and before["unit"] else None
    if before and (before["minus"] or before["inner"]) and not text.startswith("-", end):
        value = -value
    if scale := _SHORT_SCALE.match(text, end):
        named = _AFTER.match(text, scale.end())
        if currency or (named and _unit(named["unit"]) in _CURRENCIES):
            value, end = value * number_of(scale[0]), scale.end()
    after = _AFTER.match(text, end)
    unit = _unit(after["unit"]) if after else None
    if before and currency:
        unit = unit if currency == DOLLARS and unit in DOLLAR_CODES else currency
        return Amount(value, unit, before.start(), end)
    if after:
        if unit == "days" and _BY_BUSINESS_DAYS.search(text, max(0, start - 12), start):
            unit = "business days"
        return Amount(value, unit, start, after.end())
    if fraction:
        return Amount(value * 100, "%", start, end)
    noun = _NOUN.match(text, end)
    in_name = bool(_LETTER.search(text, max(0, start - 2), start) or _ORDINAL_END.match(text, end))
    return Amount(value, None, start, end, noun[noun.lastindex or 0] if noun else None, in_name)


def _joined(first: Amount, second: Amount, text: str) -> list[Amount]:
    """Two numbers in a row may be one amount."""
    between = text[first.end : second.start]
    if between.strip() == "분의" and first.value:
        return [Amount(second.value / first.value * 100, "%", first.start, second.end)]
    if second.unit == "cents" and first.unit in (DOLLARS, "USD") and between == " and ":
        return [first._replace(value=first.value + second.value / 100, end=second.end)]
    if between == " and " and not first.unit and "/100" in text[second.start : second.end]:
        return [second._replace(value=first.value + second.value, start=first.start)]
    if (first.unit, second.unit) == ("years", "months") and between.strip() in ("", "and"):
        return [second._replace(value=first.value * 12 + second.value, start=first.start)]
    in_words = not text[first.start : first.end].lstrip("$ ")[:1].isdigit()
    if (
        in_words
        and not first.reference
        and _RESTATED.fullmatch(between)
        and any(map(str.isdigit, text[second.start : second.end]))
    ):
        first = first._replace(unit=first.unit or second.unit, noun=second.noun)
        second = second._replace(unit=second.unit or first.unit)
        if first.agrees_with(second):
            return [second._replace(start=first.start)]
        return [first, second._replace(restates=first.value if first.unit == second.unit else None)]
    if not first.reference and between.strip() in ("-", "~", "to", "or") and not (first.unit and second.unit):
        # The ends of a range share their unit, and in "$1-2 million" their scale.
        scale = _LAST_SCALE.search(text, second.start, second.end)
        if scale and first.value * number_of(scale[0]) < second.value:
            first = first._replace(value=first.value * number_of(scale[0]))
        return [first._replace(unit=first.unit or second.unit), second]
    return [first, second]
