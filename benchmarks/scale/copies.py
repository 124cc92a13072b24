"""Fill a database with copies of sessions. Tables and columns come from the catalog, whatever they are."""

import random
from datetime import timedelta

import psycopg
from psycopg.rows import namedtuple_row

from benchmarks.scale.originals import KINDS

DAYS = 90
USERS = 500
BUSY_USER, RARE_USER = "user-0", "rare"

_ERRANDS_PER_SESSION = 0.3
_IDS = ("id", "session_id", "run_id", "thread_id", "parent_id")
_UNIQUE = {("sessions", "name"), ("runs", "key")}

# Done steps may have been deleted, so they are counted by what they did.
_STEPS_TAKEN = """
    SELECT session_id, sum(tool_calls + (SELECT count(*) FROM calls WHERE run_id = runs.id)
        + (SELECT count(decision) FROM steps WHERE run_id = runs.id))::int
    FROM runs GROUP BY 1
"""
_CHILDREN = """
    SELECT conrelid::regclass::text AS name, attname AS key
    FROM pg_constraint JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1])
    WHERE confrelid = %s::regclass AND confdeltype = 'c'
"""
_COLUMNS = """
    SELECT column_name AS name, data_type AS kind FROM information_schema.columns
    WHERE (table_schema, table_name, is_identity, is_generated) = ('uptier', %s, 'NO', 'NEVER')
"""


def fill(database_url, originals, steps):
    """Returns how many steps the database then stands for."""
    options = "-c search_path=uptier -c session_replication_role=replica -c work_mem=128MB -c jit=off"
    with psycopg.connect(database_url, options=options, row_factory=namedtuple_row) as connection:
        taken = dict(connection.execute(_STEPS_TAKEN))
        planned = _plan(originals, taken, steps)
        connection.execute("CREATE TEMP TABLE plan (n int, original text, owner text, age interval)")
        with connection.cursor().copy("COPY plan FROM STDIN") as copy:
            for number, row in enumerate(planned):
                copy.write_row((number, *row))
        for table in _set_originals_apart(connection, "sessions", "SELECT id AS original, * FROM sessions"):
            _copy(connection, table)
        return sum(taken.values()) + sum(taken[original] for original, *_ in planned)


def _plan(originals, taken, steps):
    """The original, user and age of each copy, the oldest first. A labelling job has just come on top."""
    chance, sessions = random.Random(0), []
    left = steps - sum(taken.values())
    shares = [kind.share for kind in KINDS.values()]
    while left > _ERRANDS_PER_SESSION * len(sessions) * taken[originals["errand"]]:
        sessions.append(originals[chance.choices(list(KINDS), shares)[0]])
        left -= taken[sessions[-1]]
    users = chance.choices(range(USERS), [1 / (rank + 1) for rank in range(USERS)], k=len(sessions))
    names = [RARE_USER] * 5 + [f"user-{each}" for each in users[5:]]
    ages = sorted((timedelta(days=chance.uniform(0.01, DAYS)) for _ in sessions), reverse=True)
    errands = [(originals["errand"], "", timedelta(minutes=10))] * max(0, left // taken[originals["errand"]])
    return [*zip(sessions, names, ages, strict=True), *errands]


def _set_originals_apart(connection, table, rows):
    """Note each row's session, in this table and in those that hang on it. Returns their names."""
    connection.execute(f"CREATE TEMP TABLE original_{table} AS {rows}")
    connection.execute(f"ANALYZE plan, original_{table}")
    tables = [table]
    for child in connection.execute(_CHILDREN, [table]).fetchall():
        if (
            not connection.execute("SELECT to_regclass(%s) AS found", [f"original_{child.name}"])
            .fetchone()
            .found
        ):
            own = (
                f"SELECT p.original, c.* FROM {child.name} c JOIN original_{table} p ON p.id = c.{child.key}"
            )
            tables += _set_originals_apart(connection, child.name, own)
    return tables


def _copy(connection, table):
    columns = connection.execute(_COLUMNS, [table]).fetchall()
    connection.execute(
        f"INSERT INTO {table} ({', '.join(each.name for each in columns)}) "
        f"SELECT {', '.join(_copied(table, *each) for each in columns)} "
        f"FROM plan JOIN original_{table} o USING (original) "
        f"ORDER BY plan.n{', o.number' if table == 'runs' else ''}"
    )


def _copied(table, name, kind):
    if name in _IDS and kind == "text":
        return f"left(o.{name}, 4) || left(md5(o.{name} || plan.n), 16)"
    if (table, name) in _UNIQUE:
        return f"o.{name} || plan.n"
    if kind.startswith("timestamp"):
        return f"o.{name} - plan.age"
    return "plan.owner" if name == "user_id" else f"o.{name}"
