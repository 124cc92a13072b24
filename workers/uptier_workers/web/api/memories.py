"""Long-term memory. A service key that names no user means the tenant's knowledge base."""

from functools import partial
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query

from uptier.errors import RefusedError
from uptier_schemas.api import AddedFact, Count, NewFact, Page, Search
from uptier_schemas.memory import Fact
from uptier_workers.web.api.paging import Limit, Place, User, page_from
from uptier_workers.web.api.turns import SEARCHING
from uptier_workers.web.callers import Member, Service

router = APIRouter(tags=["Memory"])

# Those that wait for the memory worker must not hold the threads that serve every other request.
_SEARCHING, _REINDEXING = CapacityLimiter(32), CapacityLimiter(4)


@router.post("/memories", status_code=201)
def add_fact(caller: Member, asked: NewFact) -> AddedFact:
    """Remember a fact, or refresh the one that it repeats. Secrets are refused."""
    fact, effect = caller.client.memory.add(
        **asked.model_dump(exclude={"user"}), user=caller.user(asked.user)
    )
    return AddedFact(fact=fact, effect=effect)


@router.get("/memories")
def list_facts(
    caller: Member,
    user: User = None,
    history: Annotated[bool, Query(description="Superseded facts too.")] = False,
    limit: Limit = 100,
    cursor: Place = 0,
) -> Page[Fact]:
    """List facts, the newest first."""
    found = caller.client.memory.list(user=caller.user(user), history=history, first=cursor, count=limit + 1)
    return page_from(found, limit, cursor)


@router.post("/memories/search", dependencies=SEARCHING)
async def search_facts(caller: Member, asked: Search) -> Page[Fact]:
    """The user's and the knowledge base's facts that bear on a query, the best first."""
    search = partial(
        caller.client.memory.search, asked.query, user=caller.user(asked.user), limit=asked.limit
    )
    return Page(items=await to_thread.run_sync(search, limiter=_SEARCHING), next=None)


@router.post("/memories/reindex")
async def reindex(caller: Service) -> Count:
    """Embed all of the tenant's facts again."""
    return Count(count=await to_thread.run_sync(caller.client.memory.reindex, limiter=_REINDEXING))


@router.delete("/memories/{fact_id}")
def forget_fact(caller: Member, fact_id: str, user: User = None) -> Count:
    """Delete a fact, and all that it superseded."""
    return Count(count=caller.client.memory.forget(fact_id, user=caller.user(user)))


@router.delete("/memories")
def forget_all(
    caller: Member,
    user: User = None,
    knowledge: Annotated[bool, Query(description="Empty the knowledge base.")] = False,
) -> Count:
    """Delete all of a user's facts."""
    if ((owner := caller.user(user)) is None) != knowledge:
        raise RefusedError("Name a user, or with a service key give knowledge=true. Not both.")
    return Count(count=caller.client.memory.forget_all(user=owner))
