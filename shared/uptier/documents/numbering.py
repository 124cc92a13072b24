"""The numbers that a word processor or a browser puts before paragraphs. Quotes cite clauses by them."""

import re
from dataclasses import dataclass, field

_SERIES = {
    "ganada": "가나다라마바사아자차카타파하",
    "chosung": "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ",
    "circledGanada": "㉮㉯㉰㉱㉲㉳㉴㉵㉶㉷㉸㉹㉺㉻",
    "circledChosung": "㉠㉡㉢㉣㉤㉥㉦㉧㉨㉩㉪㉫㉬㉭",
    "circledLowerLetter": "".join(map(chr, range(0x24D0, 0x24EA))),
    "circledUpperLetter": "".join(map(chr, range(0x24B6, 0x24D0))),
    "decimalEnclosedCircle": "".join(map(chr, range(0x2460, 0x2474))),
    "decimalEnclosedParen": "".join(map(chr, range(0x2474, 0x2488))),
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
}
_DIGITS = {"koreanDigital": "영일이삼사오육칠팔구", "ideographDigital": "零一二三四五六七八九"}
_COUNTED = {"koreanCounting": "일이삼사오육칠팔구십", "chineseCounting": "一二三四五六七八九十"}
_ROMAN = {"M": 1000, "CM": 900, "D": 500, "CD": 400, "C": 100, "XC": 90, "L": 50, "XL": 40}
_ROMAN |= {"X": 10, "IX": 9, "V": 5, "IV": 4, "I": 1}
_WORDS = {
    "cardinalText": "One Two Three Four Five Six Seven Eight Nine Ten Eleven Twelve Thirteen Fourteen "
    "Fifteen Sixteen Seventeen Eighteen Nineteen Twenty",
    "ordinalText": "First Second Third Fourth Fifth Sixth Seventh Eighth Ninth Tenth Eleventh Twelfth "
    "Thirteenth Fourteenth Fifteenth Sixteenth Seventeenth Eighteenth Nineteenth Twentieth",
}
_MAX_SPELLED = 3999
BULLET = "•"


def numeral(number: int, style: str) -> str:
    """`style` has Word's names. A number that the style cannot spell is given in digits."""
    if style == "none":
        return ""
    if not 0 < number <= _MAX_SPELLED:
        return str(number)
    if style in ("upperRoman", "lowerRoman"):
        letters = ""
        for sign, value in _ROMAN.items():
            times, number = divmod(number, value)
            letters += sign * times
        return letters if style == "upperRoman" else letters.lower()
    if style in ("upperLetter", "lowerLetter"):
        rounds, place = divmod(number - 1, 26)
        return chr(place + ord("A" if style == "upperLetter" else "a")) * (rounds + 1)
    if style in _DIGITS:
        return "".join(_DIGITS[style][int(digit)] for digit in str(number))
    if style in _COUNTED and number < 100:
        (tens, ones), signs = divmod(number, 10), ["", *_COUNTED[style]]
        return (signs[tens] if tens > 1 else "") + (signs[10] if tens else "") + signs[ones]
    if style == "ordinal":
        ending = None if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10)
        return f"{number}{ending or 'th'}"
    series = _SERIES.get(style) or _WORDS.get(style, "").split()
    if number <= len(series):
        return series[number - 1]
    return f"{number:02}" if style == "decimalZero" else str(number)


@dataclass(frozen=True, slots=True)
class Level:
    pattern: str
    """Such as "제%1조" or "%1.%2", where %1 is the number of the first level."""
    style: str = "decimal"
    start: int = 1
    is_legal: bool = False
    """The levels above are shown in digits: Article II has a Section 2.1."""
    restarts_after: int | None = None
    """Only so many of the top levels restart it. Otherwise all above it do."""


@dataclass
class Outline:
    """The count at each level of one list."""

    counts: dict[int, int] = field(default_factory=dict)

    def next(self, levels: dict[int, Level], depth: int) -> str:
        if not (level := levels.get(depth)):
            return ""
        for above in range(depth):
            if above in levels:
                self.counts.setdefault(above, levels[above].start)
        self.counts[depth] = self.counts.get(depth, level.start - 1) + 1
        for below, each in levels.items():
            if below > depth and (each.restarts_after is None or depth < each.restarts_after):
                self.counts.pop(below, None)
        if level.style == "bullet":
            return BULLET

        def shown(match: re.Match[str]) -> str:
            if not (cited := levels.get(at := int(match[1]) - 1)):
                return ""
            in_digits = level.is_legal and cited.style != "decimalZero"
            return numeral(self.counts.get(at, cited.start), "decimal" if in_digits else cited.style)

        return re.sub(r"%(\d)", shown, level.pattern)
