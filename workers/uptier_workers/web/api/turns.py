"""Slow requests wait among their own tenant's, where they hold no thread and no connection."""

from collections import defaultdict
from collections.abc import AsyncIterator

from anyio import Semaphore
from fastapi import params

from uptier_workers.web.callers import Member


def _in_turn(at_once: int) -> list[params.Depends]:
    """The `dependencies` of routes that together serve only so many of a tenant's requests at once."""
    places = defaultdict[str, Semaphore](lambda: Semaphore(at_once))

    async def take_turn(caller: Member) -> AsyncIterator[None]:
        async with places[caller.key.tenant]:
            yield

    return [params.Depends(take_turn, scope="function")]


SUBMITTING = _in_turn(4)  # half of the connections: behind a large batch, each would wait on one
REVIEWING = _in_turn(4)
UPLOADING = _in_turn(8)
SEARCHING = _in_turn(16)
