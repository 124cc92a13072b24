"""The XLSX export: the table, the cells that need a person, and a page about the review."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC
from itertools import accumulate
from pathlib import Path

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from uptier.review.export.sheet import Run, Sheet, Styles
from uptier.review.export.wording import UNANSWERED, quoted, signature, status_of
from uptier_schemas.reviews import Cell, Question, ReviewReport, Row

_FILE_WIDTH, _PROBLEM_WIDTH = 30, 26
_PRINTED_WIDTH = 138
"""Of a landscape A4 page at full size, in digits."""
_QUESTIONS_PER_PAGE = 2
_LAST_ROW = 1_048_575
_SIZED_ROWS = 10_000
_MEANINGS = {
    "found": "The document answers the question, in the words quoted.",
    "not present": "The document was read, and nothing in it was found to answer the question.",
    "unclear": "The document touches on the question, but does not settle it.",
    "needs review": "The answer did not pass its checks, or the file could not be read. Do not rely on it.",
    UNANSWERED: "The review has not reached this cell. It says nothing about the document.",
}


def write_xlsx(path: Path, report: ReviewReport, rows: Iterable[Row]) -> None:
    # Rows wait on disk beside the file, where they are removed with it if anything fails.
    options = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    try:
        with Workbook(str(path), options) as book:
            book.set_properties({"title": "Document review"})
            styles = Styles(book)
            table, to_check = _Table(book, styles, report), _ToCheck(book, styles, report.questions)
            for row in rows:
                table.add(row)
                to_check.add(row)
            table.finish()
            to_check.finish()
            _write_about(Sheet(book, styles, "About", [28, 12, 70, 30]), report, table)
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError, such as a full disk


class _Table:
    """A row for each document, and a few columns for each question."""

    def __init__(self, book: Workbook, styles: Styles, report: ReviewReport) -> None:
        self.statuses = Counter[str]()
        self.checks = Counter[str]()
        self.documents = self.problems = 0
        self._questions = report.questions
        self._columns = [_columns(question) for question in report.questions]
        widths = [width for columns in self._columns for width in columns.values()]
        self._sheet = Sheet(book, styles, "Review", [_FILE_WIDTH, _PROBLEM_WIDTH, *widths])
        self._write_header(report)

    def _write_header(self, report: ReviewReport) -> None:
        sheet, done = self._sheet, report.documents_done
        partial = done < report.documents
        sample = report.sample_of and f"Sample: {report.documents:,} of {report.sample_of:,} documents"
        sheet.text(sample or ("Partial review" if partial else "Document review"), "heading")
        sheet.text(None, "heading")
        for question, columns in zip(self._questions, self._columns, strict=True):
            sheet.text(question.name, "heading", span=len(columns))
        sheet.end_row(max_lines=3)
        if partial or any(question.name != question.text for question in self._questions):
            sheet.text(f"{done:,} of {report.documents:,} documents done", "subheading")
            sheet.text(None, "subheading")
            for question, columns in zip(self._questions, self._columns, strict=True):
                sheet.text(
                    question.text if question.text != question.name else None, "subheading", span=len(columns)
                )
            sheet.end_row(max_lines=3)
        for label in ("File", "Problem", *(label for columns in self._columns for label in columns)):
            sheet.text(label, "label")
        sheet.end_row()
        self._header_rows = sheet.row

    def add(self, row: Row) -> None:
        self.documents += 1
        self.problems += bool(row.problem)
        self._sheet.text(row.file, "strong")
        self._sheet.text(row.problem, "problem")
        for question in self._questions:
            cell = row.cells.get(question.name)
            self.statuses[status_of(cell)] += 1
            if cell and cell.checked:
                self.checks[cell.checked.action] += 1
            _write_answer(self._sheet, question, cell, with_unit=question.type == "number")
            self._sheet.text(cell.tier if cell else None)
            self._sheet.runs(_evidence(cell, besides=row.problem))
        self._sheet.end_row()

    def finish(self) -> None:
        page = self._sheet.page
        *starts, end = accumulate(map(len, self._columns), initial=2)
        if not self.problems:
            page.set_column(1, 1, _PROBLEM_WIDTH, None, {"hidden": True})
        page.freeze_panes(self._header_rows, 1)
        page.autofilter(self._header_rows - 1, 0, self._sheet.row - 1, end - 1)
        page.repeat_rows(0, self._header_rows - 1)
        page.repeat_columns(0)
        page.set_v_pagebreaks(starts[_QUESTIONS_PER_PAGE::_QUESTIONS_PER_PAGE])
        widths = [sum(columns.values()) for columns in self._columns]
        pages = [
            sum(widths[at : at + _QUESTIONS_PER_PAGE]) for at in range(0, len(widths), _QUESTIONS_PER_PAGE)
        ]
        widest = _FILE_WIDTH + max([sum(pages[:1]) + _PROBLEM_WIDTH * bool(self.problems), *pages])
        page.set_print_scale(min(100, 100 * _PRINTED_WIDTH // widest))


def _columns(question: Question) -> dict[str, int]:
    """Each with its width."""
    answer = {"text": 26, "yes/no": 10, "date": 13, "number": 21, "choice": 18}[question.type]
    unit = {"Unit": 9} if question.type == "number" else {}
    return {"Answer": answer, **unit, "Status": 16, "Tier": 0, "Quotes and notes": 52}


def _write_answer(sheet: Sheet, question: Question, cell: Cell | None, *, with_unit: bool) -> None:
    status, (value, unit) = status_of(cell), (cell.value, cell.unit) if cell else (None, None)
    may_be_a_year = not unit and len(value or "") == 4
    style = "strong" if status == "found" else status
    sheet.value(value, question.type, style, grouped=not may_be_a_year)
    if with_unit:
        sheet.text(unit, style)
    sheet.text(status.capitalize() + (f" ({cell.checked.action})" if cell and cell.checked else ""), status)


def _evidence(cell: Cell | None, *, besides: str | None = None) -> list[Run]:
    """The note comes first, so that long quotes cannot push it out of sight."""
    if not cell:
        return []
    runs = [Run("Note: ", "cited"), Run(cell.note, "note")] if cell.note and cell.note != besides else []
    if signed := signature(cell):
        runs = [Run(signed, "cited"), Run("\n" * bool(runs), "quote"), *runs]
    for label, text in map(quoted, cell.quotes):
        runs += [Run(("\n" if runs else "") + label, "cited"), Run(text, "quote")]
    return runs


class _ToCheck:
    """A row for each unchecked cell that is unclear or needs review, and each file with a problem."""

    _COLUMNS = (
        *(("File", 30), ("Question", 26), ("Answer", 22), ("Unit", 9), ("Status", 16), ("Why", 36)),
        *(("Quotes", 56), ("Tier", 13)),
    )

    def __init__(self, book: Workbook, styles: Styles, questions: Sequence[Question]) -> None:
        self._questions = questions
        self._left_out = 0
        self._sheet = Sheet(book, styles, "To check", [width for _, width in self._COLUMNS])
        for label, _ in self._COLUMNS:
            self._sheet.text(label, "heading")
        self._sheet.end_row()

    def add(self, row: Row) -> None:
        if row.problem:
            whole = Question(name="(the file itself)", text="")
            self._add(row.file, whole, Cell(status="needs review", note=row.problem))
        for question in self._questions:
            cell = row.cells.get(question.name)
            if cell and cell.status in ("unclear", "needs review") and not cell.checked:
                says_more = cell.value or cell.quotes or cell.note not in (None, row.problem)
                if says_more or not row.problem:
                    self._add(row.file, question, cell)

    def _add(self, file: str, question: Question, cell: Cell) -> None:
        sheet = self._sheet
        if sheet.row == _LAST_ROW:
            self._left_out += 1
            return
        sheet.text(file, "strong")
        sheet.text(question.name)
        _write_answer(sheet, question, cell, with_unit=True)
        sheet.text(cell.note)
        sheet.runs(_evidence(cell, besides=cell.note))
        sheet.text(cell.tier)
        sheet.end_row(sized=sheet.row <= _SIZED_ROWS)

    def finish(self) -> None:
        sheet, count = self._sheet, len(self._COLUMNS)
        sheet.page.freeze_panes(1, 1)
        sheet.page.autofilter(0, 0, sheet.row - 1, count - 1)
        sheet.page.repeat_rows(0)
        sheet.page.fit_to_pages(1, 0)
        if self._left_out:
            sheet.text(
                f"{self._left_out:,} more do not fit here. See the Review sheet.", "problem", span=count
            )
        elif sheet.row == 1:
            sheet.text("No answer is unclear or needs review.", "plain", span=count)


def _write_about(sheet: Sheet, report: ReviewReport, table: _Table) -> None:
    """The counts are of the rows in this file: a running review may have moved on since its report."""
    sheet.page.fit_to_pages(1, 0)
    sheet.text("Document review", "title", span=4)
    sheet.page.set_row(0, 30)
    sheet.end_row(sized=False)
    for label, fact in _facts(report, table).items():
        sheet.text(label, "label")
        sheet.text(fact, "unclear" if label in ("Partial", "Sample") else "body", span=3)
        sheet.end_row()
    _write_headings(sheet, {"Status": 1, "Cells": 1, "Meaning": 2})
    for status, meaning in _MEANINGS.items():
        sheet.text(status.capitalize(), status)
        sheet.value(str(table.statuses[status]), "number")
        sheet.text(meaning, span=2)
        sheet.end_row()
    _write_headings(sheet, {"Name": 1, "Type": 1, "Question": 1, "Choices": 1})
    for question in report.questions:
        sheet.text(question.name, "strong")
        for text in (question.type, question.text, "\n".join(question.choices)):
            sheet.text(text)
        sheet.end_row()


def _facts(report: ReviewReport, table: _Table) -> dict[str, str]:
    cells = max(report.documents, table.documents) * len(report.questions)
    answered = table.statuses.total() - table.statuses[UNANSWERED]
    state = f"{answered:,} of {cells:,} cells are answered."
    if report.status != "succeeded":
        state += f" The review {'has' if report.status == 'failed' else 'is'} {report.status}."
    problems = f", of which {table.problems:,} with a problem" if table.problems else ""
    cost = "under $0.01" if 0 < report.cost_usd < 0.005 else f"${report.cost_usd:,.2f}"
    sample = (
        report.sample_of and f"Only {report.documents:,} of {report.sample_of:,} documents were reviewed."
    )
    checks = ", ".join(f"{count:,} {action}" for action, count in sorted(table.checks.items()))
    return {
        **({"Sample": sample} if sample else {}),
        "Partial" if answered < cells else "Complete": f"{state} {report.message or ''}".strip(),
        "Documents": f"{table.documents:,}{problems}",
        **({"Checked by people": checks} if checks else {}),
        "Cost": f"{cost}, of a budget of ${report.budget_usd:,.2f}",
        "Started": f"{report.created_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
        "Review": report.id,
        "Method": "A language model gave the answers, except those marked as corrected. Each quote is the "
        "document's own text, and the model's dates and amounts were checked against it. "
        "The + above a question shows the tier of model that answered.",
    }


def _write_headings(sheet: Sheet, spans: dict[str, int]) -> None:
    sheet.end_row()
    for heading, span in spans.items():
        sheet.text(heading, "heading", span=span)
    sheet.end_row()
