"""Model providers, behind one interface. A provider's library is imported when a tier first needs it."""

from functools import cache

from uptier.providers.base import Provider
from uptier_schemas.snapshot import Tier


@cache
def provider_for(tier: Tier) -> Provider:
    if tier.provider in ("anthropic", "bedrock"):
        from uptier.providers.anthropic import AnthropicProvider

        return AnthropicProvider(tier)
    from uptier.providers.constrained import ConstrainedProvider
    from uptier.providers.openai import OpenAIProvider

    return ConstrainedProvider(tier) if tier.constrained else OpenAIProvider(tier)
