"""How large a document may be. Past a limit it is refused before the work is done."""

from uptier.errors import UnreadableError

MAX_DOCUMENT_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 500_000_000
MAX_XML_BYTES = 100_000_000
MAX_CHARS = 20_000_000
MAX_PAGES = 5000
MAX_SCANNED_PAGES = 1000
MAX_CELLS = 2_000_000
MAX_COLUMNS = 100
MAX_HTML_DEPTH = 10_000
MAX_MAIL_DEPTH = 5
MAX_MAIL_PARTS = 1000


def check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise UnreadableError(f"It is too large: over the limit of {limit:,} {unit}. Split it.")


def check_size(size: int, limit: int = MAX_DOCUMENT_BYTES, unit: str = "MB") -> None:
    check_limit(-(-size // 1_000_000), limit // 1_000_000, unit)
