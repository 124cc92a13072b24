"""The calculator and the clock."""

import decimal
import operator
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uptier.errors import ToolError
from uptier.tools.calculator import calculate
from uptier.tools.clock import now

ROUNDED = " (rounded to 28 significant digits)"


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("0.1 + 0.2", "0.3"),
        ("1 / 3 * 3", "1"),
        ("12345678901234567890.123456789 + 1", "12345678901234567891.123456789"),
        ("7 ** 200 + 1", str(7**200 + 1)),
        ("1e21", "1000000000000000000000"),
        ("1 / 1e9", "0.000000001"),
        ("1 + 2^3 * 2", "17"),
        ("-2 ** 2", "-4"),
        ("2 ** -2", "0.25"),
        ("6 \N{MULTIPLICATION SIGN} 7 \N{DIVISION SIGN} 2 \N{MINUS SIGN} 1", "20"),
        (" 1 +\n2 ", "3"),
        ("-7 // 2", "-4"),
        ("-7 % 2", "1"),
        ("round(2.5)", "3"),
        ("round(-2.5)", "-3"),
        ("round(2.675, 2)", "2.68"),
        ("round(1250, -2)", "1300"),
        ("round(1 / 3 * 1.5)", "1"),
        ("round(-0.001, 2)", "0"),
        ("sum(1, 200, 0.5) + max(1, 200) - min(3) + abs(-1)", "399.5"),
        ("sqrt(2.25) + log10(1000)", "4.5"),
        ("floor(ln(8) / ln(2)) + ceil(sqrt(2) ** 2)", "5"),
        ("round(1000 * (1 + 0.05 / 365) ** (365 * 30), 2)", "4481.23"),
        ("+".join(["0.1"] * 150), "15"),
        ("2 / 3", "0.6666666666666666666666666667" + ROUNDED),
        ("exp(1)", "2.718281828459045235360287471" + ROUNDED),
        ("2 ** 0.5", "1.414213562373095048801688724" + ROUNDED),
        ("sqrt(2) ** 2 - 2", "0" + ROUNDED),
    ],
)
def test_calculates(expression: str, result: str) -> None:
    assert calculate(expression) == result


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("1,000 * 2", "not 1,000"),
        ("max(1,500, 2)", "not 1,000"),
        ("1,5", "Use only"),
        ("200 * 5% + 10", "percentage"),
        ("200 * 5%", "percentage"),
        ("2 # 3", "Use only"),
        ("2; 3", "Use only"),
        ("2(3)", "Use only"),
        ("2\N{SUPERSCRIPT TWO}", "Use only"),
        ("1 << 3", "Use only"),
        ("", "Use only"),
        ("x = 1", "Use only"),
        ("sqrt", "Use only"),
        ("True + 1", "Use only"),
        ("'1' * 3", "Use only"),
        ("(1).numerator", "Use only"),
        ("(1).conjugate()", "Use only"),
        ("log(10)", "Unknown function 'log'"),
        ("sqrt(1, 2)", "number of arguments"),
        ("round(1, 0.5)", "whole number"),
        ("round(sqrt(2), 90)", "approximate"),
        ("1 / 0", "by zero"),
        ("sqrt(2) % 0", "by zero"),
        ("ln(0)", "undefined"),
        ("(-8) ** 0.5", "not a real number"),
        ("9 ** 9 ** 9", "out of range"),
        ("0.1 ** 9 ** 9", "out of range"),
        ("(-1) ** (10 ** 150 + 1)", "out of range"),
        ("1e999999999", "out of range"),
        ("1e999 * 10", "out of range"),
        ("exp(2000000)", "out of range"),
        ("round(1, 1e9)", "out of range"),
        pytest.param("-" * 250 + "1", "nested", id="deep"),
        pytest.param("-" * 4999 + "1", "nested", id="too deep to parse"),
        pytest.param("1" * 5001, "longer than", id="long"),
    ],
)
def test_refuses_quickly(expression: str, reason: str) -> None:
    started = time.process_time()
    with pytest.raises(ToolError, match=reason):
        calculate(expression)
    assert time.process_time() - started < 1


def test_ignores_the_decimal_settings_that_another_tool_left() -> None:
    with decimal.localcontext(prec=2, rounding=decimal.ROUND_DOWN):
        assert calculate("1.2345 * 2") == "2.469"


Term = tuple[str, Fraction]
OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}


def combine(left: Term, symbol: str, right: Term) -> Term:
    return f"({left[0]}) {symbol} ({right[0]})", Fraction(OPERATORS[symbol](left[1], right[1]))


TERMS = st.recursive(
    st.decimals(-(10**12), 10**12, places=4).map(lambda number: (str(number), Fraction(number))),
    lambda terms: st.builds(
        combine, terms, st.sampled_from(list(OPERATORS)), terms.filter(lambda term: term[1] != 0)
    ),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(TERMS)
def test_agrees_with_fractions(term: Term) -> None:
    expression, expected = term
    digits, rounded, _ = calculate(expression).partition(ROUNDED)
    assert "e" not in digits.lower()
    assert abs(Fraction(Decimal(digits)) - expected) <= (abs(expected) / 10**27 if rounded else 0)


@pytest.mark.parametrize(("arguments", "hours"), [([], 0), (["Asia/Seoul"], 9), (["asia/seoul"], 9)])
def test_tells_the_time(arguments: list[str], hours: int) -> None:
    before = datetime.now(UTC).replace(microsecond=0)
    stamp, weekday = now(*arguments).split()
    moment = datetime.fromisoformat(stamp)
    assert before <= moment <= datetime.now(UTC)
    assert (moment.utcoffset(), weekday) == (timedelta(hours=hours), f"{moment:%A}")


@pytest.mark.parametrize(
    ("zone", "example"),
    [("Los Angeles", "America/Los_Angeles"), ("GMT+9", "Asia/Seoul"), ("../UTC0", "Asia/Seoul")],
)
def test_an_unknown_zone_is_an_error(zone: str, example: str) -> None:
    with pytest.raises(ToolError, match=f"Unknown time zone .* such as {example}"):
        now(zone)
