"""The `recall` step: once a run, before its first call, put what is remembered after the request."""

from typing import Protocol

from uptier.errors import MemoryUnavailableError, UptierError
from uptier.loop.situation import Situation
from uptier.memory.notes import note_of
from uptier.routing.features import view_of
from uptier.store import facts
from uptier.store.database import Database
from uptier.store.facts import Owner
from uptier.transcript import Transcript
from uptier_schemas.config import MemoryConfig
from uptier_schemas.decisions import Continue, StepInput
from uptier_schemas.memory import Fact, Recall, Remembered
from uptier_schemas.messages import UserMessage

_SHOWN = set(Remembered.model_fields)


class Searchable(Protocol):
    def search(
        self,
        tenant: str,
        user: str | None,
        query: str,
        *,
        local_only: bool,
        limit: int,
        timeout_seconds: float,
    ) -> list[Fact]: ...


def recall(
    situation: Situation, database: Database, memory: Searchable | None, settings: MemoryConfig
) -> Continue:
    """A worker without `memory` gets only the steps that no memory worker has taken in time."""
    claim = situation.claim
    found = database.run(facts.standing, claim.tenant, claim.user, claim.local_only) if claim.user else []
    unavailable = None
    try:
        found += _search(situation, memory, settings)
    except UptierError as error:
        unavailable = str(error)
    earlier = _earlier_recalls(situation.transcript)
    given = list({fact.id for each in earlier for fact in each.facts})
    asker = Owner(claim.tenant, claim.user or "")
    recalled = Recall(
        facts=tuple({each.id: Remembered(**each.model_dump(include=_SHOWN)) for each in found}.values()),
        unavailable=unavailable,
        withdraws=bool(given) and len(database.run(facts.recallable, asker, given, True)) < len(given),
    )
    note = None if recalled == Recall() else note_of(recalled, earlier[0] if earlier else None)
    return Continue(situation.standing.next_step, StepInput(), note)


def _search(situation: Situation, memory: Searchable | None, settings: MemoryConfig) -> list[Fact]:
    if memory is None:
        raise MemoryUnavailableError("No memory worker took the step in time.")
    claim = situation.claim
    query = view_of(situation.agent, situation.transcript).query  # a short follow-up, with what it follows
    return memory.search(
        claim.tenant,
        claim.user,
        query,
        local_only=claim.local_only,
        limit=settings.recall_limit,
        timeout_seconds=settings.timeout_seconds,
    )


def _earlier_recalls(transcript: Transcript) -> list[Recall]:
    """Those that the model still sees and has not been told to disregard, the latest first."""
    found = []
    for message in reversed(transcript.window):
        if isinstance(message, UserMessage) and message.recall:
            found.append(message.recall)
            if message.recall.withdraws:
                break
    return found
