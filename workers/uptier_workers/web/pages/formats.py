"""How values read on a page. Only `prose` returns markup: the templates escape all the rest."""

import json
import re
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from typing import Any

from uptier.review.export.wording import PLAIN_NUMBER, citation
from uptier_workers.cli.output import one_line, usd
from uptier_workers.web.pages.prose import prose

_COMMAND = re.compile(r"`uptier (?:runs|reviews|show|retry|approve|reject|cancel|fork|budget)\b")
_UNSEEN = re.compile(
    "[\x7f-\x9f\xad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\u3164\ufeff\U000e0000-\U000e007f]"
)


def as_json(value: object, indent: int | None = None) -> str:
    """With an escape for each character that could hide from, or mislead, whoever approves it."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return _UNSEEN.sub(lambda found: json.dumps(found[0])[1:-1], text)


def argument(value: object) -> str:
    is_plain = isinstance(value, str) and value.strip() and not _UNSEEN.search(value)
    return str(value) if is_plain else as_json(value)


def without_commands(message: str) -> str:
    """The library's messages name the command for what is a button or a link here."""
    sentences = re.split(r"(?<=\.) ", message)
    kept = " ".join(each for each in sentences if not _COMMAND.search(each))
    return kept or "That cannot be done now. The page shows what it waits for."


def money(amount: Decimal, places: int | None = None) -> str:
    """A column of amounts is given `places`, so that its points line up."""
    if places:
        least = Decimal(1).scaleb(-places)
        return f"<${least:f}" if 0 < amount < least else f"${amount:,.{places}f}"
    return f"\N{MINUS SIGN}{usd(-amount)}" if amount < 0 else usd(amount)


def percent(part: Decimal | int, whole: Decimal | int) -> str:
    return f"{part / whole:.1%}".replace("-", "\N{MINUS SIGN}") if whole else "\N{EN DASH}"


def duration(span: timedelta) -> str:
    if (seconds := span.total_seconds()) < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def rounded(number: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size:
            return f"{number / size:.1f}{letter}"
    return str(number)


def grouped(value: str) -> str:
    return f"{Decimal(value):,f}" if PLAIN_NUMBER.fullmatch(value) else value


def shade(tier: str, ladder: list[str]) -> str:
    """The top tier has the same colour however long the ladder."""
    if tier not in ladder:
        return "other"
    return "top" if tier == ladder[-1] else "low" if tier == ladder[0] else "middle"


FILTERS: dict[str, Callable[..., Any]] = {
    "argument": argument,
    "as_json": as_json,
    "citation": citation,
    "counted": counted,
    "duration": duration,
    "grouped": grouped,
    "line": one_line,
    "number": "{:,}".format,
    "percent": percent,
    "prose": prose,
    "rounded": rounded,
    "shade": shade,
    "usd": money,
    "without_commands": without_commands,
}
