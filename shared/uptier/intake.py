"""Check jobs against the config, and store them as runs: all of them, or none."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from uptier.config import explain
from uptier.documents.attachments import read_attachment
from uptier.documents.uploads import read_upload
from uptier.errors import RefusedError, TooLargeError, unknown
from uptier.files import check_readable, read_jobs
from uptier.ladder import build_ladder
from uptier.routing.policy import Standing
from uptier.store.documents import Owner
from uptier.store.query import Connection
from uptier.store.submissions import Entry, Session, Submission, Terms
from uptier.teams import DEFAULT_TEAM, build_snapshot, rank_of, team_names
from uptier.tools.registry import Toolbox, load_tools, refuse_inside_tool_import
from uptier.transcript import BYTES_PER_TOKEN
from uptier_schemas.base import Amount
from uptier_schemas.config import Caps, Config
from uptier_schemas.documents import Upload
from uptier_schemas.orders import Order
from uptier_schemas.runs import Job
from uptier_schemas.snapshot import Snapshot, Tier

MAX_JOBS = 100_000
MAX_UPLOADED_CHARS = 100_000_000  # naming an upload costs a caller nothing, and a server its whole text
_BATCH_JOBS = 1000
_BATCH_CHARS = 20_000_000


Files = str | Path | Upload | Iterable[str | Path | Upload]


def listed_files(files: Files) -> list[str | Path | Upload]:
    return [files] if isinstance(files, str | Path | Upload) else list(files)


def parse_job(fields: Mapping[str, Any], where: str = "") -> Job:
    try:
        return Job.model_validate(fields)
    except ValidationError as error:
        raise RefusedError(f"{where}{explain(error, Job, 'field')}") from None


def parse_jobs(jobs: Iterable[Job | Mapping[str, Any]]) -> list[Job]:
    refuse_inside_tool_import()
    parsed = [
        job if isinstance(job, Job) else parse_job(job, f"Job {number}: ")
        for number, job in enumerate(islice(jobs, MAX_JOBS + 1), 1)
    ]
    if len(parsed) > MAX_JOBS:
        raise RefusedError(f"More than {MAX_JOBS:,} jobs. Submit them in several parts.")
    return parsed


def checked_limit(limit: int) -> int:
    """Of a list."""
    if not 0 < limit <= MAX_JOBS:
        raise RefusedError(f"The limit must be from 1 to {MAX_JOBS:,}.")
    return limit


def checked_moment(moment: datetime) -> datetime:
    """One without a time zone is local time. One at an end of the calendar is moved to where it converts."""
    return moment.replace(year=min(max(moment.year, 2), 9998)).astimezone()


def parse_budget(amount: Amount | None) -> Decimal | None:
    return parse_job({"task": "-", "budget_usd": amount}).budget_usd


def jobs_from_file(path: Path, defaults: Mapping[str, Any], key: str | None) -> list[Job]:
    """With a `key` for the file, each job that has none gets one from its place in it."""
    jobs = []
    for number, (line, fields) in enumerate(islice(read_jobs(path), MAX_JOBS + 1), 1):
        merged = {**defaults, "key": key and f"{key}:{number}", **fields}
        if isinstance(own_files := fields.get("files"), list):
            merged["files"] = [*defaults.get("files", ()), *own_files]
        if defaults.get("local_only"):
            merged["local_only"] = True
        jobs.append(parse_job(merged, f"{path}, line {line}: "))
    if not jobs:
        raise RefusedError(f"{path} holds no jobs.")
    return jobs


@lru_cache(maxsize=16)  # the jobs of a batch usually have the same
def _checked_schema(schema: str) -> str:
    from uptier.shapes.validation import check_schema  # jsonschema is slow to import

    check_schema(schema)
    return schema


class _UnlistedError(Exception):
    """A new session needs a team whose MCP servers have not been asked for their tools."""

    def __init__(self, job: Job) -> None:
        self.job = job


class Intake:
    def __init__(self, config: Config, tenant: str) -> None:
        self._config = config
        self._tenant = tenant
        self._complete: dict[str, Snapshot] = {}

    @cached_property
    def _parts(self) -> tuple[tuple[Tier, ...], Toolbox]:
        return build_ladder(self._config), load_tools(self._config)

    @cached_property
    def snapshots(self) -> dict[str, Snapshot]:
        """Every team's, so that a mistake anywhere in the config shows at once. None has MCP tools yet."""
        tiers, toolbox = self._parts
        return {
            name: build_snapshot(self._config, name, tiers, toolbox.offline)
            for name in team_names(self._config)
        }

    @property
    def keeps_local(self) -> bool:
        """Whether all of the tenant's work is `local_only`."""
        return self._config.keeps_local(self._tenant)

    def check(self, jobs: Sequence[Job]) -> None:
        """Refuse what can be refused before any server is started or any model is downloaded."""
        for number, job in enumerate(jobs, 1):
            try:
                if not job.session:
                    self._terms_for(job, Session("", self.snapshot_for(job), self._is_local_only(job)))
                if objection := job.webhook and self._config.webhooks.objection_to(job.webhook):
                    raise RefusedError(objection)
                for path in job.files:
                    if isinstance(path, Path):
                        check_readable(path)
            except RefusedError as error:
                raise RefusedError(f"Job {number}: {error}" if len(jobs) > 1 else str(error)) from None

    def store(self, connection: Connection, jobs: Sequence[Job], run_ids: Sequence[str]) -> list[str]:
        while True:
            try:
                with connection.transaction():
                    submission = Submission(connection, self._tenant, self._ready_snapshot, self._terms_for)
                    batches = self._batches(connection, jobs, run_ids)
                    return [each for batch in batches for each in submission.add(batch)]
            except _UnlistedError as unlisted:  # no lock may be held while a server is awaited
                self.snapshot_for(unlisted.job)

    def attachments(self, connection: Connection, job: Job) -> list[tuple[str, str]]:
        """The name and text of each of its files."""
        owner, found, uploaded_chars = Owner(self._tenant, job.user or ""), [], 0
        for each in job.files:
            if not isinstance(each, Upload):
                found.append(read_attachment(each))
                continue
            found.append(read_upload(connection, owner, each))
            if (uploaded_chars := uploaded_chars + len(found[-1][1])) > MAX_UPLOADED_CHARS:
                raise TooLargeError(
                    f"A job's uploads may hold {MAX_UPLOADED_CHARS:,} characters. Use a review for more."
                )
        return found

    def snapshot_for(self, job: Job) -> Snapshot:
        if isinstance(job, Order) and job.snapshot:
            return job.snapshot
        team = job.team or DEFAULT_TEAM
        if team not in self.snapshots:
            raise RefusedError(unknown("team", team, self.snapshots))
        if team not in self._complete:
            self._complete[team] = build_snapshot(self._config, team, *self._parts)
        return self._complete[team]

    def check_project(self, snapshot: Snapshot) -> None:
        """The local stack's workers have the tools and databases of the folder they were started in."""
        path = snapshot.project and snapshot.project.path
        if self._config.uses_local_stack and path and path != self._config.path and path.exists():
            raise RefusedError(f"That session belongs to {path}. Run the command in its folder.")
        if self._tenant != self._config.tenant:  # a grant may have been taken back since the session began
            for name in sorted(set(snapshot.databases) - self._config.databases.keys()):
                raise RefusedError(f"That session uses the database {name!r}, which this tenant may not.")

    def mend(self, snapshot: Snapshot) -> Snapshot:
        """For retrying a failed run: take up the current databases, and tiers that have kept their names."""
        self.check_project(snapshot)
        current = self.snapshots.get(snapshot.team) or self.snapshots[DEFAULT_TEAM]
        by_name = {tier.name: tier for tier in current.tiers}
        tiers = tuple(by_name.get(tier.name, tier) for tier in snapshot.tiers)
        return snapshot.model_copy(update={"tiers": tiers, "project": current.project})

    def _ready_snapshot(self, job: Job) -> Snapshot:
        is_errand = isinstance(job, Order) and job.snapshot
        if self._config.mcp and not is_errand and (job.team or DEFAULT_TEAM) not in self._complete:
            raise _UnlistedError(job)
        return self.snapshot_for(job)

    def _is_local_only(self, job: Job) -> bool:
        return job.local_only or self.keeps_local

    def _batches(
        self, connection: Connection, jobs: Sequence[Job], run_ids: Sequence[str]
    ) -> Iterator[list[Entry]]:
        """Attachments are read as their turn comes, so that memory does not grow with the number of jobs."""
        batch, chars = list[Entry](), 0
        for job, run_id in zip(jobs, run_ids, strict=True):
            files = self.attachments(connection, job)
            what = (
                job.task,
                files,
                job.session,
                job.user,
                job.team or DEFAULT_TEAM,
                job.tier,
                job.local_only,
                *filter(None, [job.answer_schema, job.webhook]),
            )
            fingerprint = sha256(to_json(what)).hexdigest()[:32] if job.key else None
            is_promoted = self._config.memory.promote and bool(job.user) and not isinstance(job, Order)
            batch.append(Entry(run_id, job, files, fingerprint, self._is_local_only(job), is_promoted))
            chars += len(job.task) + sum(len(text) for _, text in files)
            if len(batch) == _BATCH_JOBS or chars > _BATCH_CHARS:
                yield batch
                batch, chars = [], 0
        if batch:
            yield batch

    def _terms_for(self, job: Job, session: Session) -> Terms:
        is_errand = isinstance(job, Order) and job.snapshot  # which a cap would turn into another request
        snapshot, caps = session.snapshot, Caps() if is_errand else self._config.caps
        self.check_project(snapshot)
        if job.team and job.team != snapshot.team:
            raise RefusedError(
                f"Session {job.session!r} has the team {snapshot.team!r}. Start another for {job.team!r}."
            )
        if job.files and not any("read_file" in agent.tools for agent in snapshot.agents.values()):
            raise RefusedError(
                f"No agent of team {snapshot.team!r} has the read_file tool to open attachments."
            )
        pin = rank_of(snapshot.tiers, job.tier) if job.tier else None
        standings = {
            name: Standing(snapshot, name, session.locks, pin, session.local_only) for name in snapshot.agents
        }
        lead = standings[snapshot.lead]
        for standing in standings.values() if pin is not None else [lead]:
            standing.permitted()  # refuses a pin below a lock, and local_only without a local tier
        tokens = len(job.task.encode()) // BYTES_PER_TOKEN
        if not any(snapshot.tiers[rank].holds(tokens) for rank in lead.permitted()):
            raise RefusedError(
                f"The task, of about {tokens:,} tokens, fits no tier that it may use. "
                "Attach long text as a file."
            )
        budget_usd = caps.budget_usd if job.budget_usd is None else job.budget_usd
        limits = (caps.model_calls, caps.tool_calls, caps.working_seconds, budget_usd)
        schema = None if job.answer_schema is None else _checked_schema(to_json(job.answer_schema).decode())
        return Terms(lead.next_step, pin, *limits, answer_schema=schema)
