"""The agent that every system runs: twenty tools with 2 KB results. Uptier loads this as a tool module."""

import random

from uptier import tool

MODEL = "claude-haiku-5-5"
TOP_MODEL = "claude-sonnet-5-6"
MAX_TOKENS = 4096
PROMPT = "You are a research assistant. Look up what the task needs with your tools, and then answer."
RESULT_BYTES = 2048
SPECIALISTS = ("archivist", "librarian")  # each has the prompt and all of the tools

_seeded = random.Random(0)
_WORDS = ["".join(_seeded.choices("etaoinshrdlucmfw", k=_seeded.randint(2, 9))) for _ in range(2000)]
_CORPUS = " ".join(_seeded.choices(_WORDS, k=50_000))


def _lookup(number: int):
    def lookup(query: str, page: int = 1, exact: bool = False) -> str:
        start = (page * 7919 + number * 104_729) % (len(_CORPUS) - RESULT_BYTES)
        return _CORPUS[start : start + RESULT_BYTES]

    lookup.__name__ = f"lookup_{number}"
    lookup.__doc__ = f"Search archive {number} for records that match the query, and return one page of them."
    return tool(read_only=True)(lookup)


TOOLS = {each.name: each for each in map(_lookup, range(20))}
globals().update(TOOLS)
