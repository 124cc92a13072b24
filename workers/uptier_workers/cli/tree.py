"""Draw a run as a tree of agents, model calls and tools."""

import json
from collections import defaultdict
from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.style import Style

from uptier_schemas.runs import ModelCall, RunReport, Thread, ToolUse
from uptier_workers.cli.output import one_line, usd

_STATUS_STYLES = {"succeeded": "green", "failed": "red", "cancelled": "red", "waiting": "yellow"}
_WIDTH = 160
_ASCII_GUIDES = str.maketrans("├└│─", "+`|-")

Line = list[tuple[str, str]]
"""Texts, each with its style."""


class Tree:
    """One line to a node. Rich's own tree lays each one out, which takes seconds for a long run."""

    def __init__(self, line: Line) -> None:
        self._line, self._children = line, list[Tree]()

    def add(self, line: Line) -> "Tree":
        self._children.append(child := Tree(line))
        return child

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for guide, line in self._lines("", ""):
            guided = [(guide.translate(_ASCII_GUIDES) if options.ascii_only else guide, "dim"), *line]
            for text, style in _cut(guided, options.max_width):
                yield Segment(text, Style.parse(style) if style else None)
            yield Segment.line()

    def _lines(self, guide: str, indent: str) -> Iterator[tuple[str, Line]]:
        yield guide, self._line
        for child in self._children:
            branch, below = ("└── ", "    ") if child is self._children[-1] else ("├── ", "│   ")
            yield from child._lines(indent + branch, indent + below)


def _cut(line: Line, width: int) -> Line:
    for place, (text, style) in enumerate(line):
        if (cells := cell_len(text)) + (place < len(line) - 1) > width:
            return [*line[:place], (set_cell_size(text, width - 1) + "…", style)]
        width -= cells
    return line


class Drawing:
    def __init__(self, report: RunReport, latest: int | None = None, with_steps: bool = False) -> None:
        """With `latest`, only that many entries of each thread are drawn."""
        self._report = report
        self._latest = latest
        self._with_steps = with_steps
        self._threads = {thread.id: thread for thread in report.threads}
        self._calls: dict[str, list[ModelCall]] = defaultdict(list)
        for call in report.calls:
            self._calls[call.thread].append(call)

    def tree(self) -> Tree:
        report = self._report
        status = (report.status, _STATUS_STYLES.get(report.status, "cyan"))
        root = Tree(_line((report.id, "bold"), status, usd(report.cost_usd)))
        for fact in report.recall.facts:
            root.add(_line(("recalled", "yellow"), (fact.text, "dim")))
        self._add_thread(root, report.threads[0], "")
        return root

    def _add_thread(self, parent: Tree, thread: Thread, brief: str) -> None:
        node = parent.add(_line((thread.agent, "bold magenta"), (brief, "dim")))
        entries: list[ModelCall | ToolUse] = [*self._calls[thread.id], *thread.tool_calls]
        entries.sort(key=lambda entry: entry.seq)
        if self._latest and len(entries) > self._latest:
            node.add(_line((f"… {len(entries) - self._latest} earlier", "dim")))
            entries = entries[-self._latest :]
        for entry in entries:
            step = [(f"{entry.step} ", "dim")] * self._with_steps
            if isinstance(entry, ModelCall):
                node.add(step + self._model_call(entry))
            elif entry.thread:
                self._add_thread(node, self._threads[entry.thread], str(entry.arguments.get("brief")))
            else:
                node.add(step + _tool_use(entry))
        if thread.retrying and self._report.finished_at is None:
            node.add(_line((f"trying again: {thread.retrying}", "yellow")))

    def _model_call(self, call: ModelCall) -> Line:
        name = ((call.tier, "cyan"), call.model, (f"({call.reason})", "dim"))
        if call.error:
            return _line(*name, (call.error, "red"))
        if call.settled_at is None:
            return _line(
                *name, ("…" if self._report.finished_at is None else f"at most {usd(call.cost_usd)}", "dim")
            )
        cached = f", {call.cache_read_tokens:,} cached" if call.cache_read_tokens else ""
        tokens = f"{call.prompt_tokens:,} in{cached}, {call.output_tokens:,} out"
        return _line(*name, (tokens, "dim"), usd(call.cost_usd) if call.cost_usd else "")


def _tool_use(use: ToolUse) -> Line:
    values = (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for value in use.arguments.values()
    )
    result = "…" if use.result is None else f"→ {use.result}"
    return _line((use.tool, "green"), ", ".join(values), (result, "red" if use.problem else "dim"))


def _line(*parts: str | tuple[str, str]) -> Line:
    styled = (part if isinstance(part, tuple) else (part, "") for part in parts)
    shown = [(one_line(text, _WIDTH), style) for text, style in styled if text]
    return [(" " * bool(place) + text, style) for place, (text, style) in enumerate(shown)]
