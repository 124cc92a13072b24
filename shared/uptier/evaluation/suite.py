"""Read a suite of cases."""

from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from uptier.errors import RefusedError
from uptier.evaluation.matching import tokens_of
from uptier.tabular import Row, folded, read_table
from uptier_schemas.suites import Case, QueryCase

MAX_CASES = 10_000
_COLUMNS = {
    "task": ["question", "prompt", "input", "query", "질문"],
    "turns": [],
    "id": ["case", "case_id"],
    "expected": ["expected_answer", "expected_answers", "expected_output", "answer", "answers", "정답"],
    "must_include": [],
    "sql": ["reference_sql", "gold_sql", "expected_sql"],
    "database": ["db"],
    "sorted_by": [],
    "difficulty": ["level", "난이도"],
    "team": [],
    "files": ["file"],
    "local_only": ["local"],
}


class Suite(NamedTuple):
    cases: list[Case]
    ignored_columns: list[str]


def read_suite(path: Path) -> Suite:
    table = read_table(path, _COLUMNS)
    by_folded = {folded(column): column for column in _COLUMNS}
    for name in table.ignored:  # to pass over a misspelt local_only would send private work away
        if close := get_close_matches(folded(name), by_folded, n=1, cutoff=0.82):
            raise RefusedError(f"{path.name}: unknown field {name!r}. Did you mean {by_folded[close[0]]!r}?")
    if not 0 < len(table.rows) <= MAX_CASES:
        raise RefusedError(f"{path.name} holds {len(table.rows):,} cases. A suite has 1 to {MAX_CASES:,}.")
    cases: dict[str, Case] = {}
    for number, row in enumerate(table.rows, 1):
        case = _case(row, str(number), path.parent)
        if cases.setdefault(case.id, case) is not case:
            raise row.refusal(f"an earlier case has the id {case.id!r} too.")
    return Suite(list(cases.values()), table.ignored)


def _case(row: Row, default_id: str, folder: Path) -> Case:
    task, turns = row.text("task"), row.texts("turns")
    if bool(task) == bool(turns):
        raise row.refusal("a case has either a `task` or several `turns`.")
    expected, must_include = row.texts("expected"), row.texts("must_include")
    for answer in (*expected, *must_include):
        if not tokens_of(answer):
            raise row.refusal(f"the expected answer {answer!r} has no word or number to look for.")
    difficulty = row.text("difficulty")
    case = Case(
        id=row.text("id") or default_id,
        turns=(task,) if task else tuple(turns),
        expected=tuple(expected),
        must_include=tuple(must_include),
        difficulty=difficulty and normalize("NFKC", difficulty).lower().rstrip("."),
        team=row.text("team"),
        files=tuple(folder / Path(name).expanduser() for name in row.texts("files")),
        local_only=row.flag("local_only"),
    )
    if not (sql := _queries(row)):
        return case
    return QueryCase(
        **dict(case), sql=sql, database=row.text("database"), sorted_by=tuple(row.texts("sorted_by"))
    )


def _queries(row: Row) -> tuple[str, ...]:
    """Bars are part of SQL, so they do not separate alternatives."""
    cell = row.cells.get("sql")
    return (cell,) if isinstance(cell, str) and not cell.startswith("[") else tuple(row.texts("sql"))
