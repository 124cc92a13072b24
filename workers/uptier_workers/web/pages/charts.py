"""The geometry of a chart with a column for each day. Places are percentages, so it fits any width."""

from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

_MAX_LINES = 4
_MAX_LABELS = 6


class Column(NamedTuple):
    day: date
    title: str
    parts: Sequence[tuple[str, Decimal]]
    """From the bottom up, each with its class in the style sheet."""


class Bar(NamedTuple):
    shade: str
    y: float
    height: float


class Placed(NamedTuple):
    x: float
    title: str
    label: str | None
    bars: list[Bar]


class Chart(NamedTuple):
    width: float
    """Of a column."""
    columns: list[Placed]
    lines: list[tuple[float, str]]


def chart(columns: Sequence[Column], label: Callable[[Decimal], str], least_step: Decimal) -> Chart:
    highest = max(sum((value for _, value in each.parts), Decimal(0)) for each in columns)
    step = _round_step(max(highest / _MAX_LINES, least_step))
    count = max(int((highest / step).to_integral_value("ROUND_CEILING")), 1)
    width, every = 100 / len(columns), -(-len(columns) // _MAX_LABELS)
    placed = []
    for number, column in enumerate(columns):
        y, bars = 100.0, []
        for shade, value in column.parts:
            y -= (height := float(100 * value / (step * count)))
            bars += [Bar(shade, y, height)] * (height > 0)
        day = f"{column.day:%b} {column.day.day}"
        is_labelled = number % every == every // 2
        placed.append(Placed(number * width, f"{day}: {column.title}", day if is_labelled else None, bars))
    return Chart(width, placed, [(100 - 100 * n / count, label(step * n)) for n in range(count + 1)])


def _round_step(least: Decimal) -> Decimal:
    power = Decimal(1).scaleb(least.adjusted())
    return next(power * times for times in (1, 2, 5, 10) if power * times >= least)
