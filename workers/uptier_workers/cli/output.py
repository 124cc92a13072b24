"""Results go to stdout and everything else to stderr. No text can smuggle a control code to the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def harmless(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, width: int) -> str:
    line = harmless(" ".join(text[: 4 * width].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def usd(amount: Decimal) -> str:
    return (
        f"${amount:,.2f}"
        if amount >= 1 or not amount
        else f"${amount:.4f}"
        if amount >= Decimal("0.001")
        else f"${amount:.6f}"
    )


def say(text: str) -> None:
    typer.echo(harmless(text))


def tell(text: str) -> None:
    typer.echo(harmless(text), err=True)


def say_json(value: object) -> None:
    from pydantic_core import to_json

    sys.stdout.buffer.write(to_json(value, indent=2) + b"\n")
    sys.stdout.flush()


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that are never wrapped or cut, so that an id can be copied and a line can be grepped."""
    from rich.cells import cell_len, set_cell_size

    lines = [list(headings), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    say("\n".join("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines))
