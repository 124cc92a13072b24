"""The `[[tiers]]` of `uptier.toml`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from uptier_schemas.base import Contract, Name, Usd

ProviderName = Literal["anthropic", "bedrock", "openai", "local"]
_Url = Annotated[str, Field(pattern=r"^https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/\S*)?$")]
_Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
_Limit = Annotated[int, Field(ge=1, le=10**12)]
_MAX_DEPLOYMENTS = 64
# One provider's key must not be sent to another, and another provider is not on the same machines.
_NOT_FOR_ANOTHER_PROVIDER = {"base_url": None, "api_key_env": None, "local": False}


class Served:
    """Names for where a model is served. They reveal no credentials."""

    @property
    def account(self) -> str:
        parts = (getattr(self, name) for name in ("provider", "base_url", "region", "api_key_env"))
        return " ".join(filter(None, parts))

    @property
    def gate(self) -> str:
        """Calls to one model on one account share its limits and pauses."""
        return f"{self.account} {vars(self)['model']}"


class Price(Contract):
    """USD per million tokens."""

    input: Usd = Field(description="Uncached input.")
    output: Usd = Field(description="Output, thinking included.")
    cache_read: Usd | None = Field(
        None,
        description="Input read from the cache. Unset: the known model's share of `input`, else all of it.",
    )
    cache_write_5m: Usd | None = Field(None, description="Input cached for five minutes. Unset: likewise.")
    cache_write_1h: Usd | None = Field(None, description="Input cached for an hour. Unset: likewise.")


class DeploymentConfig(Contract):
    """One of the places where a tier is served. What it does not set is as the tier has it."""

    provider: Literal["anthropic", "bedrock", "openai"] | None = Field(
        None,
        description="With another than the tier's, it has its own `base_url`, `api_key_env` and `local`.",
    )
    model: str | None = Field(None, min_length=1, description="This provider's id for the model.")
    base_url: _Url | None = Field(None, description="The server.")
    api_key_env: _Variable | None = Field(None, description="The variable that holds the key.")
    region: str | None = Field(None, description="The AWS region.")
    price: Price | None = Field(None, description="What its calls cost.")
    local: bool | None = Field(None, description="All of a tier's deployments are local, or none.")
    requests_per_minute: _Limit | None = Field(None, description="For this deployment alone.")
    tokens_per_minute: _Limit | None = Field(None, description="Likewise.")
    concurrent_calls: _Limit | None = Field(None, description="Likewise.")


class TierConfig(Served, Contract):
    """One rung of the ladder of models."""

    name: Name = Field(description="What pins, minimums and reports call this tier.")
    provider: ProviderName = Field(
        description="`openai` is any OpenAI-compatible server; `local` is a model of the local stack."
    )
    model: str = Field(min_length=1, description="The provider's id for the model, whole.")
    base_url: _Url | None = Field(None, description="The server. Required for `openai`.")
    api_key_env: _Variable | None = Field(
        None,
        description="The variable that holds the key. Unset: `ANTHROPIC_API_KEY` for `anthropic`, "
        "the AWS credential chain for `bedrock`, no key for `openai`.",
    )
    region: str | None = Field(None, description="The AWS region for `bedrock`. Unset: `AWS_REGION`.")
    price: Price | None = Field(
        None, description="Overrides genai-prices. Required for a hosted model it lacks."
    )
    local: bool = Field(False, description="The model runs on your machines: it may see `local_only` work.")
    context_tokens: int | None = Field(
        None, ge=256, description="The context window. Unset: the known model's, or what the server reports."
    )
    max_output_tokens: int | None = Field(
        None,
        ge=1,
        description="The longest reply. Unset: 16,000 for Claude, else 4,096 or a quarter of the window.",
    )
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = Field(
        None, description="How much the model thinks. Unset: the provider's default."
    )
    cache_ttl: Literal["auto", "5m", "1h"] = Field(
        "auto", description="How long Claude caches a prompt. `auto` goes by the waits that it expects."
    )
    constrained: bool = Field(
        False,
        description="For small models on `openai`: choose tools through a JSON schema, one call a turn.",
    )
    requests_per_minute: _Limit | None = Field(None, description="To this model, from all workers together.")
    tokens_per_minute: _Limit | None = Field(
        None, description="Likewise. Input, cache writes and output count; cache reads do not."
    )
    concurrent_calls: _Limit | None = Field(None, description="Calls under way at once, likewise.")
    deployments: list[DeploymentConfig] = Field(
        [], max_length=_MAX_DEPLOYMENTS, description="Every place where it is served, if there are several."
    )
    balance: Literal["spread", "ordered"] | None = Field(
        None,
        description="Whether new threads go to any deployment, or to the first that is up. "
        "Unset: `spread` if all have the same provider.",
    )

    @property
    def deployed(self) -> list[Self]:
        """The tier as each of its deployments has it."""
        return [self._at(each) for each in self.deployments] or [self]

    def _at(self, deployment: DeploymentConfig) -> Self:
        own = {name: value for name, value in deployment if value is not None}
        cleared = {} if deployment.provider in (None, self.provider) else _NOT_FOR_ANOTHER_PROVIDER
        return self.model_copy(update={**cleared, **own, "deployments": []})

    @model_validator(mode="after")
    def _fits_its_providers(self) -> Self:
        deployed = self.deployed
        if self.deployments and self.provider == "local":
            raise ValueError(
                'a model of the local stack has no deployments; for your own servers, use "openai"'
            )
        for each in deployed:
            if each.provider == "openai" and each.base_url is None:
                raise ValueError('an "openai" tier needs a base_url, such as "http://127.0.0.1:8000/v1"')
            if each.constrained and each.provider in ("anthropic", "bedrock"):
                raise ValueError('only an "openai" tier can be constrained')
        if len({each.gate for each in deployed}) < len(deployed):
            raise ValueError("two deployments have the same provider, model, address and key")
        if len({each.local for each in deployed}) > 1 or (self.local and not deployed[0].local):
            raise ValueError(
                "it mixes local deployments with others, which local_only work must never reach. "
                "Give those a tier of their own"
            )
        return self
