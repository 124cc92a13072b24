"""The bodies of the HTTP API that are no part of the rest of the library."""

from itertools import islice
from typing import Annotated, Any, Generic, TypeVar

from pydantic import ConfigDict, Field, model_validator

from uptier_schemas.base import Contract, Usd
from uptier_schemas.memory import MAX_DAYS, Effect, Fact, Kind
from uptier_schemas.runs import Failure, Label, Status

T = TypeVar("T")

MAX_PAGE = 1000
_MAX_FIELDS = 100

Text = Annotated[str, Field(max_length=1_000_000)]


class Body(Contract):
    """Of a request."""

    model_config = ConfigDict(defer_build=False)  # FastAPI warns if it is built only when a request comes

    @model_validator(mode="before")
    @classmethod
    def _has_few_fields(cls, given: object) -> object:
        if isinstance(given, dict) and len(given) > _MAX_FIELDS:  # each would have an error of its own
            return dict(islice(given.items(), _MAX_FIELDS))
        return given


class Page(Contract, Generic[T]):
    items: list[T]
    next: str | None = Field(description="Give this as `cursor` for the next page. Null on the last.")


class Refusal(Contract):
    """The body of every error."""

    error: Failure


class Submitted(Contract):
    ids: list[str] = Field(description="The run of each job, in their order.")


class RunStatus(Contract):
    status: Status


class Resumption(Body):
    from_step: Label | None = Field(None, description="Take this step again.")
    tier: Label | None = Field(None, description="Pin every later call to this tier.")
    budget_usd: Usd | None = None


class Acting(Body):
    by: Label | None = Field(None, description="The person for whom a service key acts.")


class Approving(Acting):
    call: Label | None = Field(None, description="Which call, if several wait.")
    arguments: dict[str, Any] | None = Field(None, description="Run it with these instead.")
    result: Text | None = Field(None, description="Do not run it, and record this as its result.")


class Rejecting(Acting):
    call: Label | None = Field(None, description="Which call, if several wait.")
    reason: Text = Field("", description="What to tell the agent.")


class NewBudget(Body):
    today_usd: Usd


class NewFact(Body):
    text: Text
    user: Label | None = Field(None, description="Unset, with a service key: the tenant's knowledge base.")
    kind: Kind | None = None
    replaces: list[Label] = Field([], max_length=MAX_PAGE)
    days: float | None = Field(None, gt=0, le=MAX_DAYS)
    local_only: bool = False


class Search(Body):
    query: Text
    user: Label | None = None
    limit: int = Field(10, ge=1, le=MAX_PAGE)


class AddedFact(Contract):
    fact: Fact
    effect: Effect


class Count(Contract):
    count: int
