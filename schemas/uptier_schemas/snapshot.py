"""A session's frozen ladder, team and tool schemas. It holds no secrets."""

from decimal import Decimal
from operator import not_
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field
from pydantic_core import to_json

from uptier_schemas.base import Contract
from uptier_schemas.config import RouterMode, ShortTermConfig
from uptier_schemas.messages import Usage
from uptier_schemas.tiers import ProviderName, Served

DELEGATE = "delegate"
_PER_MILLION = Decimal("0.000001")


class Rates(Contract):
    """USD per million tokens, for the whole of a request whose prompt is above `above_tokens`."""

    above_tokens: int = 0
    input: Decimal
    cache_read: Decimal
    cache_write_5m: Decimal
    cache_write_1h: Decimal
    output: Decimal


class Bill(NamedTuple):
    """A call's cost, by class of token."""

    input_usd: Decimal
    cache_read_usd: Decimal
    cache_write_usd: Decimal
    output_usd: Decimal


class Limits(Contract):
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    concurrent_calls: int | None = None


class Deployment(Served, Contract):
    name: str
    """Of its tier."""
    provider: ProviderName
    model: str
    base_url: str | None
    api_key_env: str | None
    region: str | None
    rates: tuple[Rates, ...]
    """In rising order of `above_tokens`."""
    limits: Limits | None = Field(None, exclude_if=not_)


class Tier(Deployment):
    """It is its own first deployment."""

    local: bool
    context_tokens: int | None
    max_output_tokens: int
    effort: str | None
    constrained: bool
    cache_ttl: Literal["auto", "5m", "1h"] = "auto"
    batched: bool = False
    """Its calls go in Message Batches, and `rates` are what those cost."""
    # Left out when unset, as `limits` is: an errand that has been paid for is found by a digest of its tier.
    others: tuple[Deployment, ...] = Field((), exclude_if=not_)
    spreads: bool = Field(False, exclude_if=not_)
    """New threads go to any deployment, and not to the first that is up."""

    @property
    def deployed(self) -> tuple["Tier", ...]:
        """The tier as each of its deployments has it. Message Batches go only to the first."""
        if not self.others or self.batched:
            return (self,)
        changes = ({}, *map(dict, self.others))
        return tuple(self.model_copy(update={**each, "others": ()}) for each in changes)

    def bill(self, usage: Usage) -> Bill:
        rates = self.rates_for(usage.prompt_tokens)
        written = (
            usage.cache_write_5m_tokens * rates.cache_write_5m
            + usage.cache_write_1h_tokens * rates.cache_write_1h
        )
        return Bill(
            _PER_MILLION * usage.input_tokens * rates.input,
            _PER_MILLION * usage.cache_read_tokens * rates.cache_read,
            _PER_MILLION * written,
            _PER_MILLION * usage.output_tokens * rates.output,
        )

    def cost_usd(self, usage: Usage) -> Decimal:
        return sum(self.bill(usage), Decimal(0))

    def greatest_cost_usd(self, prompt_tokens: int, for_an_hour: bool = False) -> Decimal:
        """The cost if nothing is read from the cache and the reply is as long as it may be."""
        return max(each._greatest_cost_usd(prompt_tokens, for_an_hour) for each in self.deployed)

    def _greatest_cost_usd(self, prompt_tokens: int, for_an_hour: bool) -> Decimal:
        rates = self.rates_for(prompt_tokens)
        dearest = max(rates.input, rates.cache_write_1h if for_an_hour else rates.cache_write_5m)
        return _PER_MILLION * (prompt_tokens * dearest + self.max_output_tokens * rates.output)

    def holds(self, prompt_tokens: int) -> bool:
        """Whether a prompt leaves room for the reply. An unknown window is left to the server to enforce."""
        return self.context_tokens is None or prompt_tokens + self.max_output_tokens <= self.context_tokens

    def rates_for(self, prompt_tokens: int) -> Rates:
        return next(
            (each for each in reversed(self.rates) if prompt_tokens > each.above_tokens), self.rates[0]
        )


class ToolSpec(Contract):
    name: str = Field(pattern=r"^[a-zA-Z0-9_-]{1,64}$")
    description: str
    parameters: dict[str, Any]
    read_only: bool = False
    repeatable: bool = False
    """Read-only or idempotent: safe to run again when it is not known whether it ran."""
    timeout_seconds: float = Field(600, gt=0, le=7 * 86_400)
    min_tier: str | None = None
    local_only: bool = False
    needs_approval: bool = False
    after: str | None = None
    """A constrained tier is offered this tool only as the step after that one."""


class Agent(Contract):
    name: str
    prompt: str
    tools: dict[str, ToolSpec]
    min_tier: int = 0
    specialists: dict[str, str] = {}
    """For a supervisor: what each of its specialists does."""

    @property
    def prefix_bytes(self) -> int:
        """The size of what comes before the messages in each of its calls."""
        tools = [(tool.name, tool.description, tool.parameters) for tool in self.tools.values()]
        return len(to_json([self.prompt, tools]))


class Project(Contract):
    """The config file behind a snapshot, and a digest of where each of its databases is."""

    path: Path | None
    databases: dict[str, str]


class Snapshot(Contract):
    team: str
    tiers: tuple[Tier, ...]
    agents: dict[str, Agent]
    lead: str
    """The agent that the user talks to. Its thread lasts the whole session."""
    order: tuple[str, ...] = ()
    """For a team with a fixed order: the lead then delegates in that order, and calls no model."""
    lock_scope: Literal["agent", "session"]
    router_mode: RouterMode = "live"
    short_term: ShortTermConfig = Field(default_factory=ShortTermConfig)
    page_chars: int
    """A longer result is stored whole, and the model reads it in pages of this size."""
    project: Project | None = None
    """Only on the local stack."""
    databases: tuple[str, ...] = Field((), exclude_if=not_)
    """Those that its SQL tools may open. If it has such tools and names none, all of the config's."""
    questions_per_call: int = 0
    """Only for a review."""

    def lock_name(self, agent: str) -> str:
        return agent if self.lock_scope == "agent" else "*"

    def rank(self, tier_name: str | None) -> int:
        """A tier's place in the ladder; the lowest for None."""
        return 0 if tier_name is None else [tier.name for tier in self.tiers].index(tier_name)
