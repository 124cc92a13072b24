"""The number of the clause that holds a place in a text. None is better than a wrong one."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

_LONGEST_CLAUSE = 30_000
_ROMAN = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
_ROMANS = [tens + ones for tens in ("", "x", "xx", "xxx") for ones in _ROMAN][1:]
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_SERIES = (
    list(_LETTERS),
    _ROMANS,
    list(_LETTERS.upper()),
    [roman.upper() for roman in _ROMANS],
    [str(n) for n in range(1, 100)],
)

_CANDIDATE = re.compile(
    r"""
    (?=[\dASCEI제부별이본]) (?<![\w.,$/§-])
    (?: (?: (?P<word> ARTICLE|Article|SECTION|Section|CLAUSE|Clause ) [ \t]+ )?
        (?P<number> \d\d? (?:\.\d\d?){0,4}+ | (?<=[ \t]) [IVX]{1,6}+ ) (?P<dot>\.)?+
        (?= [*]{0,2} (?: \s* [-:\u2013\u2014] )? \s* (?:\(\w\)\s*)? [*"“\[]{0,2}
            (?P<title> (?<![\dIVX])[A-Z] | (?<=\s)[가-힣] ) )
      | (?P<annex> (?:EXHIBIT|Exhibit|SCHEDULE|Schedule|ANNEX|Annex|APPENDIX|Appendix|ATTACHMENT|Attachment)
                   [ \t]+ ["“]? (?:[A-Z]|[IVX]{1,5}|\d\d?) (?:[-.]\d\d?)?+ \b )
        (?= ["”*]* [ \t]* (?: \n | [-:\u2013\u2014.]?[ \t]+[A-Z] | [-\u2013\u2014][ \t]*[A-Z] ) )
      | (?P<korean_annex> 부[ ]{0,4}칙 | 별[ ]?[표지첨] (?:[ ]?제?\d+호?)? ) (?![가-힣]|[\]>】][가-힣])
      | (?P<article> 제[ ]?\d+[ ]?조 (?:의[ ]?\d+)?+ )
        (?= [ ]*[(\[【][^\n)\]】]{1,60}[)\]】] (?![에의을를과와은는]\w?\w?\s|[ ]?제[ ]?\d+[ ]?항|[ ]및)
          | [ \t]*\n | [ \t]+(?![(\[【]|제[ ]?\d|및|또는|내지|규정|단서|본문|각[ ]?호|소정|[에의을를][ ]) )
      | (?P<close> IN[ ]WITNESS | In[ ][Ww]itness | (?:이를|본[ ]계약[가-힣 ]{1,12})[ ]증명?하기 )
    )""",
    re.VERBOSE,
)
_REFERS = re.compile(
    r"(?:\b(?:sections?|articles?|clauses?|paragraphs?|exhibits?|schedules?|and|or|of|to|in|under|this|the|with|see|by|"
    r"through|no\.|version|at|than)|[,§법]|및|또는)\Z",
    re.I,
)
_TITLE = re.compile(
    r"[\s*]*(?:(?:[A-Z][\w'\u2019/-]*+|of|and|the|to|for|in|on|&)[,;]? *+){1,8}(?:[.:\n*]|\Z)"
)
_CONTENTS_ENTRY = re.compile(
    r"[^\n]{0,120}?(?:\.{4}|(?:\. ){4}|…{2}|·{4})|[^\n]{0,90}[^\W\d]\)?[ \t]+\d{1,3}[ \t]*\n"
)
_MARKER = re.compile(r"\((\w{1,5})\)|[①-⑳]")
_BEFORE_MARKER = re.compile(r"(?:[.:;]\s+(?:(?:and|or)\s+)?|[.:;]|\n\s*|\s\s)\Z")
_NEW_PARAGRAPH = re.compile(r"[.;][\"”)]?[ \t]*\n\s*\n\s*(?=[^\s(])")


class _Heading(NamedTuple):
    start: int
    label: str | None
    """None where the numbering is in doubt, or has ended."""


def is_contents_entry(text: str, place: int) -> bool:
    """Whether the line goes on from `place` as in a table of contents: to dots, or to a page number."""
    return bool(_CONTENTS_ENTRY.match(text, place))


class Clauses:
    def __init__(self, text: str) -> None:
        self._text = text
        outline = _Outline(text)
        for candidate in _CANDIDATE.finditer(text):
            outline.consider(candidate)
        self._headings = outline.headings

    def holding(self, start: int, end: int) -> str | None:
        """The clause where the span starts, down to the lowest level that holds all of it."""
        index = bisect_right(self._headings, start, key=lambda heading: heading.start) - 1
        if index < 0:
            return None
        begins, label = self._headings[index]
        if label is None or start - begins > _LONGEST_CLAUSE:
            return None
        following = self._headings[index + 1].start if index + 1 < len(self._headings) else end
        last = min(end, following) - 1
        levels = zip(self._levels(begins, start), self._levels(begins, last), strict=False)
        return label + "".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], levels))

    def _levels(self, begins: int, place: int) -> list[str]:
        """The items that are open at `place`: ["(a)", "(ii)"] or [" ②"]."""
        text = self._text
        open_items: list[tuple[list[str], int]] = []
        paragraph, last = "", begins
        for marker in _MARKER.finditer(text, begins, place + 7):
            if marker.start() > place:
                break
            before = text[max(begins, marker.start() - 30) : marker.start()]
            first = marker.start() - last < 8 and before[-1:] in " \t"
            if not marker[1]:
                if not re.match(
                    r" ?[항에의을를과와,~]\s?(?:[에의을를과와]|\s|[①-⑳])",
                    text[marker.end() : marker.end() + 4],
                ) and ord(marker[0]) == (ord(paragraph) + 1 if paragraph else ord(marker[0])):
                    paragraph = marker[0]
                continue
            if not (first or _BEFORE_MARKER.search(before)) or (
                _REFERS.search(before.rstrip()) and ";" not in before[-8:]
            ):
                continue
            opens = first or "\n" in before[len(before.rstrip()) :] or before.rstrip().endswith(".")
            if items := _with_item(open_items, marker[1], opens, text, marker.end()):
                open_items, last = items, marker.end()
            elif opens and any(marker[1] in series for series in _SERIES[:2]):
                open_items = []
        if paragraph:
            return [f" {paragraph}"]
        if _NEW_PARAGRAPH.search(text, last, place + 1):  # It may belong to the item, or follow the list.
            return []
        return [f"({series[index]})" for series, index in open_items]


def _with_item(
    items: list[tuple[list[str], int]], label: str, may_open: bool, text: str, end: int
) -> list[tuple[list[str], int]] | None:
    """The open items once `label` has come, or None if it fits nowhere."""
    # After (h), an (i) is a letter unless (ii) comes before (j).
    following = re.search(r"\((?:ii|j)\)", text[end : end + 3000]) if label == "i" else None
    if not (following and following[0] == "(ii)"):
        for depth, (series, index) in reversed(list(enumerate(items))):
            if series[index + 1 : index + 2] == [label]:
                return [*items[:depth], (series, index + 1)]
    for series in _SERIES:
        if may_open and series[0] == label and all(series is not other for other, _ in items):
            return [*items, (series, 0)]
    return None


@dataclass
class _Outline:
    """Reads what looks like a heading, in order, and keeps what fits the numbering so far."""

    text: str
    headings: list[_Heading] = field(default_factory=list)
    number: tuple[int, ...] = ()
    titled: bool = False
    named: bool = False
    """The top level has a word, as in "Article 4", so a bare "4." is only an item."""
    item: int = 0
    """The last number of a list within the clause."""
    annex: str = ""
    before_annex: tuple[int, ...] = ()

    def consider(self, match: re.Match[str]) -> None:
        before = self.text[max(0, match.start() - 160) : match.start()]
        previous = before.rstrip(" \t\xa0#*[<【")
        starts_line = previous.endswith("\n") or (not previous and match.start() < 160)
        previous = previous.rstrip()
        apart = before.count("\n", len(previous)) > 1
        if (
            _REFERS.search(previous[-12:])
            and not (apart and not match["dot"])
            and not previous.endswith(("; and", "; or"))
        ):
            return
        if is_contents_entry(self.text, match.end()):
            return
        line = previous.rpartition("\n")[2].strip()
        ended = not line or line[-1] in '.:;"”)]다' or line.isupper()
        clear = starts_line and (apart or ended or len(line) < 50)
        if match["number"]:
            self._numbered(match, clear, starts_line or ended or before.endswith("  ") or line[-4:].isupper())
        elif match["close"]:
            self._add(match, None)
        elif match["article"] and (
            clear or line.endswith("다.") or (starts_line and "(" in self.text[match.end() : match.end() + 2])
        ):
            self.named = True
            self._add(match, f"{self.annex} {match[0].replace(' ', '')}".strip())
        elif clear and not match["article"]:
            self._annex(match)

    def _annex(self, match: re.Match[str]) -> None:
        name = " ".join(match[0].replace('"', "").replace("“", "").split())
        word, _, label = name.partition(" ")
        name = f"{word.title()} {label}" if match["annex"] else re.sub(r"(?<=[부별]) ", "", name)
        if not self.headings and match["annex"] and (label[0].isdigit() or match.start() > 200):
            return  # The number of a filing, or a list of what is attached.
        listed = (
            self.annex
            and self.headings[-1].label in (self.annex, None)
            and match.start() - self.headings[-1].start < 100
        )
        self.before_annex = self.number or self.before_annex
        self.annex, self.number, self.named, self.item = name, (), False, 0
        self._add(match, name)
        if listed and match["annex"]:
            self.headings[-1] = _Heading(match.start(), None)
            self.annex = "?"

    def _numbered(self, match: re.Match[str], clear: bool, after_gap: bool) -> None:
        digits, word = match["number"], match["word"]
        if digits[0].isdigit():
            number = tuple(map(int, digits.split(".")))
        elif digits.lower() in _ROMANS and word:
            number = (_ROMANS.index(digits.lower()) + 1,)
        else:
            return
        follows = _follows(self.number, number)
        titled = bool(_TITLE.match(self.text, match.start("title")))
        if word or len(number) > 1:
            # One heading that is missed must not take the rest of its paragraph with it.
            soon = bool(self.number) and self.number < number <= (self.number[0] + 1, 3)
            if not (clear or (follows and titled) or ((follows or soon) and after_gap)):
                return
            if not (word or follows) and self.text.count("\n", match.end(), match.start("title")) > 1:
                return
            if not (word or follows or titled or self.text[match.start("title")].isascii() or not self.named):
                return
        elif not self._is_clause(match, number[0], clear, titled, follows and after_gap):
            return
        if (
            self.annex
            and self.before_annex
            and not self.number
            and number[0] > 1
            and _follows(self.before_annex, number)
        ):
            self.annex = ""
        self.number, self.titled, self.item = number, titled, 0
        self.named = self.named or bool(word and len(number) == 1)
        label = f"{word.title()} {digits}" if word else digits
        self._add(match, None if self.annex == "?" else f"{self.annex}, {label}" if self.annex else label)

    def _is_clause(self, match: re.Match[str], number: int, clear: bool, titled: bool, follows: bool) -> bool:
        """A bare "3." may be a clause, an item of a list within one, or the end of a sentence."""
        sure = titled and follows and clear
        if not (sure or (match["dot"] and (clear or follows))):
            return False
        in_list = number == self.item + 1
        if self.named:
            self.item = number
            return sure and not in_list
        if not self.number:
            return True
        if (
            in_list
            and number == 1
            and titled
            and (not self.titled or match.start() - self.headings[-1].start < 200)
        ):
            return True  # The recitals, or a table of contents, had numbers of their own.
        if number > self.number[0] and (not in_list or (follows and titled and self.titled)):
            return True
        self.item = number
        self._add(match, None)
        return False

    def _add(self, match: re.Match[str], label: str | None) -> None:
        self.headings.append(_Heading(match.start(), label))


def _follows(previous: tuple[int, ...], number: tuple[int, ...]) -> bool:
    """4.2 is followed by 4.2.1, 4.3, 5 or 5.1."""
    for depth, (old, new) in enumerate(zip((*previous, 0), number, strict=False)):
        if new != old:
            return new == old + 1 and all(part <= 1 for part in number[depth + 1 :])
    return False
