"""What `uptier status` reports."""

from fastapi import APIRouter

from uptier_schemas.health import Health
from uptier_workers.web.callers import Anybody
from uptier_workers.web.monitoring import Watched

router = APIRouter(tags=["Tenant"])


@router.get("/health")
def health(caller: Anybody, tenant: Watched) -> Health:
    """The queues and the tenant's unfinished runs. A monitor's key is shown all tenants, and the workers."""
    return caller.client.monitor.health(tenant)
