"""Lay a run's report out as timelines, one for each agent. It is pure."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from uptier.memory.shortterm import SUMMARY
from uptier_schemas.routing import PlacedDecision
from uptier_schemas.runs import Draft, ModelCall, RunReport, Thread, ToolUse

STEPS_PER_PAGE = 200
_LEAD_STEPS = 80
_SPECIALISTS_STEPS = 200  # among them all
_LEAST_STEPS = 2


class Call(NamedTuple):
    """A model call, with what led to it."""

    made: ModelCall
    rose_from: str | None
    decision: PlacedDecision | None
    replaces: Draft | None

    @property
    def seq(self) -> int:
        return self.made.seq


@dataclass(slots=True)
class Timeline:
    thread: Thread
    steps: list[Call | ToolUse]
    first: int = 0
    stop: int | None = None
    """With `first`, the steps that are shown."""

    @property
    def shown(self) -> list[Call | ToolUse]:
        return self.steps[self.first : self.stop]

    @property
    def calls(self) -> list[Call]:
        return [each for each in self.steps if isinstance(each, Call)]

    @property
    def cost_usd(self) -> Decimal:
        return sum((each.made.cost_usd for each in self.calls), Decimal(0))


def timelines(report: RunReport, decisions: list[PlacedDecision]) -> dict[str, Timeline]:
    """By thread, the lead's first."""
    made = defaultdict(list)
    for call in report.calls:
        made[call.thread].append(call)
    decided = {(each.thread, each.seq, each.reason): each for each in decisions}
    found = {}
    for thread in report.threads:
        steps: list[Call | ToolUse] = [*thread.tool_calls]
        drafts, tier = {(each.seq, each.reason): each for each in thread.rejected_drafts}, None
        for call in made[thread.id]:
            place, is_summary = (call.seq, call.reason), call.reason == SUMMARY
            rose_from = None if is_summary or tier == call.tier else tier
            steps.append(Call(call, rose_from, decided.get((thread.id, *place)), drafts.pop(place, None)))
            tier = tier if is_summary else call.tier
        found[thread.id] = Timeline(thread, sorted(steps, key=lambda each: each.seq))
    return found


def keep_latest(lines: dict[str, Timeline], seen: list[ModelCall]) -> None:
    """Of a long run, show the end as it was after the calls `seen`, and all that has come since.

    So a page that is kept up to date only grows, and nothing is taken from under its reader.
    """
    ends = {call.thread: call.seq for call in seen}

    def trim(line: Timeline, count: int) -> None:
        end = ends.get(line.thread.id, -1)
        line.first = max(sum(each.seq <= end for each in line.steps) - count, 0)

    lead = next(iter(lines.values()))
    trim(lead, _LEAD_STEPS)
    specialists = [each.thread for each in lead.shown if isinstance(each, ToolUse) and each.thread in ends]
    for thread_id in filter(None, specialists):
        trim(lines[thread_id], max(_SPECIALISTS_STEPS // len(specialists), _LEAST_STEPS))
