"""What calls cost given the prompt cache: a switch of tier, a longer life, the top tier throughout."""

from dataclasses import dataclass
from decimal import Decimal

from uptier_schemas.messages import Usage
from uptier_schemas.snapshot import Tier

FIVE_MINUTES = 300
ONE_HOUR = 3600
_SMALLEST_CACHED_TOKENS = 512

# A typical turn, for want of knowing the future.
_FEWEST_CALLS_AHEAD = 3
_GROWTH_TOKENS = 800
_OUTPUT_TOKENS = 400


def cached_usage(
    prompt_tokens: int, warm_tokens: int, output_tokens: int, ttl_seconds: int = FIVE_MINUTES
) -> Usage:
    """A call that reads what is warm and writes the rest."""
    if prompt_tokens < _SMALLEST_CACHED_TOKENS:
        return Usage(input_tokens=prompt_tokens, output_tokens=output_tokens)
    read = min(warm_tokens, prompt_tokens) if warm_tokens >= _SMALLEST_CACHED_TOKENS else 0
    written = {
        "cache_write_1h_tokens" if ttl_seconds == ONE_HOUR else "cache_write_5m_tokens": prompt_tokens - read
    }
    return Usage(cache_read_tokens=read, output_tokens=output_tokens, **written)


@dataclass(frozen=True, slots=True)
class Outlook:
    """A thread before its next call."""

    prompt_tokens: int
    warm_tokens: int
    """What its current tier still has in the cache."""
    rounds: int
    """Those of this turn so far. A turn that has been long is expected to go on as long again."""

    def switch_usd(self, to: Tier) -> Decimal:
        """What the next call costs on `to`, beyond what it would if the thread had been there all along."""
        return _calls_usd(to, self.prompt_tokens, 0, 1) - _calls_usd(
            to, self.prompt_tokens, self.warm_tokens, 1
        )

    def is_cheaper_to_rise_now(self, current: Tier, higher: Tier, rise_probability: float) -> bool:
        """A later switch pays for the cheap calls, then for a longer prompt uncached and for work redone."""
        calls = max(_FEWEST_CALLS_AHEAD, self.rounds)
        now = _calls_usd(higher, self.prompt_tokens, 0, calls)
        later = _calls_usd(higher, self.prompt_tokens + (calls - 1) * _GROWTH_TOKENS, 0, 1 + calls // 2)
        staying = _calls_usd(current, self.prompt_tokens, self.warm_tokens, calls)
        return now < staying + Decimal(rise_probability) * later

    def ttl_seconds(self, tier: Tier, long_wait_probability: float) -> int:
        """An hour costs more on the new tokens alone, and a long wait without it loses all of them."""
        if tier.cache_ttl != "auto" or not long_wait_probability:
            return ONE_HOUR if tier.cache_ttl == "1h" else FIVE_MINUTES
        rates = tier.rates_for(self.prompt_tokens)
        premium = (rates.cache_write_1h - rates.cache_write_5m) * (self.prompt_tokens - self.warm_tokens)
        at_stake = (rates.cache_write_5m - rates.cache_read) * self.prompt_tokens
        return ONE_HOUR if Decimal(long_wait_probability) * at_stake > premium else FIVE_MINUTES


def _calls_usd(tier: Tier, prompt_tokens: int, warm_tokens: int, calls: int) -> Decimal:
    """A series of calls on one tier. Those after the first are priced as the middle one of them."""
    middle = prompt_tokens + calls * _GROWTH_TOKENS // 2
    first = tier.cost_usd(cached_usage(prompt_tokens, warm_tokens, _OUTPUT_TOKENS))
    return first + (calls - 1) * tier.cost_usd(cached_usage(middle, middle - _GROWTH_TOKENS, _OUTPUT_TOKENS))


def baseline_usd(top: Tier, usage: Usage, warm_tokens: int, shared_tokens: int) -> Decimal:
    """A call's cost had its thread always been on `top`. In doubt the cache is warm, so savings err low."""
    wrote = usage.cache_write_5m_tokens or usage.cache_write_1h_tokens  # then its reads tell what was cached
    warm = max(usage.cache_read_tokens, warm_tokens, 0 if wrote else shared_tokens)
    return top.cost_usd(cached_usage(usage.prompt_tokens, warm, usage.output_tokens))
