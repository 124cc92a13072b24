"""The settings of `uptier.toml`. The descriptions here become the reference in docs/configuration.md."""

from decimal import Decimal
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from uptier_schemas.base import Contract, Name, TimeZone, Usd
from uptier_schemas.mcp import McpConfig
from uptier_schemas.memory import MAX_DAYS
from uptier_schemas.tiers import TierConfig
from uptier_schemas.web import WebConfig
from uptier_schemas.webhooks import WebhookConfig

SUPERVISOR = "supervisor"
RouterMode = Literal["live", "shadow", "off"]


class AgentConfig(Contract):
    """A prompt with tools. A section for a built-in agent changes only the settings it names."""

    description: str | None = Field(None, description="What the supervisor is told this agent is for.")
    prompt: str | None = Field(None, description="The system prompt. Required for an agent of your own.")
    tools: list[str] | None = Field(
        None, description="Names and [patterns](mcp.md#choosing-tools). `*` is all tools of your modules."
    )
    min_tier: str | None = Field(None, description="The lowest tier that may act as this agent.")


class TeamConfig(Contract):
    """The agents that work on a run."""

    agents: list[Name] = Field(min_length=1, description="Its specialists. A team of one has no supervisor.")
    fixed_order: bool = Field(
        False, description="Run the agents once each, as listed, without a supervisor. The last one answers."
    )


class Caps(Contract):
    """Limits on one run, with all of its specialists."""

    model_calls: int = Field(500, ge=1, description="Answered model calls, the closing one included.")
    tool_calls: int = Field(1000, ge=0, description="Tool calls and delegations.")
    working_seconds: float = Field(
        86_400,
        gt=0,
        description="Time in model and tool calls, summed. Queueing and waiting are not counted.",
    )
    budget_usd: Usd = Field(Decimal(10), description="The run waits rather than risk spending more.")


class DailyBudget(NamedTuple):
    usd: Decimal
    time_zone: str


class TenantConfig(Contract):
    """Rules for all of one tenant's runs."""

    local_only: bool = Field(False, description="Use only tiers marked `local`.")
    daily_budget_usd: Usd | None = Field(
        None, description="Its runs wait rather than risk spending more in a day."
    )
    time_zone: TimeZone = Field("UTC", description="Where its day begins at midnight.")
    databases: list[Name] = Field(
        [], description="Those of `databases` that its keys may use. The config's own `tenant` has them all."
    )


class WorkerConfig(Contract):
    """How much is done at once, and how soon a fault is noticed."""

    max_active_runs: int = Field(
        1024, ge=1, description="Runs admitted to the broker at once; 1 by default with a `local` provider."
    )
    threads: int = Field(1536, ge=1, description="Steps that one worker holds at once.")
    tool_processes: int = Field(16, ge=1, description="Tool calls that one worker runs at once.")
    one_core: bool = Field(
        True, description="On Linux, keep a worker's threads on one core at a time, which saves CPU."
    )
    lease_seconds: float = Field(15, ge=0.5, description="How long a silent worker keeps a step.")
    sweep_seconds: float = Field(2, ge=0.05, description="How often lost and due steps are queued again.")
    max_attempts: int = Field(20, ge=1, description="Tries at one step before its run fails.")
    model_timeout_seconds: float = Field(1200, gt=0, description="The longest that one model call may take.")

    @property
    def silence_seconds(self) -> float:
        """A queue through which no probe has come for this long has no live worker."""
        return self.lease_seconds + 2 * self.sweep_seconds


class RouterConfig(Contract):
    """The trained router."""

    mode: RouterMode = Field(
        "live",
        description="`shadow` records its choices only. With that or `off`, evidence alone raises tiers.",
    )
    timeout_seconds: float = Field(
        2, gt=0, le=60, description="How long a step waits for a prediction, or for a worker that makes them."
    )


class ShortTermConfig(Contract):
    """How a long thread is kept within its budget. A session keeps the settings that it began with."""

    strategy: Literal["hybrid", "summary", "truncate"] = Field(
        "hybrid", description="Recent turns with a summary of the rest; only a summary; or only recent turns."
    )
    max_tokens: int = Field(
        90_000,
        ge=1000,
        description="A thread is compacted past this, or sooner if its model's window is small.",
    )
    scratch_hours: float = Field(
        24, gt=0, le=87_600, description="How long a note in the session's scratch lasts."
    )


class MemoryDays(Contract):
    """How many days a fact of each kind lasts after it was last stated."""

    instruction: float = Field(730, gt=0, le=MAX_DAYS, description="How to answer. It reaches every run.")
    preference: float = Field(365, gt=0, le=MAX_DAYS, description="What the user likes or avoids.")
    decision: float = Field(180, gt=0, le=MAX_DAYS, description="What the user has settled on.")
    profile: float = Field(365, gt=0, le=MAX_DAYS, description="Anything else about the user.")
    knowledge: float = Field(365, gt=0, le=MAX_DAYS, description="A fact of the tenant's knowledge base.")


class MemoryConfig(Contract):
    """Long-term memory."""

    recall_limit: int = Field(8, ge=0, le=100, description="Facts that a search adds to a run, at most.")
    timeout_seconds: float = Field(
        5, gt=0, le=600, description="How long a run waits for a search, or for a memory worker."
    )
    promote: bool = Field(True, description="Have the cheapest tier pick lasting facts out of users' tasks.")
    promote_seconds: float = Field(10, ge=0.05, description="How often finished runs are promoted.")
    expire_seconds: float = Field(
        600, ge=0.05, description="How often expired facts and scratch are deleted."
    )
    embedder: str = Field(
        "ibm-granite/granite-embedding-107m-multilingual",
        min_length=1,
        description="A sentence-transformers model, by its name on the Hugging Face hub or its folder.",
    )
    min_similarity: float = Field(
        0.64,
        ge=-1,
        le=1,
        description="The cosine needed by a fact with no word of the query. It suits the default embedder.",
    )
    qdrant_url: str | None = Field(
        None, repr=False, pattern=r"^https?://\S+$", description="A Qdrant server. Unset: an embedded index."
    )
    qdrant_api_key_env: str = Field("QDRANT_API_KEY", description="The variable that holds the server's key.")
    qdrant_collection: Name = Field(
        "uptier", description="How its collections' names begin. Each Postgres database needs its own."
    )
    index_folder: str | None = Field(
        None, description="Where the embedded index is kept. Unset: `memory` in `UPTIER_HOME`."
    )
    max_facts: int = Field(
        10_000, ge=1, le=100_000, description="Current facts of one user, or of one knowledge base."
    )
    knowledge_writers: list[str] = Field(
        [], description="The users whose runs may add to their tenant's knowledge base."
    )
    days: MemoryDays = Field(default_factory=MemoryDays)


class ReviewConfig(Contract):
    """Document reviews."""

    budget_usd: Usd = Field(Decimal(100), description="A review waits rather than risk spending more.")
    min_tier: str | None = Field(
        None, description="The tier of the first look. Unset: the lowest, or the larger default local model."
    )
    questions_per_call: int = Field(
        24, ge=1, description="At most. Fewer where replies must be short, and one on a `constrained` tier."
    )
    batch_seconds: float = Field(30, ge=0.05, description="How often Message Batches are sent and polled.")


class Addresses(Contract):
    """Where the servers listen."""

    database_url: str = Field(repr=False)
    broker_url: str = Field(repr=False)


class Config(Contract):
    """Everything that can be set."""

    database_url: str | None = Field(
        None, repr=False, description="Uptier's Postgres. Unset, with `broker_url`: the local stack."
    )
    broker_url: str | None = Field(None, repr=False, description="Redis, RabbitMQ or SQS.")
    tenant: str = Field("default", min_length=1, max_length=200, description="Whose runs the client sees.")
    tools: list[str] = Field(
        [], description="Modules with `@tool` functions, found beside the config file too."
    )
    lock_scope: Literal["agent", "session"] = Field(
        "agent", description="Whether each agent has its own lock, or the team shares one."
    )
    databases: dict[Name, str] = Field(
        {}, repr=False, description="Names and URLs (SQLite, Postgres) of databases that agents may read."
    )
    retention_days: float | None = Field(
        None,
        gt=0,
        le=MAX_DAYS,
        description="Delete what has been finished for this long. Unset: keep it all.",
    )
    tiers: list[TierConfig] = []
    mcp: dict[Name, McpConfig] = Field({}, repr=False)
    agents: dict[Name, AgentConfig] = {}
    teams: dict[Name, TeamConfig] = {}
    tenants: dict[str, TenantConfig] = {}
    caps: Caps = Field(default_factory=Caps)
    router: RouterConfig = Field(default_factory=RouterConfig)
    short_term: ShortTermConfig = Field(default_factory=ShortTermConfig)
    memory: MemoryConfig = Field(default_factory=MemoryConfig)
    review: ReviewConfig = Field(default_factory=ReviewConfig)
    workers: WorkerConfig = Field(default_factory=WorkerConfig)
    web: WebConfig = Field(default_factory=WebConfig)
    webhooks: WebhookConfig = Field(default_factory=WebhookConfig)

    path: Path | None = None
    """The file that these settings came from. The loader sets it."""

    @property
    def folder(self) -> Path:
        """Where tool modules and relative SQLite paths are found."""
        return self.path.parent if self.path else Path.cwd()

    @property
    def addresses(self) -> Addresses | None:
        """The configured servers; None for the local stack."""
        if self.database_url is None or self.broker_url is None:
            return None
        return Addresses(database_url=self.database_url, broker_url=self.broker_url)

    def keeps_local(self, tenant: str) -> bool:
        """In any case of letters, so that a slip in a name errs on the safe side."""
        return any(
            rules.local_only for name, rules in self.tenants.items() if name.casefold() == tenant.casefold()
        )

    def daily_budget(self, tenant: str) -> DailyBudget | None:
        named = (rules for name, rules in self.tenants.items() if name.casefold() == tenant.casefold())
        budgets = (
            DailyBudget(usd, each.time_zone) for each in named if (usd := each.daily_budget_usd) is not None
        )
        return min(budgets, default=None)

    def granted_to(self, tenant: str) -> Self:
        """With only the databases that this tenant's keys may use."""
        if tenant == self.tenant:
            return self
        granted = self.tenants.get(tenant, TenantConfig()).databases
        return self.model_copy(update={"databases": {name: self.databases[name] for name in granted}})

    @property
    def uses_local_stack(self) -> bool:
        return self.database_url is None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.database_url is None) != (self.broker_url is None):
            raise ValueError("set both database_url and broker_url, or neither to use the local stack")
        names = [tier.name.casefold() for tier in self.tiers]
        if len(set(names)) < len(names):
            raise ValueError("two tiers have the same name")
        for tenant, rules in self.tenants.items():
            for name in set(rules.databases) - self.databases.keys():
                raise ValueError(f"tenants.{tenant} names the database {name!r}, which is not in [databases]")
        return self
