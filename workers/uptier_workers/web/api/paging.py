"""The parameters that lists share, and their pages."""

from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

from fastapi import Query

from uptier_schemas.api import MAX_PAGE, Page
from uptier_schemas.runs import Label

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE, description="The most items on a page.")]
Cursor = Annotated[Label | None, Query(description="The `next` of the page before.")]
User = Annotated[Label | None, Query(description="Whose. A user's key needs none.")]


def page(found: Sequence[T], limit: int, cursor_of: Callable[[T], str]) -> Page[T]:
    """`found` has more than `limit` items if there is another page."""
    items = list(found[:limit])
    return Page(items=items, next=cursor_of(items[-1]) if len(found) > limit else None)


def page_from(found: Sequence[T], limit: int, cursor: int) -> Page[T]:
    """Its cursor is a place in the list, where `found` begins."""
    return page(found, limit, lambda _: str(cursor + limit))


def page_of_all(everything: Sequence[T], limit: int, cursor: int) -> Page[T]:
    """For a list that is bounded, and so is read whole."""
    return page_from(everything[cursor:], limit, cursor)


Place = Annotated[int, Query(ge=0, description="The `next` of the page before.")]
