"""Grade an agent's SQL by running it beside a reference query, on a database of the config."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from uptier.errors import RefusedError, ToolError, unknown
from uptier.evaluation.rows import Rows, difference
from uptier.tools.sql.reader import MAX_ROWS
from uptier.tools.sql.toolset import connector
from uptier_schemas.config import Config
from uptier_schemas.messages import AssistantMessage, Message, ToolResult
from uptier_schemas.suites import Grade, QueryCase

_MAX_COLUMNS = 100


class _Reference(NamedTuple):
    rows: Rows
    sorted_by: list[int]


class Queries:
    """They go through the same read-only connections as the agents' do."""

    def __init__(self, case: QueryCase, config: Config) -> None:
        names = list(config.databases)
        if not names:
            raise RefusedError("it has `sql`, but the config has no [databases].")
        if case.database is None and len(names) > 1:
            raise RefusedError(f"say which `database` its `sql` is for: {', '.join(names)}.")
        self._case, self._database = case, case.database or names[0]
        if self._database not in names:
            raise RefusedError(unknown("database", self._database, names))
        self._connect = connector(self._database, config.databases[self._database], config.folder)

    def references(self) -> list[_Reference]:
        found = []
        for sql in self._case.sql:
            header, rows = self._run(sql, "its `sql`")
            if len(rows) > MAX_ROWS or len(header) > _MAX_COLUMNS:
                raise RefusedError(f"its `sql` may give {MAX_ROWS:,} rows of {_MAX_COLUMNS} columns at most.")
            found.append(_Reference(rows, [_place_of(name, header) for name in self._case.sorted_by]))
        return found

    def grade(self, threads: Iterable[list[Message]]) -> Grade:
        """Both are run now, so that they see the same data and the same date."""
        sent = [sql for messages in threads for sql in self._sent_in(messages)]
        if not sent:
            return Grade(quality=0, by="sql", note=f"No query of {self._database} succeeded.")
        try:
            _, rows = self._run(sent[-1], "the agent's query")
            differences = [difference(rows, *each) for each in self.references()]
        except RefusedError as error:
            return Grade(quality=None, by="sql", note=f"Not compared: {error}")
        if None in differences:
            return Grade(quality=100, by="sql", note=sent[-1])
        return Grade(quality=0, by="sql", note=f"Against the reference, {differences[0]}: {sent[-1]}")

    def _sent_in(self, messages: list[Message]) -> Iterator[str]:
        answered = {each.call_id for each in messages if isinstance(each, ToolResult) and not each.problem}
        for call in (call for each in messages if isinstance(each, AssistantMessage) for call in each.calls):
            is_here = call.arguments.get("database", self._database) == self._database
            if call.name == "query" and call.id in answered and is_here:
                yield call.arguments["sql"]

    def _run(self, sql: str, whose: str) -> tuple[list[str], Rows]:
        try:
            with self._connect() as reader, reader.select(sql) as result:
                return result.header, list(islice(result.rows, MAX_ROWS + 1))
        except ToolError as error:
            raise RefusedError(f"{whose} failed: {error}") from None


def _place_of(name: str, header: list[str]) -> int:
    places = {str(place + 1): place for place in range(len(header))}
    places |= {each.casefold(): place for place, each in enumerate(header)}
    if name.casefold() not in places:
        raise RefusedError(f"in `sorted_by`: {unknown('column', name, header)}")
    return places[name.casefold()]
