"""The models on offer: what they cost and which requests they accept."""

import re
from dataclasses import dataclass, fields, replace
from decimal import Decimal
from functools import cache
from typing import Literal

from .script import Usage

Dollars = Decimal | str | float


@dataclass(frozen=True, slots=True)
class Price:
    """USD per million tokens. A cache rate that is left out equals the input rate."""

    input: Dollars = 0
    output: Dollars = 0
    cache_read: Dollars | None = None
    cache_write_5m: Dollars | None = None
    cache_write_1h: Dollars | None = None

    def __post_init__(self) -> None:
        for column in fields(self):
            rate = getattr(self, column.name)
            object.__setattr__(self, column.name, Decimal(str(self.input if rate is None else rate)))

    def times(self, factor: Decimal) -> "Price":
        return Price(*(getattr(self, column.name) * factor for column in fields(self)))

    def of(self, usage: Usage) -> Decimal:
        return (
            usage.input * self.input
            + usage.output * self.output
            + usage.cache_read * self.cache_read
            + usage.cache_write_5m * self.cache_write_5m
            + usage.cache_write_1h * self.cache_write_1h
        ) / 1_000_000


@dataclass(frozen=True, slots=True)
class Model:
    """One model. The defaults describe a free one that accepts every optional feature."""

    context_tokens: int = 1_000_000
    price: Price = Price()
    overflow: Literal["vllm", "llamacpp", "ollama"] = "vllm"  # whose habits the OpenAI wire imitates
    reports_cache: bool = True  # if false, it still caches but reports null
    surcharge_above_tokens: int | None = None  # a longer prompt multiplies the cost of the whole request
    surcharge_factor: int = 5

    # The rest apply to the Anthropic and Bedrock wires.
    cache_minimum_tokens: int = 512
    thinking_types: tuple[str, ...] = ("adaptive", "between_tools", "enabled", "disabled")
    binds_thinking: bool = True
    allows_forced_tools: bool = True
    allows_prefill: bool = True
    allows_top_level_cache_control: bool = True

    def cost(self, usage: Usage) -> Decimal:
        surcharged = self.surcharge_above_tokens is not None and usage.prompt > self.surcharge_above_tokens
        return self.price.of(usage) * (self.surcharge_factor if surcharged else 1)


_ALWAYS_THINKS = Model(thinking_types=("adaptive",), allows_forced_tools=False, allows_prefill=False)
_MAY_THINK = Model(thinking_types=("adaptive", "disabled"), allows_prefill=False)

CLAUDE = {
    "claude-haiku-4-5": Model(
        context_tokens=200_000,
        price=Price(1, 5, "0.10", "1.25", 2),
        cache_minimum_tokens=4096,
        thinking_types=("enabled", "disabled"),
        binds_thinking=False,
    ),
    "claude-haiku-5-5": replace(
        _MAY_THINK, price=Price("0.10", "0.50", "0.01", "0.125", "0.20"), surcharge_above_tokens=100_000
    ),
    "claude-sonnet-5": replace(
        _MAY_THINK, price=Price(2, 10, "0.20", "2.50", 4), cache_minimum_tokens=1024, binds_thinking=False
    ),
    "claude-sonnet-5-5": replace(
        _ALWAYS_THINKS, price=Price(2, 10, "0.10", "2.50", 4), thinking_types=("adaptive", "between_tools")
    ),
    "claude-sonnet-5-6": replace(_ALWAYS_THINKS, price=Price(2, 10, "0.10", "2.50", 4)),
    "claude-opus-5-5": replace(_ALWAYS_THINKS, price=Price(4, 20, "0.20", 5, 8)),
    "claude-opus-5-6": replace(_ALWAYS_THINKS, price=Price(4, 20, "0.20", 5, 8)),
    "claude-fable-5-2": replace(_ALWAYS_THINKS, price=Price(8, 40, "0.20", 10, 16)),
}

_PROFILE_ID = re.compile(r"(global|us|eu|apac|au|jp)\.anthropic\.(.+)")
_REGIONAL_PREMIUM = Decimal("1.1")


def direct_model(name: str) -> Model | None:
    return CLAUDE.get("claude-haiku-4-5" if name == "claude-haiku-4-5-20251001" else name)


@cache
def bedrock_model(profile_id: str) -> Model | None:
    if not (match := _PROFILE_ID.fullmatch(profile_id)):
        return None
    geography, name = match.groups()
    if name == "claude-haiku-4-5-20251001-v1:0":
        model = replace(CLAUDE["claude-haiku-4-5"], allows_top_level_cache_control=False)
    elif name in CLAUDE and name != "claude-haiku-4-5":
        model = CLAUDE[name]
    else:
        return None
    return model if geography == "global" else replace(model, price=model.price.times(_REGIONAL_PREMIUM))
