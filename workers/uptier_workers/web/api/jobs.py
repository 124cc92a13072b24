"""What a remote caller may submit, and the job that is made of it."""

from uptier.errors import RefusedError
from uptier.intake import parse_job
from uptier_schemas.api import Body
from uptier_schemas.runs import Job, Task
from uptier_workers.web.callers import Caller


class NewRun(Task, Body):
    """Its files are uploads. It has no field that could name a path on the server."""


class NewRuns(Body):
    jobs: list[NewRun]


def job_of(caller: Caller, asked: NewRun, key: str | None = None) -> Job:
    if key and asked.key not in (None, key):
        raise RefusedError("The Idempotency-Key and the body's key differ. Give one of them.")
    caller.check_terms(asked.budget_usd, caller.client.config.caps.budget_usd, asked.priority)
    if (key := key or asked.key) and caller.key.user:  # so that no user can take or probe another's
        key = f"{caller.key.user}/{key}"
    given = {name: getattr(asked, name) for name in Task.model_fields}
    return parse_job(given | {"user": caller.user(asked.user), "key": key})
