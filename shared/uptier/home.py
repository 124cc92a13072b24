"""What the library and the local stack agree on: where the stack lives, and which models it serves."""

import os
from pathlib import Path
from typing import Literal

LOCAL_MODELS = {
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "smollm2-1.7b": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}
LOCAL_CONTEXT_TOKENS = 8192

Need = Literal["servers", "any-workers", "own-workers", "memory-worker"]
"""To read, the servers; to wait for a run, whichever workers are up; to submit, workers with this config;
to search memory, the one worker that needs no model's key."""


def home() -> Path:
    return Path(os.environ.get("UPTIER_HOME") or "~/.uptier").expanduser().resolve()


def models_url_file() -> Path:
    """Holds the address of the local models' server while it runs. Its port may change between starts."""
    return home() / "models.url"
