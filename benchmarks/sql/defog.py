"""Defog's four databases in a private Postgres, and its questions as a suite."""

import json
import re
from contextlib import contextmanager
from itertools import combinations

import psycopg
from psycopg import sql

from uptier_workers.stack import Servers

_CHOICE = re.compile(r"\{([^}]+)\}")
_ASKS_FOR_ORDER = re.compile(
    r"\b(?:order(?:ed)?|sort(?:ed)?|arranged?|ascending|descending|starting from)\b", re.I
)
_LAST_SORT_KEY = re.compile(r".*ORDER BY (?:\w+\.)?(\w+)", re.S)


def read_questions(folder):
    return [json.loads(line) for line in (folder / "questions.jsonl").read_text().splitlines()]


@contextmanager
def databases(folder, names, scratch):
    """Each one's URL, for a role that can only read. Their rows are dated from today."""
    servers = Servers(scratch)
    try:
        owners_url, urls = servers.start().database_url, {}
        with psycopg.connect(owners_url, autocommit=True) as connection:
            connection.execute("CREATE ROLE reader LOGIN")
            for name in names:
                connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
                url = owners_url.replace("/uptier?", f"/{name}?")
                _load(url, folder, name)
                urls[name] = url.replace("//uptier@", "//reader@")
        yield urls
    finally:
        servers.stop()


def _load(url, folder, name):
    tables = json.loads((folder / f"{name}.columns.json").read_text())["table_metadata"]
    with psycopg.connect(url) as connection:
        connection.execute((folder / f"{name}.sql").read_text())
        for table, columns in tables.items():
            for column in columns:
                place = sql.Identifier(*f"{table}.{column['column_name']}".lower().split("."))
                connection.execute(
                    sql.SQL("COMMENT ON COLUMN {} IS {}").format(place, column["column_description"])
                )
        for schema in {table.rpartition(".")[0] or "public" for table in tables}:
            grants = "GRANT USAGE ON SCHEMA {0} TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA {0} TO reader"
            connection.execute(sql.SQL(grants).format(sql.Identifier(schema)))


def case_of(question, urls):
    queries = [
        query
        for each in question["gold_sql"].split(";")
        if each.strip()
        for query in _filled_in(each.strip())
    ]
    parts = (f"Use the {question['db']} database.", question["question"], question["instructions"])
    is_sorted = _ASKS_FOR_ORDER.search(question["question"])
    return {
        "id": question["id"],
        "task": "\n".join(each.strip() for each in parts if each),
        "difficulty": question["category"].partition("_")[0],
        "database": question["db"],
        "sql": queries,
        "sorted_by": _sorted_by(queries[0], urls[question["db"]]) if is_sorted else [],
    }


def _filled_in(query):
    """`{a, b}` stands for any of those columns, and `{}` for the same ones again."""
    if not (choice := _CHOICE.search(query)):
        return [query]
    names = choice[1].split(",")
    chosen = (",".join(each) for count in range(len(names)) for each in combinations(names, count + 1))
    return [query.replace(choice[0], each).replace("{}", each) for each in chosen]


def _sorted_by(query, url):
    """The number of the column by which it is first sorted, if it shows one."""
    with psycopg.connect(url) as connection:
        header = [column.name for column in connection.execute(query).description]
    key = (found := _LAST_SORT_KEY.match(query)) and found[1].lower()
    return [header.index(key) + 1] if key in header else []
