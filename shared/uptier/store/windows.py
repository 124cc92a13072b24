"""A stretch of a long list, so that reading it page by page does not read all of it for each page."""

from typing import Any

from sqlalchemy import BigInteger, Select

from uptier.errors import RefusedError
from uptier.store.query import Statement, arg

_PAST_ANY_END = 2**62


def windowed(ordered: Select[*tuple[Any, ...]]) -> Statement:
    return ordered.offset(arg("first", BigInteger)).limit(arg("count", BigInteger))


def check_window(first: int, count: int | None) -> None:
    if first < 0 or (count or 0) < 0:
        raise RefusedError("Neither the first row nor the count of rows can be negative.")


def window(first: int, count: int | None) -> dict[str, int | None]:
    """The arguments of a `windowed` statement. With no `count`, it goes on to the end."""
    check_window(first, count)
    return {"first": min(first, _PAST_ANY_END), "count": count and min(count, _PAST_ANY_END)}
