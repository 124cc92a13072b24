"""Promote lasting facts from finished runs. One tick asks a model about a run, and a later one applies it.

Each user's runs go one at a time, so that the model is shown the facts of the runs before.
"""

from functools import lru_cache

import structlog

from uptier import errands
from uptier.errors import MemoryUnavailableError, RefusedError, UnreachableError, frames_of
from uptier.intake import Intake
from uptier.memory import wording
from uptier.memory.extraction import EXTRACTOR, Reading, proposals, question
from uptier.memory.longterm import LongTerm
from uptier.store import facts, promotions, sessions
from uptier.store.database import Database
from uptier.store.facts import Owner
from uptier.store.promotions import Due
from uptier.store.query import Connection
from uptier_schemas.config import Config
from uptier_schemas.decisions import new_id
from uptier_schemas.memory import Fact, Remembered
from uptier_schemas.messages import Reply
from uptier_schemas.orders import Order

_ATTEMPTS = 3
_RUNS_A_TICK = 500
_KEPT_AT_EACH_END = 10  # of a user's backlog: what was said just before a batch of jobs, and just after
_RELATED_FACTS = 6
_RECENT_INSTRUCTIONS = 4
_REPLY_TOKENS = 4096

log = structlog.get_logger()


class Promoter:
    def __init__(self, config: Config, database: Database, memory: LongTerm) -> None:
        self._config = config
        self._database = database
        self._memory = memory
        self._snapshot = lru_cache(maxsize=256)(lambda key: database.run(sessions.load_snapshot, key))

    def tick(self) -> None:
        if self._due(1):
            self._database.run(promotions.alone, self._promote)

    def _promote(self) -> None:
        if skipped := self._database.run(promotions.thin_out, _KEPT_AT_EACH_END):
            log.info("promotion skips a backlog", runs=skipped)
        for run in self._due(_RUNS_A_TICK):
            if run.errand_id:
                self._advance(run)
        for run in self._due(_RUNS_A_TICK):  # with the next run of each user whose errand was just closed
            if not run.errand_id:
                self._advance(run)

    def _due(self, limit: int) -> list[Due]:
        return [
            run._replace(local_only=run.local_only or self._config.keeps_local(run.tenant))
            for run in self._database.run(promotions.due, wording.MAX_TASK_CHARS + 1, limit)
        ]

    def _advance(self, run: Due) -> None:
        """One run that cannot be promoted must not hold up the others."""
        try:
            is_done = self._settle(run) if run.errand_id else not self._ask(run)
        except UnreachableError:
            raise
        except Exception as error:
            log.error("promotion given up", run=run.run_id, why=type(error).__name__, frames=frames_of(error))
            is_done = True
        if is_done or run.errand_id:
            self._database.run(promotions.close, run, ask_again=not is_done)

    def _ask(self, run: Due) -> bool:
        """Returns whether there was anything to ask, and a tier to ask it of."""
        tiers = self._snapshot(run.snapshot_id).tiers
        tier = next((each for each in tiers if each.local or not run.local_only), None)
        if not self._config.memory.promote or tier is None or run.status == "cancelled":
            return False
        words = _words(run, tier.constrained)
        if not words or self._database.run(facts.forgot_since, Owner(run.tenant, run.user), run.run_id):
            return False
        known = self._related(run, words)
        tier = tier.model_copy(update={"max_output_tokens": min(tier.max_output_tokens, _REPLY_TOKENS)})
        order = errands.order_for("promote", tier, EXTRACTOR, [question(words, known)], run.local_only)
        key = f"promote:{run.run_id}:{run.attempts}"
        order = order.model_copy(update={"user": run.user, "key": key, "budget_usd": order.ceiling_usd})
        self._database.run(self._submit, run, order, [fact.id for fact in known], tier.constrained)
        return True

    def _related(self, run: Due, words: str) -> list[Remembered]:
        try:
            found = self._memory.search(
                run.tenant,
                run.user,
                words,
                local_only=run.local_only,
                limit=_RELATED_FACTS,
                timeout_seconds=self._config.memory.timeout_seconds,
            )
        except MemoryUnavailableError as error:
            log.warning("promotion shows the newest facts", run=run.run_id, why=str(error))
            own = self._database.run(facts.listed, Owner(run.tenant, run.user), False)
            found = [fact for fact in own if run.local_only or not fact.local_only][:_RELATED_FACTS]
        standing = self._database.run(facts.standing, run.tenant, run.user, run.local_only)
        return list({fact.id: fact for fact in (*found, *standing[-_RECENT_INSTRUCTIONS:])}.values())

    def _submit(
        self, connection: Connection, run: Due, order: Order, shown: list[str], is_small: bool
    ) -> None:
        """The sweeper will admit it."""
        errand_id = new_id("run")
        with connection.transaction():
            if promotions.note_errand(connection, run.run_id, errand_id, shown, is_small):
                Intake(self._config, run.tenant).store(connection, [order], [errand_id])

    def _settle(self, run: Due) -> bool:
        """Returns False if the errand has failed, and is worth another attempt."""
        if run.reply:
            self._apply(run, Reply.model_validate_json(run.reply))
        elif run.error_code and run.attempts < _ATTEMPTS:  # one that was cancelled is not asked again
            return False
        else:
            log.warning("promotion given up", run=run.run_id, why=run.error_code or "no reply")
        return True

    def _apply(self, run: Due, reply: Reply) -> None:
        """Safe to repeat after a crash: a fact that is stored again is only refreshed."""
        live = self._database.run(facts.recallable, Owner(run.tenant, run.user), run.shown, run.local_only)
        newer = {fact.id for fact in live if _is_newer(fact, run)}
        reading = Reading(
            words=_words(run, run.small_model),
            known={run.shown.index(fact.id) + 1: fact for fact in live},
            may_share=run.user in self._config.memory.knowledge_writers,
            is_small_model=run.small_model,
        )
        proposed = proposals(reply.message) + reading.obvious()
        findings = [each for each in reading.findings(proposed) if newer.isdisjoint(each.replaces)]
        if rejected := len(proposed) - len(findings):
            log.info("proposals rejected", run=run.run_id, rejected=rejected, proposed=len(proposed))
        if findings:
            self._database.run(promotions.overtake, run.run_id)
        for text, kind, replaces in findings:
            try:
                fact, effect = self._memory.remember(
                    run.tenant,
                    run.user,
                    text,
                    kind,
                    source_run=run.run_id,
                    local_only=run.local_only,
                    replaces=replaces,
                )
            except RefusedError as error:
                log.info("fact refused", run=run.run_id, why=str(error))
            else:
                log.info("fact promoted", run=run.run_id, fact=fact.id, effect=effect)


def _words(run: Due, for_a_small_model: bool) -> str:
    """A small model cannot judge what lasts, so for one the wording does that."""
    words = wording.own_words(run.task)
    return wording.plainly_lasting(words) if for_a_small_model else words


def _is_newer(fact: Fact, run: Due) -> bool:
    """Whether it was stated after the run was submitted: by hand, or in a run that finished sooner."""
    if run.overtaken:
        return fact.refreshed_at > run.submitted_at
    return fact.source_run is None and fact.created_at > run.submitted_at
