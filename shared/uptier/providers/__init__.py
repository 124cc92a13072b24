"""Model providers, behind one interface."""

from functools import cache

from uptier.providers.anthropic import AnthropicProvider
from uptier.providers.base import Provider
from uptier.providers.constrained import ConstrainedProvider
from uptier.providers.openai import OpenAIProvider
from uptier_schemas.snapshot import Tier


@cache
def provider_for(tier: Tier) -> Provider:
    if tier.provider == "bedrock":
        from uptier.providers.bedrock import BedrockProvider  # the SDK takes seconds to import

        return BedrockProvider(tier)
    if tier.provider == "anthropic":
        return AnthropicProvider(tier)
    return ConstrainedProvider(tier) if tier.constrained else OpenAIProvider(tier)
