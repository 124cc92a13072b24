"""For models too small to call tools reliably: the server makes each reply match a JSON schema."""

from uptier.providers.openai import OpenAIProvider


class ConstrainedProvider(OpenAIProvider):
    pass
