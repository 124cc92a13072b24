"""How a cell reads in a spreadsheet, be it XLSX or CSV."""

import re
from datetime import UTC

from uptier_schemas.reviews import Cell, Quote

UNANSWERED = "not answered yet"
PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.([0-9]+))?")
MAX_CELL_UNITS = 32_767
"""Excel counts UTF-16 code units."""
_CUT = " […cut here: too long for a cell. The JSONL export has all of it.]"
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def status_of(cell: Cell | None) -> str:
    return cell.status if cell else UNANSWERED


def signature(cell: Cell | None) -> str | None:
    """Who has checked it, and what they changed."""
    if not (cell and (check := cell.checked)):
        return None
    said = f"{check.action.capitalize()} by {check.by.name} on {check.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC."
    if check.action == "verified" or not check.earlier_status:
        return said
    value = " ".join(filter(None, (check.earlier_value, check.earlier_unit)))
    earlier = f"“{value}”" if value else check.earlier_status
    return f"{said} The model's answer was: {earlier}." + " The quotes are the model's." * bool(cell.quotes)


def citation(quote: Quote) -> str:
    """Such as "p. 4, § 12.3(a)"."""
    clause = quote.clause and (f"§ {quote.clause}" if quote.clause[0].isdigit() else quote.clause)
    parts = (
        quote.page is not None and f"p. {quote.page}",
        quote.sheet and f"sheet {quote.sheet}",
        clause,
        quote.scanned and "read by OCR",
    )
    return ", ".join(part for part in parts if part)


def quoted(quote: Quote) -> tuple[str, str]:
    """The label that goes before it, if any, and its text."""
    cited = citation(quote)
    return f"[{cited}] " if cited else "", f"“{quote.text}”"


def visible(text: str) -> str:
    """With a sign, such as ␀, for each character that a spreadsheet would hide or reject."""
    return text if text.isprintable() else _UNWRITABLE.sub(_sign, text.replace("\r\n", "\n"))


def _sign(match: re.Match[str]) -> str:
    return chr(0x2400 + ord(match[0])) if match[0] < " " else "\ufffd"


def fitted(text: str) -> str:
    """No longer than a cell can hold, and saying so if it was."""
    if 2 * len(text) <= MAX_CELL_UNITS or len(units := text.encode("utf-16-le")) <= 2 * MAX_CELL_UNITS:
        return text
    return units[: 2 * (MAX_CELL_UNITS - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
