"""English and Korean text as the filters read it: in one spelling, a sentence at a time."""

import re
import unicodedata
from itertools import pairwise

Span = tuple[int, int]

_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u00b7\u318d\r", "''\"\"---\n")
_FILLERS = "\u115f\u1160\u3164\uffa0\u034f"  # invisible, although Unicode does not class them as formatting
_SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\be\.g)[.!?。][\"')]?\s+|\n\s*")


def plain(text: str) -> str:
    """Without invisible characters, and with ordinary digits, letters, quotation marks and dashes."""
    text = text.replace("\r\n", "\n").translate(_PUNCTUATION)
    return text if text.isascii() else unicodedata.normalize("NFKC", "".join(map(_plain_char, text)))


def _plain_char(char: str) -> str:
    category = unicodedata.category(char)
    if category == "Cf" or char in _FILLERS or "\ufe00" <= char <= "\ufe0f":
        return ""
    return str(unicodedata.digit(char)) if category == "Nd" else "-" if category == "Pd" else char


def sentences(text: str) -> list[Span]:
    """They cover the text: each has the space that follows it."""
    ends = (match.end() for match in _SENTENCE_END.finditer(text))
    return [(start, end) for start, end in pairwise((0, *ends, len(text))) if start < end]
