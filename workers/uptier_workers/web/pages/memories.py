"""Long-term memory. For a service key that names no user, it is the tenant's knowledge base."""

from fastapi import APIRouter, Request, Response

from uptier.errors import MemoryUnavailableError
from uptier_workers.web.api.turns import SEARCHING
from uptier_workers.web.callers import Caller, Member
from uptier_workers.web.pages.fields import Filter, Flag, Name, PageNumber, Text
from uptier_workers.web.pages.rendering import go_to, render

router = APIRouter(prefix="/memories")

_FACTS_PER_PAGE = 50
_USERS_OFFERED = 6


@router.get("", dependencies=SEARCHING)
def show(
    request: Request, caller: Member, user: Filter = None, q: str = "", page: PageNumber = 1
) -> Response:
    owner, memory, query, is_down = caller.user(user), caller.client.memory, q.strip(), False
    try:
        facts = memory.search(query, user=owner, limit=_FACTS_PER_PAGE) if query else memory.list(user=owner)
    except MemoryUnavailableError:
        facts, is_down = memory.list(user=owner), True
    paged = {"facts": facts, "page": page, "per_page": _FACTS_PER_PAGE, "query": query, "is_down": is_down}
    return render(request, caller, "memories.html", owner=owner, users=_likely_users(caller, owner), **paged)


@router.post("")
def add(caller: Member, text: Text = "", user: Name = None, local_only: Flag = False) -> Response:
    caller.client.memory.add(text, user=caller.user(user), local_only=local_only)
    return go_to("/memories", user=user)


@router.post("/{fact_id}/delete")
def forget(caller: Member, fact_id: str, user: Name = None) -> Response:
    caller.client.memory.forget(fact_id, user=caller.user(user))
    return go_to("/memories", user=user)


def _likely_users(caller: Caller, owner: str | None) -> list[str]:
    """Users are only names on runs, so those of the latest are offered."""
    if caller.key.user:
        return []
    names = dict.fromkeys(filter(None, [owner, *(run.user for run in caller.client.runs(limit=50))]))
    return sorted(list(names)[:_USERS_OFFERED])
