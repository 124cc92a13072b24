"""YAML and JSON, with every scalar as text and every mapping as a tuple of its pairs."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from uptier.errors import RefusedError
from uptier.files import json_values
from uptier.tabular.rows import JSON, Record, folded


class Scalar(str):
    """Text from YAML."""

    line: int
    comment: str
    """What follows a ` #` on its line, if it is not in quotes: perhaps the rest of the text."""


def values(path: Path, text: str, max_yaml_values: float = math.inf) -> list[tuple[int, Any]] | None:
    """The entries at the top of the file, each with its line. None if it is neither YAML nor JSON."""
    if path.suffix.lower() in (".yaml", ".yml"):
        return list(_yaml_values(path, text, max_yaml_values))
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r"\s*(\[\s*)?\{", text):
        if re.match(r'\s*\[\s*\[\s*"', text):
            raise RefusedError(
                f"{path.name} holds a list of lists. Make each row an object with named fields."
            )
        return list(json_values(text, path.name, JSON))
    return None


def records(path: Path, entries: list[tuple[int, Any]], known: Mapping[str, str]) -> Iterator[Record]:
    """A file may be one object with the rows in a list. What is beside that list holds for all of them."""
    for line, value in entries:
        if not isinstance(value, tuple):
            raise RefusedError(
                f"{path.name}, line {line}: an entry has named fields, and this is a bare value."
            )
    if len(entries) == 1:
        pairs = entries[0][1]
        lists = [pair for pair in pairs if isinstance(pair[1], list) and tuple in map(type, pair[1])]
        name, rows = lists[0] if len(lists) == 1 else ("", [])
        if rows and folded(name) not in known and all(isinstance(each, tuple) for each in rows):
            for number, own in enumerate(rows, 1):
                taken = {name, *(key for key, _ in own)}
                yield (
                    f"{path.name}, entry {number}",
                    [*own, *(pair for pair in pairs if pair[0] not in taken)],
                )
            return
    yield from ((f"{path.name}, line {line}", list(pairs)) for line, pairs in entries)


class _Loader(yaml.BaseLoader):
    """Leaves scalars as text, where YAML would turn `no` into false and 1.10 into 1.1."""

    _COMMENT = re.compile(r"[ \t]+#([^\n\0]*)")

    def __init__(self, path: Path, text: str, max_values: float) -> None:
        super().__init__(text)
        self._path, self._max_values, self._values = path, max_values, 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Each takes a hundred times as long as in JSON, and a kilobyte."""
        self._values += 1
        if self._values > self._max_values:
            raise RefusedError(
                f"{self._path.name} has over {self._max_values:,} YAML keys and values. Split it, or use CSV."
            )
        return super().compose_node(parent, index)

    def construct_scalar(self, node: Any) -> Any:
        if node.style is None and node.value in ("~", "null", "Null", "NULL"):
            return None
        scalar = Scalar(node.value)
        comment = node.style is None and self._COMMENT.match(node.end_mark.buffer, node.end_mark.pointer)
        scalar.line, scalar.comment = node.start_mark.line + 1, comment[1] if comment else ""
        return scalar

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        for name, value in node.value:
            if node.flow_style and name.end_mark.index == value.end_mark.index:
                why = "a comma ends a value between braces, so put quotes around the text"
                raise yaml.MarkedYAMLError(problem=why, problem_mark=name.start_mark)
        pairs = [
            (name if isinstance(name, str) else str(name), value)
            for name, value in self.construct_pairs(node, deep)
        ]
        own = [pair for pair in pairs if pair[0] != "<<"]
        merged = [value if isinstance(value, list) else [value] for name, value in pairs if name == "<<"]
        inherited = {name: value for each in merged for base in each[::-1] for name, value in base}
        taken = dict(own)
        return (*own, *(pair for pair in inherited.items() if pair[0] not in taken))


def _yaml_values(path: Path, text: str, max_values: float) -> Iterator[tuple[int, Any]]:
    try:
        loader = _Loader(path, text, max_values)
        while loader.check_node():
            document: Any = loader.get_node()
            for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
                if value := loader.construct_object(node, deep=True):
                    yield node.start_mark.line + 1, value
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path.name}, line {mark.line + 1}" if mark else path.name
        why = getattr(error, "problem", None) or getattr(error, "reason", "it is nested wrongly")
        fix = "Indent with spaces, and put quotes around text that has a colon or a quote."
        raise RefusedError(f"{where}: not valid YAML ({why}). {fix}") from None
