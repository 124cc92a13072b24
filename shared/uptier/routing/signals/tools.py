"""What a turn's tool calls have done so far."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from uptier.routing.signals.request import CHANGE_VERB
from uptier.routing.signals.text import name_words, values_in
from uptier.transcript import Round
from uptier_schemas.messages import ToolCall, ToolResult
from uptier_schemas.snapshot import DELEGATE

_RECENT_CALLS = 16
_COUNTED_ROUNDS = 256
_ERROR = re.compile(
    r"""\W{0,4}(?:\w{0,30}(?:error|exception)\b(?!["']: ?(?:null|none|false|""))|traceback|failed|오류)"""
)
_EMPTY = re.compile(r"""\W*(?:none|null|no \w+ found|not found)?\W*$|\{"\w+": ?(?:\[\]|0)\}$""")
_READS = re.compile(
    r"(?!(?:add|create|delete|remove|save|update) ).*\b(?:get|list|read|search|find|fetch|check|query|look"
    r"|lookup|describe|show|view|retrieve|browse|count|calculate)\b|now$"
)


class Use(NamedTuple):
    """A call and its result."""

    name: str
    """As words."""
    values: tuple[str, ...]
    result: str
    failed: bool
    empty: bool
    changes: bool
    """Whether its name says that it changes something. Logs seldom have the tools' specs to ask."""
    may_change: bool
    """Whether its name does not say that it only reads."""


def recent_uses(rounds: Sequence[Round]) -> list[Use]:
    pairs: list[tuple[ToolCall, ToolResult]] = []
    for each in reversed(rounds[-_RECENT_CALLS:]):
        room = _RECENT_CALLS - len(pairs)
        pairs[:0] = list(zip(each.reply.calls, each.results, strict=False))[-room:]
        if len(pairs) == _RECENT_CALLS:
            break
    return [_use(call, result) for call, result in pairs]


def _use(call: ToolCall, result: ToolResult) -> Use:
    name, changes, may_change = _read_name(call.name)
    start = result.text[:60].lower()
    is_report = call.name == DELEGATE  # prose, which may well begin with "Error"
    return Use(
        name,
        tuple(values_in(call.arguments, 8)),
        result.text,
        failed=result.problem is not None or (not is_report and bool(_ERROR.match(start))),
        empty=not (changes or is_report) and len(result.text) < 60 and bool(_EMPTY.match(start)),
        changes=changes,
        may_change=may_change,
    )


@lru_cache(1024)
def _read_name(tool: str) -> tuple[str, bool, bool]:
    """Its words, whether it changes something, and whether it may."""
    name = name_words(tool)
    may_change = not _READS.match(name)
    return name, may_change and bool(CHANGE_VERB.search(name)), may_change


def recipe_counts(rounds: Sequence[Round]) -> dict[str, float]:
    latest = rounds[-1].results if rounds else []
    counted = rounds[-_COUNTED_ROUNDS:]  # each round before these counts as one call
    return {
        "tool_roundtrip_depth": len(rounds),
        "turn_tool_call_count_before": len(rounds) + sum(len(each.results) - 1 for each in counted),
        "latest_tool_result_count": len(latest),
        "latest_tool_result_char_length": sum(len(result.text) for result in latest),
    }


def use_counts(uses: Sequence[Use]) -> dict[str, float]:
    last_use = {use.name: use for use in uses}
    after_trouble = pairwise(uses)
    return {
        "tool_errors": sum(use.failed for use in uses),
        "unresolved_errors": sum(use.failed for use in last_use.values()),
        "latest_failed": bool(uses) and uses[-1].failed,
        "empty_results": sum(use.empty for use in uses),
        "latest_empty": bool(uses) and uses[-1].empty,
        "retries": sum((use.failed or use.empty) and use.name == then.name for use, then in after_trouble),
        "repeated_calls": len(uses) - len({(use.name, use.values) for use in uses}),
        "distinct_tools": len(last_use),
        "most_calls_of_a_tool": max(Counter(use.name for use in uses).values(), default=0),
        "changes_made": sum(use.changes and not use.failed for use in uses),
        "argument_chars": sum(len(value) for use in uses for value in use.values),
        "result_chars": sum(len(use.result) for use in uses),
    }
