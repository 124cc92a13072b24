"""Ollama drops the start of a prompt that is too long, and says nothing. Notice that, before or after."""

import time

from uptier.errors import ContextOverflowError
from uptier.providers.base import Prompt
from uptier.providers.http import Server
from uptier.transcript import BYTES_PER_TOKEN
from uptier_schemas.messages import Usage
from uptier_schemas.snapshot import Tier

_SURELY_FITS_BYTES = 4096
_RECHECK_SECONDS = 60


class TruncationGuard:
    def __init__(self, tier: Tier) -> None:
        self._tier = tier
        self._window: int | None = None
        self._checked_at = float("-inf")

    def check_before(self, server: Server, prompt: Prompt, body_bytes: int) -> int | None:
        """The window that the server would silently enforce, if it is one that does."""
        if body_bytes < _SURELY_FITS_BYTES:
            return None
        if time.monotonic() > self._checked_at + _RECHECK_SECONDS:
            self._window = self._ask(server)
            self._checked_at = time.monotonic()
        if self._window and prompt.tokens > self._room(self._window):
            raise self._overflow(self._window, None)
        return self._window

    def check_after(self, window: int | None, prompt: Prompt, usage: Usage | None) -> None:
        """An estimate can be too low. A cut prompt then fills the window, or is too short for its text."""
        if window and usage:
            grown_bytes = prompt.transcript.bytes_from(prompt.counted_messages)
            at_least = prompt.counted_tokens + grown_bytes // (4 * BYTES_PER_TOKEN)
            if (
                not at_least <= usage.prompt_tokens <= self._room(window)
                or usage.prompt_tokens + usage.output_tokens >= window
            ):
                raise self._overflow(window, usage)

    def _room(self, window: int) -> int:
        return window - min(self._tier.max_output_tokens, window // 8)

    def _ask(self, server: Server) -> int | None:
        """The window is the loaded model's, whatever the model could do and whatever the tier says."""
        for _ in range(2):
            loaded = server.ask("/api/ps")
            if "models" not in loaded:
                return None
            for model in loaded["models"] or ():
                if model["name"].lower() in (self._tier.model.lower(), f"{self._tier.model.lower()}:latest"):
                    window: int | None = model.get("context_length")
                    return window
            server.ask("/api/generate", {"model": self._tier.model})  # loads it
        return None

    def _overflow(self, window: int, usage: Usage | None) -> ContextOverflowError:
        return ContextOverflowError(
            f"The thread does not fit the {window:,} tokens that Ollama gives {self._tier.model}. "
            "OLLAMA_CONTEXT_LENGTH raises that.",
            usage=usage,
        )
