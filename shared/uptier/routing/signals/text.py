"""Words, figures and sentences, in English and Korean."""

import re
from collections.abc import Iterator
from itertools import islice

HANGUL = re.compile("[가-힣]")
_ENGLISH_WORD = re.compile("[a-z][a-z]{2,}")
_KOREAN_STEM = re.compile("([가-힣][가-힣])[가-힣]*")
_FIGURE = re.compile(r"[0-9][0-9]{0,14}(?:,[0-9]{3}(?![0-9])){0,5}(?:\.[0-9]{1,9})?")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD_OPENER = re.compile(r'[\n\t"(*\[/“]')
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """the and for are but not you all any can had has her his him its our out who how why was were
        with that this these those then than them they their there here what when where which while will
        would could should have been from into about also just some such only very please thanks thank
        hey hello does did doing your mine myself need want like tell give know let make sure help
        following after before each both other
        그리고 그럼 그런데 알려 해줘 주세 있어 있는 대해 대한 어떻 무엇 뭐야 혹시 안녕 감사 다음 싶어""",
    )
)


def clip(text: str, chars: int) -> str:
    """The start and the end of a long text: requests and conclusions are found at either."""
    if len(text) <= chars:
        return text
    head = chars * 2 // 3
    return f"{text[: head - 1]}…{text[head - chars :]}"


def stems(lowered: str) -> set[str]:
    """The starts of the words that carry meaning, so that endings and Korean particles do not matter."""
    english = {word[:4] for word in set(_ENGLISH_WORD.findall(lowered)) - _FILLER}
    return english if lowered.isascii() else english | set(_KOREAN_STEM.findall(lowered)) - _FILLER


def figures(text: str) -> list[str]:
    """The numbers in a text, without separators or zeros at the end of a fraction."""
    found = (each.replace(",", "") for each in _FIGURE.findall(text))
    return [each.rstrip("0").rstrip(".") if "." in each else each for each in found]


def name_words(name: str) -> str:
    """`sendMail_now` as `send mail now`."""
    return _CAMEL_HUMP.sub(" ", name[:64]).lower().replace("_", " ").replace("-", " ")


def values_in(arguments: object, most: int) -> list[str]:
    """The first plain values of nested arguments, clipped."""

    def walk(value: object, depth: int) -> Iterator[str]:
        if not isinstance(value, dict | list):
            yield clip(str(value), 300)
        elif not depth or not value:
            yield ""
        else:
            for each in value.values() if isinstance(value, dict) else value:
                yield from walk(each, depth - 1)

    return [each for each in islice(walk(arguments, 4), most) if each]


def spaced(lowered: str) -> str:
    """With a space before every word."""
    return " " + _WORD_OPENER.sub(" ", lowered)


def phrases(*patterns: str) -> re.Pattern[str]:
    """Any of the patterns, at the start of a word of `spaced` text. A space is found faster than `\\b`."""
    return re.compile(f" (?:{'|'.join(patterns)})")
