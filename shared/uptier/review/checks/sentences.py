"""Where sentences start and end, and which words lead in to a list."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

from uptier.review.checks.furniture import Span

_BLOCK = 512
_LEAD_IN_REACH = 6000

_ITEM = (
    r"(?:\((?:[a-zA-Z]|[ivx]{2,5}|[IVX]{2,5}|([a-z])\1|\d\d?|[가나다라마바사아자차카타파하])\)"
    r"|(?:[a-zA-Z]|[ivx]{2,5}|\d\d?|[가나다라마바사아자차카타파하])[.)](?=\s)|[-*•·▪●○◦■□](?=\s)|[•①-⑳])"
)
_HEADING = (
    r"(?:\d\d?(?:\.\d\d?){1,4}\.?\s+[A-Z\"“(가-힣]|(?:ARTICLE|Article|SECTION|Section)\s+[\dIVXL][\dIVXL.]*+\s*[-:A-Z\n]"
    r"|제\s?\d+\s?[조장절](?:의\s?\d+)?(?:\s?[(\[【][^\n)\]】]*[)\]】](?![가-힣]{1,2}\s)|\s(?!제\s?\d))|#+\s)"
)
_STARTS_ITEM = re.compile(_ITEM)
_STARTS_HEADING = re.compile(_HEADING)
_GAP = re.compile(r"[.!?。][\"'”\u2019)\]]*+(?:\s+|(?<=[다。].)(?=[가-힣①-⑳])|(?<=。))|\n\s*")
_ABBREVIATION = re.compile(
    r"(?:\b(?:nos?|mr|mrs|ms|dr|prof|st|sec|secs|art|para|pp|vs?|cf|viz|approx|ave|blvd|ste|dept|attn|reg|ex|fig|"
    r"jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|messrs|rs|cal|civ|del|stat|rev|pty|pte|pvt|mfg|e\.g|i\.e)"
    r"|(?<![\w)'\u2019-])(?<!exhibit )(?<!schedule )(?<!party )(?<!annex )(?<!appendix )[a-z])\Z",
    re.I,
)
_MAY_END_SENTENCE = re.compile(
    r"(?:\b(?:inc|corp|co|ltd|llc|plc|jr|sr|esq|etc|al|seq)|\b[a-z]\.[a-z])\Z", re.I
)
_OPENER = re.compile(
    r"(?:The|This|These|That|Such|Each|Either|Neither|No|Any|All|If|In|It|Upon|Unless|Except|Notwithstanding|For|A|An)\s"
)
_NUMBERING = re.compile(
    r"(?:\n|[.:;]\s|\s\s|\A)\s*(?:(?i:section|article)\s+)?(?:\d\d?(?:\.\d\d?)*|[IVX]+|[ivx]+|[가나다라마바사아자차카타파하])\Z"
    r"|(?:\d{4}|['\u2019]\d\d)\.\s?\d\d?(?:\.\s?\d\d?)?\Z"
)
_REST_OF_DATE = re.compile(r"\d\d?\.\s?\d\d?\b(?!\.?\s+[A-Z])")
_UNFINISHED = re.compile(
    r"(?:[,(-]|\b(?:the|a|an|of|to|in|on|by|for|and|or|with|under|not|no|nor|shall|will|may|any|that|as|at|from|is|be|"
    r"this|such|than|sections?|articles?|clauses?|paragraphs?)(?<!(?-i:A))|[을를은는의에과와및]|또는|하고|하며|따라)\Z",
    re.I,
)
_ITEM_END = re.compile(r"(?:[.:;]|[;,]\s+(?:and|or|and/or|nor))[\"”)]?\Z")
_KOREAN_END = re.compile(r"(?:[한된있없는이니진본둔]다|[가-힣][함됨]|[있없않]음)\Z")
_LABEL = re.compile(r"(?:[A-Z][\w/.]*(?: \w+){0,2}|[가-힣][가-힣 ]{0,10}) ?: ")
_LEADS_IN = re.compile(
    r"(?:[:\u2014\u2013-]|\b(?:not|shall|will|may|to|if|of|that|and)|following\b[^.]{0,120}\.|follows\.)\Z|각\s?[호목]|다음과\s?같|다음의|아래"
)
_LIST_IN_LINE = re.compile(r":\s+(\([ai1A]\))")
_FIRST = ("a", "A", "i", "I", "1", "가")


class Sentences:
    """Of a text whose furniture is blanked. Only the stretches that are asked about are ever split."""

    def __init__(self, text: str, page_starts: tuple[int, ...]) -> None:
        self._text = text
        self._page_starts = page_starts
        self._starts: dict[int, list[int]] = {}

    def start_of(self, place: int, reach: int) -> int | None:
        """None if the sentence starts more than `reach` characters back."""
        return next(self._starts_back(place, place - reach), None)

    def end_of(self, place: int, reach: int) -> int | None:
        """Of the sentence whose character stands just before `place`."""
        last = min(place + reach, len(self._text))
        for block in range(place // _BLOCK, last // _BLOCK + 1):
            for start in self._starts_in(block):
                if place <= start <= last:
                    return self._trimmed(start)
        return self._trimmed(last) if last == len(self._text) else None

    def run_on(self, end: int, start: int) -> bool:
        """Whether one sentence holds both the words that stop at `end` and those from `start`."""
        return self.start_of(start, start - end) is None

    def lead_in(self, start: int) -> Span | None:
        """If the sentence at `start` is an item of a list, the sentence that introduces the list."""
        if not (item := _STARTS_ITEM.match(self._text, start)) or "①" <= item[0] <= "⑳":
            return None
        marker, following = item[0], start
        for earlier in islice(self._starts_back(start, start - _LEAD_IN_REACH), 1, None):
            end = self._trimmed(following)
            before = _STARTS_ITEM.match(self._text, earlier)
            after = _STARTS_ITEM.match(self._text, following)
            if after and _opens_list(after[0], marker, before[0] if before else ""):
                if _LEADS_IN.search(self._text, max(earlier, end - 200), end):
                    return earlier, end
                if after[0] == marker or marker.strip("().") not in ("i", "v", "x"):
                    return None
            inline = _LIST_IN_LINE.search(self._text, earlier, end)
            if inline and not before and _opens_list(inline[1], marker, ""):
                return earlier, inline.start() + 1
            if _STARTS_HEADING.match(self._text, earlier):
                break
            following = earlier
        return None

    def _starts_back(self, place: int, limit: int) -> Iterator[int]:
        for block in range(place // _BLOCK, max(limit, 0) // _BLOCK - 1, -1):
            yield from (start for start in reversed(self._starts_in(block)) if limit <= start <= place)

    def _starts_in(self, block: int) -> list[int]:
        if block not in self._starts:
            low, high = block * _BLOCK, (block + 1) * _BLOCK
            # A gap that ends in this block may have begun in an earlier one.
            gaps = _GAP.finditer(self._text, max(0, self._trimmed(low) - 4), high + 1)
            starts = [gap.end() for gap in gaps if low <= gap.end() < high and self._parts(gap)]
            self._starts[block] = [0, *starts] if block == 0 else starts
        return self._starts[block]

    def _trimmed(self, end: int) -> int:
        before = self._text[max(0, end - 2 * _BLOCK) : end]
        return end - len(before) + len(before.rstrip())

    def _parts(self, gap: re.Match[str]) -> bool:
        """Whether a new sentence, heading, item or row starts after `gap`."""
        if gap[0][0] != "\n" and self._ends_sentence(gap):
            return True
        return "\n" in gap[0] and self._ends_line(gap)

    def _ends_sentence(self, gap: re.Match[str]) -> bool:
        text, stop, start = self._text, gap.start(), gap.end()
        following = text[start : start + 1]
        if following.islower() and not _STARTS_ITEM.match(text, start):
            return False
        before = text[max(0, stop - 20) : stop]
        if text[stop] != "." or before.endswith("다"):
            return text[stop + 1 : stop + 2] != ")"
        if _MAY_END_SENTENCE.search(before[-5:]):
            return bool(_OPENER.match(text, start))
        if before[-1:].isdigit() and _REST_OF_DATE.match(text, start) and before[-4:].isdigit():
            return False
        return not (
            before.endswith((".", ". "))
            or _ABBREVIATION.search(before, len(before) - 7)
            or _NUMBERING.search(before)
        )

    def _ends_line(self, gap: re.Match[str]) -> bool:
        text, start = self._text, gap.end()
        end = self._trimmed(start)
        earlier, _, line = text[max(0, end - 400) : end].rpartition("\n")
        following = text[start : start + 200].partition("\n")[0]
        line, earlier = line.strip(), earlier.rpartition("\n")[2].strip()
        if _is_row(line) or _is_row(following) or _KOREAN_END.search(line[-2:]):
            return True
        if _STARTS_ITEM.fullmatch(line) or _NUMBERING.fullmatch(line.rstrip(".")):
            return False
        page = bisect_left(self._page_starts, end)
        new_page = page < len(self._page_starts) and self._page_starts[page] <= start
        blank = text.count("\n", end, start) > 1 and not (
            new_page or (start - end > 5 and " " in gap[0].strip("\n"))
        )
        unfinished = _UNFINISHED.search(line, max(0, len(line) - 12))
        if _STARTS_ITEM.match(text, start) or _STARTS_HEADING.match(text, start):
            if _ITEM_END.search(line[-12:]) or (blank and not _STARTS_HEADING.match(text, start)):
                return True
            if not unfinished and (
                _STARTS_HEADING.match(text, start)
                or not following.startswith("(")
                or _STARTS_ITEM.match(line)
            ):
                return True
        if unfinished or following[:1].islower():
            return False
        if blank or (_LABEL.match(following) and ":" in line):
            return not line.endswith(":") or bool(_LABEL.match(following))
        short = len(line) < 0.6 * min(max(len(earlier), len(following)), 100)
        return short and not line.endswith(":")


def _is_row(line: str) -> bool:
    """Of a table, or a rule across the page."""
    ruled = len(line) > 4 and not line.strip("-=_ ")
    return (
        ruled
        or line.startswith("|")
        or " | " in line
        or "\t" in line.strip()[8:]
        or line.strip().count("\t") > 1
    )


def _opens_list(marker: str, wanted: str, previous: str) -> bool:
    """Whether `marker` is the first of the list that has the item `wanted`."""
    label, wanted_label = marker.strip("()."), wanted.strip("().")
    if not wanted_label.isalnum():
        return marker == wanted != previous
    if label not in _FIRST or marker.replace(label, "") != wanted.replace(wanted_label, ""):
        return False
    if label in "iI":
        return (
            not wanted_label.strip("ivx" if label == "i" else "IVX") and previous.strip("().").lower() != "h"
        )
    kinds = (str.isdigit, str.islower, str.isupper)
    return all(kind(label) == kind(wanted_label) for kind in kinds)
