"""The `[[tiers]]` of `uptier.toml`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from uptier_schemas.base import Contract, Name, Usd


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


class TierConfig(Contract):
    """One rung of the ladder of models."""

    name: Name = Field(description="What pins, minimums and reports call this tier.")
    provider: Literal["anthropic", "bedrock", "openai", "local"] = Field(
        description="`openai` is any OpenAI-compatible server; `local` is a model of the local stack."
    )
    model: str = Field(min_length=1, description="The provider's id for the model, whole.")
    base_url: str | None = Field(
        None,
        pattern=r"^https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/\S*)?$",
        description="The server. Required for `openai`.",
    )
    api_key_env: str | None = Field(
        None,
        pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$",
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

    @model_validator(mode="after")
    def _fits_its_provider(self) -> Self:
        if self.provider == "openai" and self.base_url is None:
            raise ValueError('an "openai" tier needs a base_url, such as "http://127.0.0.1:8000/v1"')
        if self.constrained and self.provider in ("anthropic", "bedrock"):
            raise ValueError('only an "openai" tier can be constrained')
        return self
