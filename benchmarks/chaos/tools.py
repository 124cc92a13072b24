"""The tools that the workers load. Those with effects write them in a journal, unknown to Uptier."""

import json
import random
import time
from pathlib import Path

from uptier import ToolContext, tool

JOURNAL = "journal"
"""In the folder of the workers' config, where tools run."""
_SECONDS = 0.1


def result_of(label):
    return f"did <{label}>"


def read_journal(folder):
    """Each effect's label and idempotency key."""
    path = folder / JOURNAL
    whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [tuple(json.loads(line)) for line in whole_lines]


def _take_effect(context, label):
    time.sleep(_SECONDS)  # on both sides, so that a kill can come before the effect or after it
    with Path(JOURNAL).open("a") as journal:
        journal.write(json.dumps([label, context.idempotency_key]) + "\n")
    time.sleep(_SECONDS)
    return result_of(label)


@tool(read_only=True)
def look_up(label: str) -> str:
    """Find a record."""
    return result_of(label)


@tool(idempotent=True)
def upsert(context: ToolContext, label: str) -> str:
    """Store a record."""
    return _take_effect(context, label)


@tool
def send(context: ToolContext, label: str) -> str:
    """Send a payment."""
    return _take_effect(context, label)


@tool(read_only=True)
def read_page(page: int, chars: int) -> str:
    """Read one page of the archive."""
    return random.Random(page).randbytes(chars // 3).hex(" ")
