"""A worksheet that is written from the top down, in which text is only ever text."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from math import ceil
from typing import Any, NamedTuple

from uptier.review.export.wording import PLAIN_NUMBER, fitted, visible
from uptier_schemas.reviews import QuestionType

_BODY = {"font_size": 10, "valign": "top", "align": "left", "indent": 1, "text_wrap": True}
_RULED = {**_BODY, "border": 1, "border_color": "#D0D5DD"}
_DARK = {**_RULED, "bg_color": "#1F3552", "font_color": "#FFFFFF", "valign": "vcenter"}
_STYLES: dict[str, dict[str, object]] = {
    "plain": _BODY,
    "title": {**_BODY, "bold": True, "font_size": 14, "font_color": "#1F3552", "valign": "vcenter"},
    "body": _RULED,
    "strong": {**_RULED, "bold": True},
    "heading": {**_DARK, "bold": True, "font_size": 11},
    "subheading": {**_RULED, "bg_color": "#E4EAF2", "font_color": "#344054", "italic": True},
    "label": {**_RULED, "bg_color": "#E4EAF2", "font_color": "#1F3552", "bold": True},
    "found": {**_RULED, "bg_color": "#E2F2E3", "font_color": "#1B5E20"},
    "not present": {**_RULED, "bg_color": "#EEEFF1", "font_color": "#475467"},
    "unclear": {**_RULED, "bg_color": "#FFF1C2", "font_color": "#7A4B00", "bold": True},
    "needs review": {**_RULED, "bg_color": "#FBD9D6", "font_color": "#9C1C13", "bold": True},
    "not answered yet": {**_RULED, "font_color": "#667085", "italic": True},
    "problem": {**_RULED, "font_color": "#9C1C13"},
    "cited": {"font_size": 10, "bold": True, "font_color": "#1F3552"},
    "quote": {"font_size": 10},
    "note": {"font_size": 10, "italic": True, "font_color": "#7A4B00"},
}
_LINE_POINTS = 13.2
_MAX_ROW_POINTS = 409
_EXACT_DIGITS = 15
_FIRST_DATE = date(1900, 3, 1)  # before it, spreadsheets have no dates or disagree by a day
_A4 = 9


class Run(NamedTuple):
    """A stretch of a cell's text, and its style."""

    text: str
    style: str


class Styles:
    def __init__(self, book: Any) -> None:
        self._book = book
        self._made: dict[tuple[str, str], Any] = {}

    def get(self, name: str, number_format: str = "General") -> Any:
        if (name, number_format) not in self._made:
            self._made[name, number_format] = self._book.add_format(
                {**_STYLES[name], "num_format": number_format}
            )
        return self._made[name, number_format]


class Sheet:
    def __init__(self, book: Any, styles: Styles, name: str, widths: Sequence[int]) -> None:
        """A column of width 0 is folded away, and opens at a click."""
        self.page = book.add_worksheet(name)
        self.row = 0
        self._styles, self._widths = styles, widths
        self._column, self._lines = 0, 1
        for column, width in enumerate(widths):
            self.page.set_column(
                column, column, width or 14, None, {} if width else {"level": 1, "hidden": True}
            )
        self.page.hide_gridlines(2)
        self.page.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        self.page.set_landscape()
        self.page.set_paper(_A4)
        self.page.set_margins(left=0.4, right=0.4, top=0.5, bottom=0.65)
        self.page.set_footer("&L&A&RPage &P of &N")

    def text(self, text: str | None, style: str = "body", *, span: int = 1) -> None:
        shown, cell_format = fitted(visible(text or "")), self._styles.get(style)
        at = self._advance(shown, span)
        if span > 1:
            self.page.merge_range(*at, self.row, self._column - 1, "", cell_format)
        if not shown:
            self.page.write_blank(*at, None, cell_format)
        elif shown.startswith("<r>"):  # which XlsxWriter would take for its own markup, and not escape
            self.page.write_rich_string(*at, shown[0], self._styles.get(style), shown[1:], cell_format)
        else:
            self.page.write_string(*at, shown, cell_format)

    def runs(self, runs: Sequence[Run]) -> None:
        runs = [Run(visible(run.text), run.style) for run in runs if run.text]
        whole = "".join(run.text for run in runs)
        if len(runs) < 2 or fitted(whole) != whole:
            self.text(whole)
            return
        parts = [part for run in runs for part in (self._styles.get(run.style), run.text)]
        self.page.write_rich_string(*self._advance(whole), *parts, self._styles.get("body"))

    def value(
        self, value: str | None, kind: QuestionType, style: str = "body", *, grouped: bool = True
    ) -> None:
        """A real date or number, where a spreadsheet can hold it exactly. Otherwise text."""
        if value and kind == "date" and (day := _day(value)):
            self.page.write_datetime(*self._advance(), day, self._styles.get(style, "yyyy-mm-dd"))
        elif value and kind == "number" and (number := PLAIN_NUMBER.fullmatch(value)) and _is_exact(value):
            pattern = ("#,##0" if grouped else "0") + ("." + "0" * len(number[1]) if number[1] else "")
            self.page.write_number(*self._advance(), float(value), self._styles.get(style, pattern))
        else:
            self.text(value, style)

    def end_row(self, *, max_lines: int | None = None, sized: bool = True) -> None:
        """A row that is not `sized` costs no memory, and the spreadsheet fits it when it opens."""
        if sized:
            lines = min(self._lines, max_lines or self._lines)
            self.page.set_row(self.row, min(lines * _LINE_POINTS + 6, _MAX_ROW_POINTS))
        self.row, self._column, self._lines = self.row + 1, 0, 1

    def _advance(self, text: str = "", span: int = 1) -> tuple[int, int]:
        """The place of the next cell."""
        column, self._column = self._column, self._column + span
        if text and (width := sum(self._widths[column : self._column])):
            lines = sum(ceil(_breadth(line) / width) or 1 for line in text.split("\n"))
            self._lines = max(self._lines, lines)
        return self.row, column


def _breadth(line: str) -> int:
    """In digits' widths. Hangul takes two, and three bytes."""
    return (len(line) + len(line.encode())) // 2


def _is_exact(number: str) -> bool:
    return sum(map(str.isdigit, number)) <= _EXACT_DIGITS


def _day(value: str) -> date | None:
    with suppress(ValueError):
        if (day := date.fromisoformat(value)) >= _FIRST_DATE and day.isoformat() == value:
            return day
    return None
