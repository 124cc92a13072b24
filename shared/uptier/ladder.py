"""Complete the configured tiers with prices and limits."""

import os
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from uptier.errors import ConfigError
from uptier.home import LOCAL_CONTEXT_TOKENS
from uptier_schemas.config import Config
from uptier_schemas.snapshot import Deployment, Limits, Rates, Tier
from uptier_schemas.tiers import Price, TierConfig

_CATALOGUE_FIELDS = {
    "input": "input_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write_5m": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "output": "output_mtok",
}
_FREE = Rates(**dict.fromkeys(_CATALOGUE_FIELDS, Decimal(0)))
_CLAUDE_SHARES = {
    "cache_read": Decimal("0.1"),
    "cache_write_5m": Decimal("1.25"),
    "cache_write_1h": Decimal(2),
}


def build_ladder(config: Config) -> tuple[Tier, ...]:
    limits = limits_by_gate(config)
    return tuple(
        _joined(tier, [_complete(each, limits[each.gate]) for each in tier.deployed]) for tier in config.tiers
    )


def deployments_of(config: Config) -> list[TierConfig]:
    return [each for tier in config.tiers for each in tier.deployed]


def limits_by_gate(config: Config) -> dict[str, Limits | None]:
    """Where two tiers have one model on one account, the tighter of their limits holds for both."""
    found: dict[str, dict[str, int]] = {}
    for each in deployments_of(config):
        tightest = found.setdefault(each.gate, {})
        for name in Limits.model_fields:
            if limit := getattr(each, name):
                tightest[name] = min(limit, tightest.get(name, limit))
    return {gate: Limits(**tightest) if tightest else None for gate, tightest in found.items()}


def check_keys(config: Config) -> None:
    """For a process that will call the models: fail now, and not at the first elevation."""
    for tier in deployments_of(config):
        is_anthropic_itself = tier.provider == "anthropic" and tier.base_url is None
        variable = tier.api_key_env or ("ANTHROPIC_API_KEY" if is_anthropic_itself else None)
        if variable and not os.environ.get(variable):
            raise ConfigError(f"Tier {tier.name} needs an API key. Set {variable}.")


def _joined(tier: TierConfig, deployed: list[Tier]) -> Tier:
    """A thread may move to any deployment, so the tier holds only what all of them do."""
    first, *others = deployed
    if not others:
        return first
    are_replicas = all(each.provider == first.provider for each in others)
    joined = {
        "others": tuple(Deployment(**each.model_dump(include={*Deployment.model_fields})) for each in others),
        "spreads": tier.balance == "spread" if tier.balance else are_replicas,
        "context_tokens": min(filter(None, (each.context_tokens for each in deployed)), default=None),
        "max_output_tokens": min(each.max_output_tokens for each in deployed),
    }
    return first.model_copy(update=joined)


def _complete(tier: TierConfig, limits: Limits | None) -> Tier:
    is_builtin, is_claude = tier.provider == "local", tier.provider in ("anthropic", "bedrock")
    is_local = tier.local or is_builtin
    known_rates, known_window = (None, None) if is_local and not is_claude else _look_up(tier)
    if tier.price:
        rates: tuple[Rates, ...] = (
            _override(tier.price, known_rates[0] if known_rates else None, is_claude),
        )
    elif known_rates or is_local:
        rates = known_rates or (_FREE,)
    else:
        raise ConfigError(
            f"Tier {tier.name}: no price is known for {tier.model!r}. Check the name, or add "
            "`price = { input = …, output = … }` in USD per million tokens, "
            "or `local = true` if it is your own."
        )
    window = tier.context_tokens or (LOCAL_CONTEXT_TOKENS if is_builtin else known_window)
    usual_output = 1024 if is_builtin else 16_000 if is_claude else 4096
    output = tier.max_output_tokens or min(usual_output, window // 4 if window else usual_output)
    if window and output >= window:
        raise ConfigError(
            f"Tier {tier.name}: max_output_tokens leaves no room in a context of {window:,} tokens."
        )
    return Tier(
        **tier.model_dump(
            include={"name", "provider", "model", "base_url", "api_key_env", "region", "effort"}
        ),
        rates=rates,
        limits=limits,
        local=is_local,
        context_tokens=window,
        max_output_tokens=output,
        constrained=tier.constrained or is_builtin,
        cache_ttl=tier.cache_ttl if is_claude else "5m",  # other servers evict when they need the room
    )


def _override(price: Price, known: Rates | None, is_claude: bool) -> Rates:
    rates = {"input": price.input, "output": price.output}
    for name, claude_share in _CLAUDE_SHARES.items():
        share = (
            getattr(known, name) / known.input if known and known.input else claude_share if is_claude else 1
        )
        given = getattr(price, name)
        rates[name] = price.input * share if given is None else given
    return Rates(**rates)


def _look_up(tier: TierConfig) -> tuple[tuple[Rates, ...] | None, int | None]:
    """A model's rates and window, from the copy of genai-prices that is installed. Nothing is fetched."""
    from genai_prices.data_snapshot import get_snapshot

    provider = {"anthropic": "anthropic", "bedrock": "aws"}.get(tier.provider)
    try:
        _, model = get_snapshot().find_provider_model(
            tier.model, None, provider, None if provider else tier.base_url
        )
    except LookupError:
        return None, None
    listed = vars(model.get_prices(datetime.now(UTC)))
    if listed.get("input_mtok") is None or listed.get("output_mtok") is None:
        return None, model.context_window
    prices = {
        name: listed["input_mtok"] if listed.get(field) is None else listed[field]
        for name, field in _CATALOGUE_FIELDS.items()
    }
    cliffs = sorted({0, *(step.start for price in prices.values() for step in getattr(price, "tiers", ()))})
    rates = (
        Rates(above_tokens=at, **{name: _above(at, price) for name, price in prices.items()}) for at in cliffs
    )
    return tuple(rates), model.context_window


def _above(tokens: int, price: Any) -> Decimal:
    if isinstance(price, Decimal):
        return price
    return Decimal(next((step.price for step in reversed(price.tiers) if step.start <= tokens), price.base))
