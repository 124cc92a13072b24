"""CSV and JSONL: one line for each document."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from uptier.review.export.wording import PLAIN_NUMBER, fitted, quoted, signature, status_of, visible
from uptier_schemas.reviews import Cell, Question, ReviewReport, Row

_FORMULA = re.compile(r"[\s\ufeff\u200b]*[-=+@\uff1d\uff0b\uff0d\uff20]")
# Where Excel parts cells at semicolons, it starts a new one there and at each line, whatever the quotes.
_INNER_FORMULA = re.compile(r'(?<=[;\t\n])(?=[ "]{0,9}(?:=|[-+@][^\s;(|]{0,99}[(|]))')
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")


def write_csv(path: Path, report: ReviewReport, rows: Iterable[Row]) -> None:
    headings = [f"{each.name} ({field})" for each in report.questions for field in _fields(each, None)]
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark to see UTF-8
        writer = csv.writer(file)
        writer.writerow(map(_inert, ["file", "problem", *headings]))
        for row in rows:
            texts = [
                text for each in report.questions for text in _fields(each, row.cells.get(each.name)).values()
            ]
            writer.writerow(map(_inert, [row.file, row.problem, *texts]))


def _fields(question: Question, cell: Cell | None) -> dict[str, str | None]:
    return {
        "answer": cell.value if cell else None,
        **({"unit": cell.unit if cell else None} if question.type == "number" else {}),
        "status": status_of(cell),
        "quotes": "\n".join("".join(quoted(quote)) for quote in cell.quotes) if cell else None,
        "note": cell.note if cell else None,
        "tier": cell.tier if cell else None,
        "checked": signature(cell),
    }


def _inert(text: str | None) -> str:
    """An apostrophe goes before whatever a spreadsheet would take for a formula."""
    if not text:
        return ""
    text = _INNER_FORMULA.sub("'", visible(text))
    return fitted(f"'{text}" if _FORMULA.match(text) and not PLAIN_NUMBER.fullmatch(text) else text)


def write_jsonl(path: Path, report: ReviewReport, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for row in rows:
            # JSON allows these in a string, but some readers end a line at them.
            file.write(
                _LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", row.model_dump_json()) + "\n"
            )
