"""Whether a query's rows are those of a reference, whatever its columns' names and order."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from decimal import Context, Decimal
from itertools import islice

from uptier.errors import RefusedError
from uptier.tools.sql.reader import Value

Rows = Sequence[Sequence[Value]]
_Column = tuple[object, ...]

_MAX_TRIES = 2000
_WITHOUT_NOISE = Context(prec=12)
# Postgres's values come as text. With a zero in front, such text is a code and not a number.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[-+][0-9]{1,3})?")
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[ T]00:00:00(?:[-+][\d:]+)?")


def difference(given: Rows, reference: Rows, sorted_by: Collection[int] = ()) -> str | None:
    """`given` may have more columns. Only the reference's columns in `sorted_by` must be in order."""
    if len(given) != len(reference):
        return f"it has {len(given):,} rows instead of {len(reference):,}"
    offered, wanted = Counter(_columns(given)), _columns(reference)
    if not _can_pair(offered, wanted, ()):
        return "its values differ"
    if sorted_by and not _can_pair(offered, wanted, sorted_by):
        return "its rows are in another order"
    return None


def _columns(rows: Rows) -> list[_Column]:
    return [tuple(map(_plain, column)) for column in zip(*rows, strict=True)]


def _plain(value: Value) -> object:
    """One form for each value, whichever type the query gave it."""
    text = repr(value) if isinstance(value, float) else value
    if not isinstance(text, str):
        return value
    if _NUMBER.fullmatch(text):
        number = Decimal(text)
        return number if number == number.to_integral_value() else _WITHOUT_NOISE.plus(number)
    return midnight[1] if (midnight := _MIDNIGHT.fullmatch(text)) else text


def _can_pair(offered: Counter[_Column], wanted: list[_Column], sorted_by: Collection[int]) -> bool:
    """Whether each wanted column has an offered one of its own, so that they make the same rows."""
    alike: dict[object, list[_Column]] = {}
    for column in offered:
        alike.setdefault(_tally(column), []).append(column)

    def pairings(chosen: list[_Column]) -> Iterator[int]:
        """The length of each choice that is tried: 0 for one that fails."""
        place = len(chosen)
        if Counter(zip(*chosen, strict=True)) != Counter(zip(*wanted[:place], strict=True)):
            yield 0
            return
        yield place
        for column in alike.get(_tally(wanted[place]), ()):
            if chosen.count(column) < offered[column] and (place not in sorted_by or column == wanted[place]):
                yield from pairings([*chosen, column])

    tries = pairings([])
    if len(wanted) in islice(tries, _MAX_TRIES):
        return True
    if next(tries, None) is not None:
        raise RefusedError("Too many of the columns are alike to tell which is which.")
    return False


def _tally(column: _Column) -> object:
    return frozenset(Counter(column).items())
