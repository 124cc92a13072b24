"""Run each case of a suite twice, pinned to the top tier and routed, and grade both."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial

from uptier.client import Client
from uptier.documents.attachments import read_attachment
from uptier.errands import NoVerdictError, highest_permitted
from uptier.errors import RefusedError
from uptier.evaluation import checks
from uptier.evaluation.figures import compare
from uptier.evaluation.queries import Queries
from uptier.intake import parse_job
from uptier.project import project_of
from uptier.purse import Plan, Purse
from uptier.store import bundles, orders
from uptier.store.orders import RunState
from uptier.teams import DEFAULT_TEAM
from uptier.tools import scratch
from uptier_schemas.base import digest
from uptier_schemas.orders import Order
from uptier_schemas.runs import Job
from uptier_schemas.snapshot import Snapshot, Tier
from uptier_schemas.suites import Case, CaseResult, EvalReport, Grade, QueryCase, Trial

_PRIORITY = -10
_INSTALMENT_TOKENS = 40_000  # an instalment pays for the dearest call with such a prompt
_NOT_BEHAVIOUR = {"database_url", "broker_url", "databases", "workers", "path"}


def evaluate(
    client: Client,
    cases: Sequence[Case],
    purse: Purse,
    *,
    fresh: bool = False,
    allow_side_effects: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> EvalReport:
    """Takes up the runs of the last evaluation of the same cases, config and router, unless `fresh`."""
    evaluation = _Evaluation(client, purse)
    runnable = [case for case in cases if evaluation.admits(case, allow_side_effects)]
    router = evaluation.live_router()
    stem = evaluation.stem(cases, router, fresh)
    plans = (evaluation.plan(case, f"{stem}:{number}", number) for number, case in enumerate(runnable))
    stopped = purse.carry_out(plans, lambda: on_progress(len(evaluation.results), len(runnable)))
    return evaluation.report(runnable, router, stopped)


class _Evaluation:
    def __init__(self, client: Client, purse: Purse) -> None:
        self.results: dict[str, CaseResult] = {}
        self._client = client
        self._purse = purse
        self._intake = purse.intake
        self._tiers = purse.intake.snapshots[DEFAULT_TEAM].tiers
        self._skipped: dict[str, str] = {}
        self._kept_local: set[str] = set()

    def admits(self, case: Case, allow_side_effects: bool) -> bool:
        """A mistake in any case is refused here, before anything is spent."""
        try:
            jobs = [self._job(case, task, is_pinned=True) for task in case.turns]
            for job in jobs:
                self._intake.check([job])
            if isinstance(case, QueryCase):
                Queries(case, self._client.config).references()
        except NoVerdictError as error:
            self._skipped[case.id] = str(error)
            return False
        except RefusedError as error:
            raise RefusedError(f"Case {case.id}: {error}") from None
        team = self._intake.snapshot_for(jobs[0])
        if not allow_side_effects and (tools := _with_side_effects(team)):
            raise RefusedError(
                f"Every case runs twice, and team {team.team!r} has tools that are not read_only: "
                f"{', '.join(tools)}. Point them at a test system and add --allow-side-effects."
            )
        return True

    def live_router(self) -> str:
        return self._purse.database.run(bundles.current, self._client.tenant).live

    def stem(self, cases: Sequence[Case], router: str, fresh: bool) -> str:
        """How this evaluation's keys begin: all that shapes its answers, and which take of that it is."""
        config = self._client.config
        suite = [
            (case.model_dump(exclude={"files"}), [digest(read_attachment(path)) for path in case.files])
            for case in cases
        ]
        setup = (config.model_dump(exclude=_NOT_BEHAVIOUR), project_of(config), self._intake.snapshots)
        prefix = f"eval:{digest(suite, setup, router)}:"
        last = self._purse.database.run(orders.last_key, self._client.tenant, prefix)
        take = int(last.removeprefix(prefix).partition(":")[0]) + fresh if last else 0
        return f"{prefix}{take:06}"

    def plan(self, case: Case, stem: str, number: int) -> Plan[None]:
        # The arms take turns to go first, since the second may find a prompt cache that the first has warmed.
        arms = ("routed", "pinned") if number % 2 else ("pinned", "routed")
        runs = {}
        for arm in arms:
            runs[arm] = yield from self._session(case, f"{stem}:{arm}", arm == "pinned")
        # A tool may have marked one session. Both arms must have the same judge.
        local_only = any(each[-1].local_only for each in runs.values())
        if local_only and not self._tiers[-1].local:
            self._kept_local.add(case.id)
        trials = {}
        for arm in arms:
            grade = yield from self._graded(case, runs[arm][-1], local_only)
            trials[arm] = self._trial(case, runs[arm], grade)
        self.results[case.id] = CaseResult(id=case.id, difficulty=case.difficulty, **trials)

    def report(self, cases: Sequence[Case], router: str, stopped: str | None) -> EvalReport:
        results = [self.results[case.id] for case in cases if case.id in self.results]
        groups = defaultdict(list)
        for result in results if any(each.difficulty for each in results) else ():
            groups[result.difficulty or "unrated"].append(result)
        remarks = []
        if self._kept_local:
            remarks.append(
                f"{len(self._kept_local)} of the cases are local_only: they were kept to "
                f"{highest_permitted(self._tiers, local_only=True).name} and below, and judged there."
            )
        if self.live_router() != router:
            remarks.append("Another router was activated meanwhile, so the routed runs are a mixture.")
        return EvalReport(
            top_tier=self._tiers[-1].name,
            router=router,
            overall=compare(results) if results else None,
            by_difficulty={name: compare(group) for name, group in groups.items()},
            judging_usd=self._purse.cost_of("judge"),
            spent_usd=self._purse.spent_usd,
            cases=results,
            skipped=self._skipped,
            unfinished=[case.id for case in cases if case.id not in self.results],
            stopped=stopped,
            remarks=remarks,
        )

    def _is_local_only(self, case: Case) -> bool:
        return case.local_only or self._intake.keeps_local

    def _permitted(self, case: Case) -> list[Tier]:
        return [tier for tier in self._tiers if tier.local or not self._is_local_only(case)]

    def _job(self, case: Case, task: str, is_pinned: bool) -> Job:
        top = highest_permitted(self._tiers, self._is_local_only(case))
        terms = {
            "tier": top.name if is_pinned else None,
            "local_only": case.local_only,
            "priority": _PRIORITY,
        }
        return parse_job({"task": task, "team": case.team, "files": case.files, **terms})

    def _session(self, case: Case, name: str, is_pinned: bool) -> Plan[list[RunState]]:
        """Its runs, up to the first that gives no answer."""
        runs: list[RunState] = []
        for turn, task in enumerate(case.turns):
            job = self._job(case, task, is_pinned)
            order = Order(
                **dict(job) | {"files": [] if turn else job.files, "session": name, "key": f"{name}:{turn}"},
                purpose="eval",
                instalment_usd=max(
                    tier.greatest_cost_usd(_INSTALMENT_TOKENS) for tier in self._permitted(case)
                ),
                ceiling_usd=self._client.config.caps.budget_usd,
            )
            runs.append((yield order))
            if runs[-1].answer is None:
                break
        return runs

    def _graded(self, case: Case, run: RunState, local_only: bool) -> Plan[Grade]:
        if run.answer is None:
            return Grade(quality=0, by="no answer", note=run.error or f"The run is {run.status}.")
        threads = partial(self._purse.database.run, orders.conversation, run.session_id)
        judge = highest_permitted(self._tiers, local_only)
        exhibit = checks.Exhibit(case, run.answer, threads, judge, local_only, self._client.config)
        return (yield from checks.grade(exhibit))

    def _trial(self, case: Case, runs: list[RunState], grade: Grade) -> Trial:
        calls = [call for run in runs for call in self._client.run(run.id).show().calls]
        used = [tier.name for tier in self._tiers if any(call.tier == tier.name for call in calls)]
        lowest = self._permitted(case)[0]
        last = runs[-1]
        was_cut = last.answer is not None and any(run.cut_short for run in runs)
        return Trial(
            runs=[run.id for run in runs],
            ending="cut_short" if was_cut else last.status,
            answer=last.answer,
            grade=grade,
            tokens=sum(call.prompt_tokens + call.output_tokens for call in calls),
            cost_usd=sum((run.cost_usd for run in runs), Decimal(0)),
            seconds=sum(run.working_seconds for run in runs),
            tiers=used,
            elevated=any(name != lowest.name for name in used),
        )


def _with_side_effects(team: Snapshot) -> list[str]:
    specialists = (agent for agent in team.agents.values() if not agent.specialists)
    return sorted(
        {tool.name for agent in specialists for tool in agent.tools.values() if not tool.read_only}
        - scratch.TOOLS.keys()
    )
