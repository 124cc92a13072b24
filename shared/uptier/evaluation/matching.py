"""Whether an answer holds an expected one: as whole words and whole numbers, however they are written."""

import re
import unicodedata
from decimal import Context, Decimal

_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_KOREAN_SCALES = {"천만": 7, "백만": 6, "천": 3, "만": 4, "억": 8}
_HANGUL = "가-힣"
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"  # kana and ideographs, whose words have no spaces between them
_LETTER = rf"[^\W\d_{_HANGUL}{_UNSPACED}]"
_TOKEN = re.compile(
    rf"""
    \d+(?:-\d+){{2,}} | \d+(?:/\d+){{2}} | \d+(?:\.\d+){{2,}} | \d+(?::\d\d)+   # a date, version or time
    | (?P<minus> (?<![\w%)]) - [$€£¥₩]? )?
      (?P<number> (?: \d{{1,3}} (?:,\d{{3}})+ (?!\d) | \d+ ) (?:\.\d+)? | (?<![\w.]) \.\d+ )
      (?: \ (?P<scale> {"|".join(_SCALES)} ) \b | (?P<korean_scale> {"|".join(_KOREAN_SCALES)} ) )?
    | {_LETTER} (?: {_LETTER} | \d )* (?: \+\+ | \# )?
    | [{_HANGUL}]+
    | [{_UNSPACED}]
    """,
    re.VERBOSE,
)
_LIST_NUMBER = re.compile(r"(?m)^[ \t]*\d{1,2}[.)] +(?=\S)")
_DASHES = str.maketrans("\u2010\u2212\u2013", "---")
_PARTICLES = (
    "은|는|이|가|을|를|의|에|서|에게|께|로|으로|와|과|랑|도|만|뿐|부터|까지|보다|처럼|나|라|라고|라는|며|고|"
    "다|요|예요|에요|야|죠|지만|입니다|인|인데|임|였|었|습니다|어요|네요"
)


def tokens_of(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_DASHES)
    return [_number(match) if match["number"] else match[0] for match in _TOKEN.finditer(plain)]


def holds(answer: str, expected: str) -> bool:
    if len(_LIST_NUMBER.findall(answer)) > 1:
        answer = _LIST_NUMBER.sub("", answer)
    wanted = " ".join(tokens_of(expected))
    # Korean is spaced in many ways, and its particles join the word before them.
    pattern = re.sub(rf"(?<=[{_HANGUL}])(?:\\ )?(?=[{_HANGUL}])", " ?", re.escape(wanted))
    return bool(re.search(rf" {pattern}(?:{_PARTICLES}){{0,3}} ", f" {' '.join(tokens_of(answer))} "))


def _number(match: re.Match[str]) -> str:
    """One spelling for each value."""
    exponent = _SCALES.get(match["scale"]) or _KOREAN_SCALES.get(match["korean_scale"], 0)
    digits = match["number"].replace(",", "")
    value = Decimal(f"{digits}e{exponent}").normalize(Context(prec=len(digits)))
    return f"{'-' if match['minus'] and value else ''}{value:f}"
