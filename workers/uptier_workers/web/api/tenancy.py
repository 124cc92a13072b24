"""The caller's own key, and its tenant's users."""

from fastapi import APIRouter

from uptier_schemas.keys import Key
from uptier_workers.web.callers import Anybody, Service

router = APIRouter(tags=["Tenant"])


@router.get("/key")
async def show_key(caller: Anybody) -> Key:
    """Whom this key stands for."""
    return caller.key


@router.delete("/users/{user:path}")
def erase(caller: Service, user: str) -> dict[str, int]:
    """Stop a user's work, and delete all of their data and keys. Returns how many of each kind went."""
    return caller.client.erase(user)
