"""Grading an agent's SQL against a reference query."""

import sqlite3
from contextlib import closing
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.deployment import ROOT
from tests.harness import HAIKU, call, delegate, in_turn, team
from tests.test_suites import run_suite
from uptier.errors import RefusedError
from uptier.evaluation.rows import difference
from uptier.evaluation.suite import read_suite
from uptier_schemas.suites import QueryCase

BY_CITY = "SELECT city, count(*) AS orders FROM orders GROUP BY city ORDER BY orders DESC, city"
ANALYST = {
    "databases": {"shop": "sqlite:///shop.db"},
    "tools": [],
    "teams": {"default": {"agents": ["analyst", "reviewer"]}},
}


def make_shop(*folders):
    for folder in folders:
        with closing(sqlite3.connect(folder / "shop.db")) as shop:
            shop.executescript((ROOT / "examples/shop/shop.sql").read_text())


def test_the_last_query_that_worked_is_compared_with_the_reference(own_world):
    world = own_world
    make_shop(world.folder, world.deployment.folder)
    world.deployment.settings |= ANALYST
    world.deployment.start("worker", "tools")
    right = f"SELECT orders * 1.0 AS n, 'extra', city FROM ({BY_CITY}) ORDER BY n DESC, city DESC"
    sent_by_the_cheap_tier = {
        "right": ["SELECT 1", right, "SELECT nonsense"],
        "overtaken": [right, "SELECT 1"],
        "reversed": [f"SELECT * FROM ({BY_CITY}) ORDER BY orders"],
        "guessed": [],
        "misreported": [right],
    }

    def analyst(request):
        task = request.user_texts[0].splitlines()[1]
        queries = sent_by_the_cheap_tier[task] if request.model == HAIKU else [BY_CITY]
        return in_turn(*(call("query", sql=each) for each in queries), "Busan.")(request)

    def case(task, **more):
        return QueryCase(
            id=task, turns=(task,), sql=("SELECT 2 AS orders", BY_CITY), sorted_by=("Orders",), **more
        )

    *others, misreported = sent_by_the_cheap_tier
    cases = [*map(case, others), case(misreported, expected=("Seoul",))]
    report = run_suite(world.client(team(in_turn(delegate("analyst"), "Busan."), analyst), **ANALYST), cases)

    assert [each.pinned.grade.quality for each in report.cases] == [100, 100, 100, 100, 0]
    assert [(each.routed.grade.quality, each.routed.grade.by) for each in report.cases] == [
        (100, "sql"),
        *[(0, "sql")] * 3,
        (0, "expected"),
    ]
    assert report.judging_usd == 0


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"sql": ("SELECT 1", "SELECT * FROM odrers")}, "Case q: its `sql` failed: no such table"),
        ({"sql": ("DELETE FROM orders",)}, "read-only"),
        ({"sql": ("SELECT * FROM orders, orders b, orders c, orders d",)}, "1,000 rows"),
        ({"sql": (BY_CITY,), "database": "shops"}, "Did you mean 'shop'"),
        ({"sql": (BY_CITY,), "sorted_by": ("order",)}, "Did you mean 'orders'"),
    ],
    ids=range(5),
)
def test_a_bad_reference_is_refused_before_anything_is_spent(world, fields, cause):
    make_shop(world.folder)
    client = world.client(**ANALYST)

    with pytest.raises(RefusedError, match=cause):
        run_suite(client, [QueryCase(id="q", turns=("Count.",), **fields)])
    assert client.runs() == []


def test_bars_in_a_cell_are_part_of_the_sql(tmp_path):
    (tmp_path / "a.csv").write_text(
        'task,Gold SQL,db\nOne,SELECT a || b,shop\nTwo,"[""SELECT 1 | 2"", ""SELECT 3""]",\n'
    )
    assert [(each.sql, each.database) for each in read_suite(tmp_path / "a.csv").cases] == [
        (("SELECT a || b",), "shop"),
        (("SELECT 1 | 2", "SELECT 3"), None),
    ]


@pytest.mark.parametrize(
    ("reference", "same", "other"),
    [
        (5, ["5", "5.00", 5.0], ["05", "5.01", None]),
        ("0.33333333333333333333", [1 / 3], ["0.33"]),
        ("0.3", [0.1 + 0.2], ["0.30001"]),
        ("0.00001", [1e-5, "1e-05"], [0]),
        (12345678901234567890, ["12345678901234567890"], ["12345678901234567891"]),
        ("2026-03-01", ["2026-03-01 00:00:00", "2026-03-01 00:00:00+09"], ["2026-03-01 00:00:01"]),
        (None, [None], [0, "", "NULL"]),
    ],
    ids=range(7),
)
def test_values_are_compared_whatever_their_type(reference, same, other):
    assert [each for each in (*same, *other) if not difference([[each]], [[reference]])] == same


@given(st.lists(st.lists(st.integers(0, 2), min_size=4, max_size=4), min_size=1, max_size=8), st.data())
def test_rows_agree_in_any_order_of_rows_and_columns_but_not_once_a_value_changes(rows, data):
    places = data.draw(st.permutations(range(4)))
    shuffled = [[row[place] for place in places] for row in data.draw(st.permutations(rows))]

    assert difference([["extra", *row] for row in shuffled], rows) is None
    shuffled[0][0] += 1
    assert difference(shuffled, rows) == "its values differ"


def test_columns_must_agree_row_by_row_and_only_ties_may_swap():
    reference = [["a", 2], ["b", 1], ["c", 1]]

    assert difference([["a", 1], ["b", 2], ["c", 1]], reference) == "its values differ"
    assert difference([["a", 2], ["c", 1], ["b", 1]], reference, sorted_by=[1]) is None
    assert difference(reference[::-1], reference, sorted_by=[1]) == "its rows are in another order"
    assert difference([[1]], [[1, 1]]) == "its values differ"


def test_columns_that_are_all_alike_are_given_up_on():
    even, odd = ([row for row in product((0, 1), repeat=8) if sum(row) % 2 == rest] for rest in (0, 1))
    with pytest.raises(RefusedError, match="Too many"):
        difference(even, odd)
