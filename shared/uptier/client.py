"""The Python client. The command line is built on it."""

import re
import sys
import warnings
from collections.abc import Iterable, Mapping
from copy import copy
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, get_args

from uptier.config import load_config
from uptier.documents.processes import Readers, most_readers
from uptier.documents.uploads import Uploadable, Uploads
from uptier.errors import ConfigError, RefusedError, unknown
from uptier.feed import Feed
from uptier.intake import (
    Files,
    Intake,
    checked_limit,
    checked_moment,
    listed_files,
    parse_budget,
    parse_job,
    parse_jobs,
)
from uptier.keys import Keys
from uptier.link import Link, StartStack, start_stack_in_subprocess
from uptier.run import Run
from uptier.store import budgets, listings, rulings, spending, sweeps
from uptier.tools.definition import Tool
from uptier.webhooks.controls import Webhooks
from uptier_schemas.base import Amount, storable
from uptier_schemas.config import Config
from uptier_schemas.costs import Costs, DayBudget, Spending
from uptier_schemas.decisions import StepId, new_id
from uptier_schemas.documents import Upload
from uptier_schemas.health import Health
from uptier_schemas.runs import Approval, Job, RunSummary, SessionReport, Status

if TYPE_CHECKING:
    from uptier.memory.controls import MemoryControls
    from uptier.monitor import Monitor
    from uptier.purse import Purse
    from uptier.review.controls import Options, Places, Questions, Review, Reviews
    from uptier.routing.controls import RouterControls
    from uptier.scheduling.controls import Schedules


class Client:
    """Submits runs and reports on them, for one tenant. Threads may share it.

    With a `url` and an `api_key`, it does so through the HTTP API.
    """

    def __new__(cls, *_: object, url: str | None = None, **__: object) -> "Client":
        if url is None:
            return super().__new__(cls)
        from uptier.remote.client import RemoteClient

        return super().__new__(RemoteClient)

    def __init__(
        self,
        config: str | Path | Config | None = None,
        *,
        tenant: str | None = None,
        url: str | None = None,
        api_key: str | None = None,
        start_stack: StartStack = start_stack_in_subprocess,
    ) -> None:
        if api_key is not None:
            raise ConfigError("An api_key needs the url of the server that it is for.")
        self.config = config if isinstance(config, Config) else load_config(config)
        self.tenant = storable(tenant or self.config.tenant)
        self._link = Link(self.config, start_stack)
        self._intake = Intake(self.config, self.tenant)
        self._readers = Readers(most_readers())

    def for_tenant(self, tenant: str) -> "Client":
        """A client on the same connections, with only the databases that this tenant has been granted."""
        other = copy(self)
        other.config, other.tenant = self.config.granted_to(tenant), tenant
        other._intake = Intake(other.config, tenant)
        return other

    def submit(
        self,
        task: str,
        *,
        files: Files = (),
        session: str | None = None,
        user: str | None = None,
        team: str | None = None,
        key: str | None = None,
        tier: str | None = None,
        local_only: bool = False,
        priority: int = 0,
        budget_usd: Amount | None = None,
        answer_schema: Any = None,
        webhook: str | None = None,
    ) -> Run:
        """Store a task and return at once. Submitting the same `key` again returns the same run."""
        who = {"session": session, "user": user, "team": team, "key": key}
        how = {"tier": tier, "local_only": local_only, "priority": priority, "budget_usd": budget_usd}
        what = {
            "task": task,
            "files": listed_files(files),
            "answer_schema": answer_schema,
            "webhook": webhook,
        }
        return self.submit_many([parse_job({**what, **who, **how})])[0]

    def submit_many(self, jobs: Iterable[Job | Mapping[str, Any]]) -> list[Run]:
        """Store all of these jobs, or none of them if one is refused."""
        parsed = parse_jobs(jobs)
        self._intake.check(parsed)
        self._warn_of_unreachable_tools()
        self._link.require("own-workers")
        run_ids = self._link.database.run(self._intake.store, parsed, [new_id("run") for _ in parsed])
        self._link.dispatch([])
        return [self.run(run_id) for run_id in run_ids]

    def upload(self, file: Uploadable, *, name: str | None = None, user: str | None = None) -> Upload:
        """Read a file or a binary stream now, and keep its text for this user's runs and reviews."""
        return self.uploads.add(file, name=name, user=user)

    def review(self, places: "Places", questions: "Questions", **options: Unpack["Options"]) -> "Review":
        """Read files, folders or S3 prefixes, and have the questions answered for each document."""
        return self.reviews.start(places, questions, **options)

    def run(self, run_id: str) -> Run:
        """A run that was submitted earlier, by this process or another."""
        return Run(self._link, self._intake, self.tenant, storable(run_id).strip())

    def runs(
        self,
        *,
        status: Status | None = None,
        user: str | None = None,
        session: str | None = None,
        review: str | None = None,
        before: str | None = None,
        limit: int = 20,
    ) -> list[RunSummary]:
        """The latest runs, or those `before` a run, newest first. A `session` is one of that `user`.

        The runs of a review, one for each document, are listed only if it is named.
        """
        if status and status not in get_args(Status):
            raise RefusedError(unknown("status", status, get_args(Status)))
        user, session, review, before = (each and storable(each) for each in (user, session, review, before))
        return self._link.database.run(
            listings.latest,
            self.tenant,
            checked_limit(limit),
            status=status or None,
            user=user,
            session=session,
            review=review,
            before=before,
        )

    def session(self, name: str, *, user: str | None = None) -> SessionReport:
        """Its team, and the tier that each agent has reached."""
        return self._link.database.run(listings.session, self.tenant, user and storable(user), storable(name))

    def approvals(
        self, *, user: str | None = None, after: str | None = None, limit: int = 20
    ) -> list[Approval]:
        """The tool calls that wait for a person, the oldest first. `after` is the `cursor` of one."""
        last = None
        if after is not None:
            if not (parts := re.fullmatch(r"(\w+)\.(\w+)\.([0-9]{1,9})\.[0-9]+", after)):
                raise RefusedError("That is not the cursor of an approval.")
            last = StepId(parts[1], parts[2], int(parts[3]), 0)
        return self._link.database.run(
            rulings.waiting, self.tenant, user and storable(user), checked_limit(limit), last
        )

    def costs(self, *, user: str | None = None, since: datetime | None = None) -> Costs:
        """The ledger, summed by tier and model. A `since` without a time zone is local time."""
        return self._link.database.run(
            spending.costs, self.tenant, user and storable(user), since and checked_moment(since)
        )

    def spending(self, *, user: str | None = None, days: int = 30, time_zone: str = "UTC") -> Spending:
        """Each of the last `days` in that time zone, today included, and their costs together."""
        return self._link.database.run(
            spending.spending, self.tenant, user and storable(user), spending.calendar(days, time_zone)
        )

    def purse(self, budget_usd: Amount) -> "Purse":
        """One hard budget for all the runs of a labelling or an evaluation."""
        from uptier.purse import Purse

        return Purse(self._link, self._intake, self.tenant, parse_budget(budget_usd) or Decimal(0))

    def budget(self, today_usd: Amount | None = None) -> DayBudget:
        """The tenant's budget for today. `today_usd` takes the place of the config's until midnight."""
        if (daily := self.config.daily_budget(self.tenant)) is None:
            raise RefusedError(f"There is no daily budget. Set daily_budget_usd in [tenants.{self.tenant}].")
        budget_usd, cost_usd = self._link.database.run(
            budgets.today, self.tenant, daily, parse_budget(today_usd)
        )
        return DayBudget(budget_usd=budget_usd, cost_usd=cost_usd, time_zone=daily.time_zone)

    def health(self) -> Health:
        """Unfinished runs and the state of the queues, over all tenants."""
        return self._link.database.run(sweeps.health, self.config.workers.silence_seconds)

    @property
    def feed(self) -> Feed:
        """For a server that follows many runs at once. `Run.events` follows one."""
        return Feed(self._link, self.tenant)

    @property
    def monitor(self) -> "Monitor":
        from uptier.monitor import Monitor

        return Monitor(self.config, self._link)

    @property
    def keys(self) -> Keys:
        return Keys(self._link, self.tenant)

    @property
    def webhooks(self) -> Webhooks:
        return Webhooks(self._link, self.tenant)

    @property
    def router(self) -> "RouterControls":
        from uptier.routing.controls import RouterControls

        return RouterControls(self.config, self._link, self.tenant)

    @property
    def memory(self) -> "MemoryControls":
        from uptier.memory.controls import MemoryControls  # the patterns for secrets are slow to compile

        return MemoryControls(self.config, self._link, self.tenant)

    @property
    def uploads(self) -> Uploads:
        return Uploads(self._link, self._readers, self.tenant)

    @property
    def reviews(self) -> "Reviews":
        from uptier.review.controls import Reviews

        return Reviews(self.config, self._link, self.tenant)

    @property
    def schedules(self) -> "Schedules":
        from uptier.scheduling.controls import Schedules

        return Schedules(self.config, self._link, self._intake, self.tenant)

    def erase(self, user: str) -> dict[str, int]:
        """Stop this user's work and delete all of their data. Returns how many of each kind went."""
        from uptier.erasure import erase

        return erase(self._link, self.tenant, user)

    def check_config(self) -> None:
        """Raise a `ConfigError` for any mistake in the tiers, teams or tool modules. Needs no server."""
        _ = self._intake.snapshots

    def close(self) -> None:
        self._link.close()
        self._readers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _warn_of_unreachable_tools(self) -> None:
        offered = {
            name
            for team in self._intake.snapshots.values()
            for agent in team.agents.values()
            for name in agent.tools
        }
        for each in list(vars(sys.modules["__main__"]).values()):
            if type(each) is Tool and each.name not in offered:
                advice = "Workers find tools in the modules that `tools = [...]` names in uptier.toml."
                warnings.warn(f"No agent has the tool {each.name!r}. {advice}", stacklevel=4)
