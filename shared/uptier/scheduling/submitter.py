"""Submit a schedule's job in any process, as the client that added it would have."""

from uptier.intake import Intake
from uptier.store.query import Connection
from uptier.store.submissions import Entry, Submission
from uptier_schemas.config import Config
from uptier_schemas.decisions import new_id
from uptier_schemas.runs import Job
from uptier_schemas.schedules import Template
from uptier_schemas.snapshot import Snapshot


class Submitter(Intake):
    def __init__(self, tenant: str, template: Template, snapshot: Snapshot) -> None:
        path = snapshot.project.path if snapshot.project else None
        super().__init__(Config(caps=template.caps, path=path), tenant)
        self._template, self._snapshot = template, snapshot

    def snapshot_for(self, job: Job) -> Snapshot:
        return self._snapshot

    def submit(self, connection: Connection, files: list[tuple[str, str]], local_only: bool = False) -> str:
        """Inside the caller's transaction. Returns the run's id."""
        job, promote = self._template.job, self._template.promote
        entry = Entry(
            new_id("run"), job, files, None, local_only or job.local_only, promote and bool(job.user)
        )
        return Submission(connection, self._tenant, self.snapshot_for, self._terms_for).add([entry])[0]
