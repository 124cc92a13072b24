"""One spelling for what can be typed, typeset or extracted in several ways."""

import re
import unicodedata
from collections.abc import Callable

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_RAISED_NUMERATOR = re.compile(f"[{_RAISED}]{{1,3}}[/\u2044]")


class _Table(dict[int, str]):
    """For `str.translate`: works out each character once."""

    def __init__(self, spell: Callable[[str], str]) -> None:
        self._spell = spell

    def __missing__(self, code: int) -> str:
        spelt = self[code] = self._spell(chr(code))
        return spelt


def _plain(char: str) -> str:
    kind = unicodedata.category(char)
    if char in _RAISED:  # the mark of a footnote: $500¹ is not $5001
        return " "
    if kind == "Cf" or char in "™℠":
        return ""
    if kind == "Pd" or char == "\u2212":
        return " - " if char in "\u2014\u2015" else "-"
    if char in "\u2018\u2019\u02bc\u00b4`":
        return "'"
    if char in "ㆍᆞ":  # Korean typists use this old vowel as a middle dot.
        return "·"
    spelt = unicodedata.normalize("NFKC", char)
    if "\u2044" in spelt:  # 1½ is not 11/2.
        return " " + spelt.replace("\u2044", "/")
    return f"({spelt})" if "①" <= char <= "⑳" else spelt


_PLAIN = _Table(_plain)
_KEY = _Table(lambda char: "".join(filter(str.isalnum, _plain(char).casefold())))
_ASCII_SIGNS = bytes(code for code in range(128) if not chr(code).isalnum())
_BLANKS = re.compile(r"[ \t]*\n\s*| {2,}")


def plain(text: str) -> str:
    """With ordinary letters, digits, dashes and apostrophes, and single spaces. Tabs still part cells."""
    if not text.isascii():
        text = _RAISED_NUMERATOR.sub(_numerator, text).translate(_PLAIN)
    return _BLANKS.sub(" ", text)


def _numerator(match: re.Match[str]) -> str:
    return f" {unicodedata.normalize('NFKC', match[0][:-1])}/"


def key_of(text: str) -> str:
    """Only the letters and digits, without case. Good for finding a passage, never for judging it."""
    if text.isascii():  # several times faster
        return text.encode().translate(None, _ASCII_SIGNS).lower().decode()
    return text.translate(_KEY)
