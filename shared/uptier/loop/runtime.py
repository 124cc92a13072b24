"""What a worker does with a message: claim the step, run it, commit, and announce what follows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import lru_cache

import structlog

from uptier.batching import Batcher
from uptier.broker import Broker
from uptier.errors import LeaseLostError, RefusedError, UnreachableError, UptierError, frames_of
from uptier.loop import answers, endings
from uptier.loop.calls import Caller
from uptier.loop.decide import Decider
from uptier.loop.economy import Economy
from uptier.loop.execute import Executor
from uptier.loop.leases import Lease, Leases
from uptier.loop.recall import Searchable, recall
from uptier.loop.route import Predict, route
from uptier.loop.situation import Situation
from uptier.project import project_of
from uptier.store import admission, budgets, sessions, sweeps
from uptier.store.claims import Attempt
from uptier.store.commits import Work
from uptier.store.database import Database
from uptier.store.steps import StepStore
from uptier.tools.processes import ToolProcesses
from uptier.transcript import Transcript, Transcripts
from uptier_schemas.config import Addresses, Config
from uptier_schemas.decisions import Claim, Fail, Finish, Ready, StepId, StepKind, Wait

_PATIENCE_SECONDS = 900  # a reply that has been paid for is worth keeping through a restart of Postgres

log = structlog.get_logger()


@contextmanager
def _unless_postgres_is_down() -> Iterator[None]:
    try:
        yield
    except UnreachableError as error:
        log.warning("sweep skipped", why=str(error))


class Runtime:
    def __init__(
        self, config: Config, addresses: Addresses, predict: Predict, memory: Searchable | None = None
    ) -> None:
        self._settings = config.workers
        self._config = config
        self._database = database = Database(addresses.database_url, patience_seconds=_PATIENCE_SECONDS)
        self._sweeper_database = Database(addresses.database_url)  # a sweep that fails is simply done again
        self._broker = Broker(addresses.broker_url)
        self._leases = Leases(addresses.database_url, self._settings.lease_seconds)
        self._transcripts = Transcripts()
        self._steps = StepStore(database, self._settings.lease_seconds)
        self._decider = Decider(database, Caller(database, self._steps, config))
        self._economy = Economy(config, database)
        self._tool_processes = ToolProcesses(config)
        self._executor = Executor(database, self._tool_processes, project_of(config))
        self._fill_places = Batcher(self._admit_for, id)
        self._predict = predict
        self._memory = memory
        self._snapshot = lru_cache(maxsize=256)(lambda key: database.run(sessions.load_snapshot, key))

    def step(self, kind: StepKind, step: StepId) -> None:
        try:
            with self._leases.hold(step) as lease:
                if kind == "execute":
                    work, follow_ups = self._step(lease, None)
                else:
                    with self._transcripts.borrow(step.thread_id) as transcript:
                        work, follow_ups = self._step(lease, transcript)
        except (LeaseLostError, UnreachableError) as error:
            log.info("step dropped", run=step.run_id, step=str(step), kind=kind, why=error.code)
            return
        self._broker.announce(follow_ups)
        outcome = work.outcome
        fields = {"why": outcome.code} if isinstance(outcome, Fail) else {}
        log.info("step", run=step.run_id, step=str(step), kind=kind, outcome=type(outcome).__name__, **fields)
        if isinstance(outcome, Finish | Fail | Wait):
            self._fill_places(step)

    def _admit_for(self, ended: list[StepId]) -> list[None]:
        """Once for all of these, as it ranks every active run."""
        self._broker.announce(self._database.run(admission.admit, self._settings.max_active_runs))
        return [None] * len(ended)

    def drain(self) -> None:
        """Give up the steps that still wait for a tool process."""
        self._tool_processes.drain()

    @_unless_postgres_is_down()
    def sweep(self) -> None:
        settings, database = self._settings, self._sweeper_database
        self._requeue(
            database.run(sweeps.requeue_expired_and_due, settings.lease_seconds), "due or lease expired"
        )
        for queue, patience in (("route", self._config.router), ("memory", self._config.memory)):
            overdue = database.run(
                sweeps.requeue_overdue, queue, patience.timeout_seconds, settings.silence_seconds
            )
            self._requeue(overdue, f"{queue} worker late", "decide")
        database.run(budgets.reopen_days, self._config.daily_budget)
        self._broker.announce(database.run(admission.admit, settings.max_active_runs))
        for queue, sent_before in database.run(
            sweeps.probes_to_send, settings.sweep_seconds, settings.lease_seconds
        ):
            self._broker.probe(queue, sent_before.isoformat())

    @_unless_postgres_is_down()
    def tend_batches(self) -> None:
        self._economy.tick()
        self._broker.announce(self._database.run(admission.admit, self._settings.max_active_runs))

    @_unless_postgres_is_down()
    def probe(self, queue: str, sent_before: str) -> None:
        lost = self._sweeper_database.run(sweeps.requeue_lost, queue, datetime.fromisoformat(sent_before))
        self._requeue(lost, "message lost")

    def _requeue(self, steps: list[Ready], why: str, queue: str | None = None) -> None:
        self._broker.announce(steps, queue)
        for kind, step, _ in steps:
            log.info("step queued again", run=step.run_id, step=str(step), kind=kind, why=why)

    def _step(self, lease: Lease, transcript: Transcript | None) -> tuple[Work, list[Ready]]:
        def read() -> tuple[Claim, list[str]]:
            known = len(transcript.messages) if transcript else None
            return self._steps.claim(Attempt(lease.step, lease.token, known))

        def situate(claim: Claim, unseen: list[str]) -> Situation:
            thread = transcript or Transcript()
            thread.extend(unseen)
            if not claim.local_only and self._config.keeps_local(
                claim.tenant
            ):  # the client's config may be older
                self._database.run(sessions.mark_local_only, claim.session_id)
                claim = replace(claim, local_only=True)
            return Situation(self._snapshot(claim.snapshot_id), claim, thread)

        claim, unseen = read()
        lease.allow(
            2 * self._settings.model_timeout_seconds
        )  # a last read may begin just before the time-out
        work = None
        try:
            situation = situate(claim, unseen)
            work = self._work(situation, lease, lambda: situate(*read()))
            if claim.answer_schema:
                work = replace(work, outcome=answers.enforce(situation, work.outcome))
            return work, self._steps.commit(claim, work)
        except (LeaseLostError, UnreachableError):
            raise
        except Exception as error:
            work = Work(_failure(lease.step, error), work.settlement if work else None)
            return work, self._steps.commit(claim, work)

    def _work(self, situation: Situation, lease: Lease, reread: Callable[[], Situation]) -> Work:
        claim = situation.claim
        if claim.attempt - claim.excused > self._settings.max_attempts and not claim.started:
            why = f"A {claim.kind} step was interrupted {claim.attempt - 1} times. Are its workers dying?"
            return Work(Fail("attempts_exhausted", why))
        try:
            match claim.kind:
                case "recall":
                    return Work(recall(situation, self._database, self._memory, self._config.memory))
                case "route":
                    return route(situation, self._predict)
                case "decide":
                    return self._decider.decide(situation, reread)
                case "review":
                    from uptier.loop.review import review  # a fifth of all that a worker would import

                    return review(situation, self._database)
                case "execute":
                    return self._executor.execute(situation, lease)
        except RefusedError as error:  # this agent has no tier that it may use
            return Work(endings.give_up(situation, error.code, str(error), wanted_higher=claim.local_only))


def _failure(step: StepId, error: Exception) -> Fail:
    if isinstance(error, UptierError):
        return Fail(error.code, str(error))
    log.error(
        "step crashed", run=step.run_id, step=str(step), error=type(error).__name__, frames=frames_of(error)
    )
    return Fail("internal", f"Uptier met an unexpected {type(error).__name__}: {str(error)[:500]}")
