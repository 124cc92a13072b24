"""What a remote caller may submit, and the job that is made of it."""

from pydantic import Field

from uptier.errors import RefusedError
from uptier.intake import MAX_JOBS, parse_job
from uptier_schemas.api import Body
from uptier_schemas.documents import Upload
from uptier_schemas.runs import MAX_FILES, MAX_LABEL_CHARS, Job, Label, Task
from uptier_workers.web.callers import Caller


class NewRun(Task, Body):
    """Its files are uploads. It has no field that could name a path on the server."""

    files: list[Label] = Field([], max_length=MAX_FILES, description="The ids of that user's uploads.")


class NewRuns(Body):
    jobs: list[NewRun] = Field(max_length=MAX_JOBS, fail_fast=True)


def job_of(caller: Caller, asked: NewRun, key: str | None = None) -> Job:
    if key and asked.key not in (None, key):
        raise RefusedError("The Idempotency-Key and the body's key differ. Give one of them.")
    caller.check_terms(asked.budget_usd, caller.client.config.caps.budget_usd, asked.priority)
    if (key := key or asked.key) and caller.key.user:
        key = _own_key(caller.key.user, key)
    given = {name: getattr(asked, name) for name in Task.model_fields}
    files = [Upload.of(each) for each in asked.files]
    return parse_job(given | {"files": files, "user": caller.user(asked.user), "key": key})


def _own_key(user: str, key: str) -> str:
    """So that no user can take or probe another's, whatever their names are."""
    prefix = user.replace("%", "%25").replace("/", "%2F") + "/"
    if len(key) > (room := max(MAX_LABEL_CHARS - len(prefix), 0)):
        raise RefusedError(f"This user's idempotency keys may have at most {room} characters.")
    return prefix + key
