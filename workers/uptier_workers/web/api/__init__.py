"""The routes under /v1."""

from fastapi import APIRouter, Security
from fastapi.security import HTTPBearer

from uptier_workers.web import errors
from uptier_workers.web.api import costs, events, files, health, memories, reviews, runs, schedules, tenancy

# The gate has checked the key by now. This puts it in the OpenAPI document.
_BEARER = Security(HTTPBearer(auto_error=False, scheme_name="key"))

router = APIRouter(prefix="/v1", dependencies=[_BEARER], responses=errors.DOCUMENTED)
for each in (runs, events, files, reviews, memories, costs, schedules, tenancy, health):
    router.include_router(each.router)
