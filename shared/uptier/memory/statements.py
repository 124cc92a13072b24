"""The one way into long-term memory. It needs only Postgres: the index follows by itself."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from uptier.errors import NotFoundError, RefusedError, unknown
from uptier.memory.gist import gist_of
from uptier.memory.prose import plain
from uptier.memory.secrets import find_secret
from uptier.memory.standing import is_standing
from uptier.store import facts
from uptier.store.facts import Owner
from uptier.store.query import Connection
from uptier_schemas.base import storable
from uptier_schemas.config import MemoryConfig
from uptier_schemas.decisions import new_id
from uptier_schemas.memory import MAX_DAYS, Effect, Fact, Kind

MAX_CHARS = 4000
MAX_INSTRUCTION_CHARS = 500

_DAY_SECONDS = 86_400
_PREFERENCE = re.compile(r"\b(prefer|like|love|dislike|hate|favou?rite)s?\b|선호|좋아|싫어", re.IGNORECASE)
_DECISION = re.compile(r"\b(decided|chose|agreed)\b|결정|기로\s?[했하함]", re.IGNORECASE)


def kind_of(text: str) -> Kind:
    """A guess, for a person who does not say."""
    if len(text) <= MAX_INSTRUCTION_CHARS and is_standing(plain(text).strip(), is_to_be_kept=True):
        return "instruction"
    return "decision" if _DECISION.search(text) else "preference" if _PREFERENCE.search(text) else "profile"


@dataclass(frozen=True)
class Statement:
    """A fact that is fit to be stored. Making one refuses any other, and needs no server."""

    settings: MemoryConfig
    tenant: str
    user: str | None
    """Who says it."""
    text: str
    kind: Kind
    source_run: str | None
    local_only: bool
    replaces: Sequence[str] = ()
    days: float | None = None
    is_kind_chosen: bool = False
    """By a person. A guess or a model's judgement does not change the kind of a fact that it repeats."""

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise RefusedError(unknown("kind", self.kind, get_args(Kind)))
        limit = MAX_INSTRUCTION_CHARS if self.kind == "instruction" else MAX_CHARS
        if len(self.text) > limit:
            raise RefusedError(f"A fact of this kind has at most {limit:,} characters. State one at a time.")
        if not any(map(str.isalnum, self.text)):
            raise RefusedError("The fact has no words.")
        if secret := find_secret(self._wording):
            raise RefusedError(f"Not remembered: it holds {secret}, and secrets never enter memory.")
        if self.days is not None and not 0 < self.days <= MAX_DAYS:
            raise RefusedError(f"A fact lasts for more than 0 days, and at most {MAX_DAYS:,}.")
        if self.kind != "knowledge" and not self.user:
            raise RefusedError("A personal fact needs a user.")
        if self.kind == "knowledge" and self.source_run and self.user not in self.settings.knowledge_writers:
            raise RefusedError("Only the runs of memory.knowledge_writers may add to the knowledge base.")

    def store(self, connection: Connection) -> tuple[Fact, Effect]:
        owner = Owner(self.tenant, "" if self.kind == "knowledge" else self.user or "")
        gist = gist_of(self._wording)
        with facts.changing(connection, owner):
            alike = facts.with_gist(connection, owner, gist)
            self._refuse_if_outdated(connection, owner, alike)
            repeated = next((each for each in alike if each.superseded_by is None), None)
            fact = self._refresh(connection, repeated) if repeated else self._add(connection, owner, gist)
            # Open sessions would be left with neither fact.
            spare_open = self.local_only and self.source_run is not None
            replaced = facts.supersede(connection, owner, self.replaces, fact.id, spare_open)
            if not repeated and facts.count(connection, owner) > self.settings.max_facts:
                raise RefusedError(
                    f"This memory is full, at {self.settings.max_facts:,} facts. "
                    "Forget some, or raise memory.max_facts."
                )
            # A run may name a fact that has just gone. A person has more likely mistyped.
            if self.replaces and not self.source_run:
                known = {fact.id, *facts.predecessors(connection, owner, fact.id)}
                if missing := set(self.replaces) - known:
                    raise NotFoundError(f"There is no current fact {min(missing)!r} to replace.")
        return fact, "superseded" if replaced else "refreshed" if repeated else "added"

    @property
    def _wording(self) -> str:
        return " ".join(storable(self.text).split())

    def _refuse_if_outdated(self, connection: Connection, owner: Owner, alike: list[Fact]) -> None:
        if self.source_run is None:
            return
        if facts.forgot_since(connection, owner, self.source_run):
            raise RefusedError("Its run was submitted before something was forgotten.")
        if any(each.superseded_by and each.source_run == self.source_run for each in alike):
            raise RefusedError("Its run has stated it before, and it has been superseded since.")

    def _lasts_seconds(self, kind: Kind) -> float:
        return (self.days or getattr(self.settings.days, kind)) * _DAY_SECONDS

    def _add(self, connection: Connection, owner: Owner, gist: str) -> Fact:
        return facts.add(
            connection,
            owner,
            id=new_id("fact"),
            kind=self.kind,
            text=self._wording,
            gist=gist,
            source_run=self.source_run,
            local_only=self.local_only,
            lasts_seconds=self._lasts_seconds(self.kind),
        )

    def _refresh(self, connection: Connection, fact: Fact) -> Fact:
        kind = self.kind if self.is_kind_chosen else fact.kind
        if self.source_run is None:
            local_only = fact.local_only or self.local_only
        else:  # what an open session has said is no longer local
            local_only = fact.local_only and self.local_only
        return facts.refresh(
            connection,
            fact.id,
            kind=kind,
            local_only=local_only,
            lasts_seconds=self._lasts_seconds(kind),
            at_least=None if self.days else fact.expires_at,
        )
