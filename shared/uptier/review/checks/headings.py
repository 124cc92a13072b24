"""The headings of a text: numbered clauses, articles and annexes, told apart from references to them."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_ROMAN = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
ROMANS = [tens + ones for tens in ("", "x", "xx", "xxx") for ones in _ROMAN][1:]

HEADING_MARKS = " \t\xa0#*[<【"
"""What may stand before the number of a heading, on its line."""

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
REFERS = re.compile(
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
_LONE_NUMBER = re.compile(r"(?<=\s)\d\d?(?:\.\d\d?){0,4}(?=\.?\s+[^\sa-z])")


class Heading(NamedTuple):
    start: int
    label: str | None
    """None where the numbering is in doubt, or has ended."""


def is_contents_entry(text: str, place: int) -> bool:
    """Whether the line goes on from `place` as in a table of contents: to dots, or to a page number."""
    return bool(_CONTENTS_ENTRY.match(text, place))


def headings_of(text: str) -> list[Heading]:
    outline = _Outline(text)
    for candidate in _CANDIDATE.finditer(text):
        outline.consider(candidate)
    return outline.headings


@dataclass
class _Outline:
    """Reads what looks like a heading, in order, and keeps what fits the numbering so far."""

    text: str
    headings: list[Heading] = field(default_factory=list)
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
        previous = before.rstrip(HEADING_MARKS)
        starts_line = previous.endswith("\n") or (not previous and match.start() < 160)
        previous = previous.rstrip()
        apart = before.count("\n", len(previous)) > 1
        if (
            REFERS.search(previous[-12:])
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
        if name.startswith("Exhibit 10."):  # How the SEC files a contract.
            return
        listed = (
            self.annex
            and self.headings[-1].label in (self.annex, None)
            and match.start() - self.headings[-1].start < 100
        )
        self.before_annex = self.number or self.before_annex
        self.annex, self.number, self.named, self.item = name, (), False, 0
        self._add(match, name)
        if listed and match["annex"]:
            self.headings[-1] = Heading(match.start(), None)
            self.annex = "?"

    def _numbered(self, match: re.Match[str], clear: bool, after_gap: bool) -> None:
        digits, word = match["number"], match["word"]
        if digits[0].isdigit():
            number = tuple(map(int, digits.split(".")))
        elif digits.lower() in ROMANS and word:
            number = (ROMANS.index(digits.lower()) + 1,)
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
        if self.number and number != self.number and not follows:
            self._doubt_last(number, match.start())
        self.number, self.titled, self.item = number, titled, 0
        self.named = self.named or bool(word and len(number) == 1)
        label = f"{word.title()} {digits}" if word else digits
        self._add(match, None if self.annex == "?" else f"{self.annex}, {label}" if self.annex else label)

    def _doubt_last(self, number: tuple[int, ...], place: int) -> None:
        """The numbering jumps to `number`: the last heading was false, or the one after it was missed."""
        start = self.headings[-1].start
        if number < self.number:
            in_contents = len(self.headings) > 1 and start - self.headings[-2].start < 200
            if in_contents or max(number) > 1:
                self.headings[-1] = Heading(start, None)
            return
        for found in _LONE_NUMBER.finditer(self.text, start, place):
            missed = tuple(map(int, found[0].split(".")))
            before = self.text[max(0, found.start() - 12) : found.start()].rstrip()
            is_next = _follows(self.number, missed) and missed[: len(self.number)] != self.number
            if is_next and missed < number and not REFERS.search(before):
                self.headings.append(Heading(found.start(), None))
                return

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
        self.headings.append(Heading(match.start(), label))


def _follows(previous: tuple[int, ...], number: tuple[int, ...]) -> bool:
    """4.2 is followed by 4.2.1, 4.3, 5 or 5.1."""
    for depth, (old, new) in enumerate(zip((*previous, 0), number, strict=False)):
        if new != old:
            return new == old + 1 and all(part <= 1 for part in number[depth + 1 :])
    return False
