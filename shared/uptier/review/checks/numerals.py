"""Numbers as contracts write them: 1,500.25, 1.5 million, twenty-five, 1 1/2, 3억 5천만, 삼억오천만."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_SINO = "일이삼사오육칠팔구"
_VALUES = (
    {word: n for n, word in enumerate(_SMALL.split())}
    | {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
    | {word: n for n, word in enumerate(_ORDINALS.split(), 1)}
    | {"thirtieth": 30}
    | {char: n for digits in (_SINO, "壹貳參四五六七八九") for n, char in enumerate(digits, 1)}
    | {"한": 1, "두": 2, "세": 3, "석": 3, "네": 4, "넉": 4, "다섯": 5, "여섯": 6, "열": 10, "열두": 12}
)
_STEPS = {"십": 10, "拾": 10, "백": 100, "百": 100, "천": 1000, "千": 1000, "阡": 1000, "hundred": 100}
_SCALES = {
    word: 10**power
    for power, words in {
        3: "thousand k",
        4: "만 萬",
        5: "lakh",
        6: "million mm mn m",
        7: "crore",
        8: "억 億",
        9: "billion bn b",
        12: "trillion 조",
    }.items()
    for word in words.split()
}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}

_DIGIT_WORD = "|".join(_SMALL.split()[1:10])
_TO_99 = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[- ]{{0,2}}(?:{_DIGIT_WORD}))?|{_SMALL.replace(' ', '|')})\b"
_TO_999 = rf"(?:(?:{_TO_99}|a)[- ]hundred\b(?:,?[- ](?:and )?{_TO_99})?|{_TO_99})"
_SCALE = r"(?:thousand|lakh|million|crore|billion|trillion)s?\b"
_PART = rf"(?:a|{_DIGIT_WORD})[- ](?:{'|'.join(_PARTS)})s?\b(?![- ]part)"
_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,7}(?!\d)|\d{1,2}(?:,\d\d){1,3},\d{3}(?!\d)|\d{1,24})(?:\.\d{1,12})?"
_STEP = "[십拾백百천千阡]"
_KOREAN_SCALE = r"(?:[만萬](?![큼료기])|[억億]|조(?= ?(?:원|달러|[\d,천백십 ]{1,8}억)))"
_KOREAN_GROUP = rf"{_DIGITS} ?(?:{_STEP} ?{_KOREAN_SCALE}|{_STEP}|{_KOREAN_SCALE})"
_SPELT = f"[{_SINO}십백천만억조壹貳參四五六七八九拾百千阡萬億]"
ORDINAL = rf"(?:(?:twenty|thirty)[- ]?)?(?:{_ORDINALS.replace(' ', '|')}|thirtieth)"

_FORMS = (
    # 3억 5천만
    rf"(?<![\d.]){_KOREAN_GROUP}(?: ?{_KOREAN_GROUP}){{0,8}}(?: ?{_DIGITS}(?= ?(?:원|달러)))?",
    # 1 1/2
    r"(?<![\d./])(?:(?P<whole>\d{1,3})[- ]{1,2})?(?P<over>\d{1,3})/(?P<under>1,000|[1-9]\d{0,4})(?![\d/])",
    # 1.500,25
    r"(?<![\d.,])(?P<european>\d{1,3}(?:(?:\.\d{3}){1,6},\d\d?|(?:\.\d{3}){2,6}|,\d\d?(?= ?[%€])))(?!\d)",
    # EUR 1 000 000
    r"(?:(?<=EUR )|(?<=€ )|(?<=€))\d{1,3}(?: \d{3}){1,4}(?!\d)",
    r"(?<![\d.,])\d{1,3}(?: \d{3}){1,4}(?= ?(?:€|EUR))",
    # 1.5 million
    rf"(?:(?<!\d){_DIGITS}|(?<![\w.])\.\d{{1,12}})(?!\d)(?:[- ]?{_SCALE})?",
    # one-half of one per cent
    rf"\b(?P<part>{_PART}|half\b)(?: of one(?= per)| an?\b)?(?P<of_scale> {_SCALE})?",
    # two hundred and ten; two and a half million; two point five
    rf"\b(?P<words>(?:{_TO_999}|a(?= {_SCALE}))(?: {_SCALE}(?:,? (?:and )?{_TO_999})?){{0,5}})"
    rf"(?:(?:[- ]and[- ](?P<and_part>{_PART})| point(?P<decimals>(?: (?:zero|{_DIGIT_WORD})\b){{1,6}}))"
    rf"(?P<scale> {_SCALE})?)?",
    # 삼억오천만. Its syllables make other words too, so it counts only before a unit.
    r"(?:(?<![가-힣\d])|(?<=[금金]))(?!일금|만일|이 |사원|구원|일원|조원|이주|일일|오일)"
    rf"{_SPELT}{{1,32}}(?:(?<=[만억조천백]) {_SPELT}{{1,32}}){{0,5}}"
    r"(?= ?(?:원|圓|달러|퍼센트|개월|년|주일|분의)| ?일(?![가-힣](?<![간이전내까을로의째])))",
    rf"(?<=분의 ){_SPELT}{{1,3}}?(?![가-힣](?<![을를에로의으]))",
    r"(?<![가-힣])(?:한|두|세|석|네|넉|다섯|여섯|열두|열)(?= ?(?:달(?![러성])|배(?![상송당분정])|시간))",
)
_NUMERAL = re.compile("|".join(_FORMS), re.I | re.A)
_NAMES = sorted([*_VALUES, *_STEPS, *_SCALES], key=len, reverse=True)
_PIECE = re.compile(rf"[\d.]+|{'|'.join(_NAMES)}")


class Numeral(NamedTuple):
    value: Decimal
    start: int
    end: int
    fraction: bool = False


def numerals_in(text: str) -> Iterator[Numeral]:
    """`text` is `plain`."""
    for match in _NUMERAL.finditer(text):
        if match["over"] and int(match["over"]) >= number_of(match["under"]):  # 24/7, 50/50
            yield from (Numeral(number_of(match[part]), *match.span(part)) for part in ("over", "under"))
            continue
        fraction = bool(match["part"] or match["over"]) and not (match["whole"] or match["of_scale"])
        yield Numeral(_value(match), *match.span(), fraction)


def number_of(words: str) -> Decimal:
    """Of digits, words or both: each scale multiplies what stands before it."""
    total = group = Decimal(0)
    last: Decimal | None = None
    for piece in _PIECE.findall(words.lower().replace(",", "")):
        if piece in _STEPS:
            group, last = group + _STEPS[piece] * (1 if last is None else last), None
        elif piece in _SCALES:
            count = group + (last or 0) if group or last is not None else 1
            total, group, last = total + count * _SCALES[piece], Decimal(0), None
        else:
            last = (last or 0) + Decimal(_VALUES.get(piece, piece))
    return total + group + (last or 0)


def _value(match: re.Match[str]) -> Decimal:
    if match["over"]:
        return int(match["whole"] or 0) + Decimal(match["over"]) / number_of(match["under"])
    if match[0].replace(" ", "").isdigit():
        return Decimal(match[0].replace(" ", ""))
    if match["european"]:
        return Decimal(match["european"].replace(".", "").replace(",", "."))
    scale = number_of(match["scale"] or match["of_scale"] or "1")
    if match["part"]:
        return _part(match["part"]) * scale
    if match["and_part"]:
        return (number_of(match["words"]) + _part(match["and_part"])) * scale
    if match["decimals"]:
        decimals = "".join(str(number_of(word)) for word in match["decimals"].split())
        return (number_of(match["words"]) + Decimal(f".{decimals}")) * scale
    return number_of(match[0])


def _part(words: str) -> Decimal:
    *count, part = re.split("[- ]", words.casefold())
    return (number_of("".join(count)) or Decimal(1)) / _PARTS[part.removesuffix("s")]
