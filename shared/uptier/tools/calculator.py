"""The `calculate` tool.

A value is a `Fraction` for as long as it is exact, so `1 / 3 * 3` is 1. Roots, logarithms and very long
powers give a `Decimal`, and so does all that is computed from one. A result that is not exact says so.
"""

import ast
import decimal
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial, reduce
from typing import Any

from uptier.errors import ToolError
from uptier.tools.definition import tool

MAX_CHARACTERS = 5000
MAX_DEPTH = 200
MAX_DIGITS = 1000
"""Every value but zero lies between 10 ** -MAX_DIGITS and 10 ** MAX_DIGITS."""

_WORKING_DIGITS = 100
_TRUSTED_DIGITS = 60
"""Of the working digits, those that rounding errors are taken not to have reached."""
_SHOWN_DIGITS = 28
_MAX_FRACTION_BITS = 20_000

Number = Fraction | Decimal

_SYMBOLS = str.maketrans(
    {"^": "**", "\N{MULTIPLICATION SIGN}": "*", "\N{DIVISION SIGN}": "/", "\N{MINUS SIGN}": "-"}
)
_SYNTAX = "Use only numbers, + - * / // % **, parentheses and functions, as in round(1200.5 * 1.1, 2)."
_OUT_OF_RANGE = f"A number is out of range: the limit is {MAX_DIGITS:,} digits on either side of the point."
# Python would read each of these, but not as the writer meant it.
_MISREADINGS = {
    r"\d,\d{3}(?!\d)": "Write 1000, not 1,000. Put a space after a comma that separates arguments.",
    r"% ?([-+*/),]|$)|\d% ": "% is the remainder, as in 7 % 3 or 7 % (-3). For a percentage, divide by 100.",
    r"#": _SYNTAX,
}


@tool(read_only=True)
def calculate(expression: str) -> str:
    """Exact arithmetic, as in round(1200.5 * 1.1 ** 3, 2). Has sqrt, ln, log10, exp, abs, min, max, sum."""
    if len(expression) > MAX_CHARACTERS:
        raise ToolError(f"The expression is longer than {MAX_CHARACTERS:,} characters. Split it up.")
    source = " ".join(expression.translate(_SYMBOLS).split())
    for pattern, advice in _MISREADINGS.items():
        if re.search(pattern, source):
            raise ToolError(advice)
    try:
        with decimal.localcontext(_context(_WORKING_DIGITS)):
            return _show(_evaluate(source))
    except ZeroDivisionError:
        raise ToolError("Division by zero.") from None
    except (decimal.Overflow, decimal.Underflow):
        raise ToolError(_OUT_OF_RANGE) from None
    except decimal.InvalidOperation:
        raise ToolError("The result is undefined or not a real number.") from None


def _evaluate(source: str) -> Number:
    import simpleeval

    evaluator = simpleeval.SimpleEval(operators=_OPERATORS, functions=_FUNCTIONS, names={})
    handlers: dict[type[ast.AST], Callable[[ast.expr], Number]] = {
        **{kind: evaluator.nodes[kind] for kind in (ast.UnaryOp, ast.BinOp, ast.Call)},
        # Literals are read from the source: the parser has already rounded them to floats.
        ast.Constant: lambda node: _literal(source.encode()[node.col_offset : node.end_col_offset]),
    }
    evaluator.nodes = dict.fromkeys(handlers, lambda node: _bounded(handlers[type(node)](node)))
    try:
        tree = ast.parse(source, mode="eval").body
        if _is_too_deep(tree):
            raise RecursionError
        result: Number = evaluator.eval(source, tree)
    except (RecursionError, MemoryError):
        raise ToolError(f"More than {MAX_DEPTH} operations are nested. Split it up, or use sum().") from None
    except simpleeval.FunctionNotDefined as error:
        raise ToolError(f"Unknown function {error.func_name!r}. Use {', '.join(_FUNCTIONS)}.") from None
    except TypeError:
        raise ToolError("A function has the wrong number of arguments.") from None
    except (SyntaxError, ValueError, simpleeval.InvalidExpression):
        raise ToolError(_SYNTAX) from None
    return result


def _is_too_deep(tree: ast.AST) -> bool:
    level = [tree]
    for _ in range(MAX_DEPTH + 1):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)


def _literal(text: bytes) -> Fraction:
    if not re.fullmatch(rb"[\d_.]+([eE][-+]?\d+)?", text):
        raise ToolError(_SYNTAX)
    value = Decimal(text.decode())
    if abs(value.adjusted()) > MAX_DIGITS:  # Before 1e999999999 is written out in full.
        raise ToolError(_OUT_OF_RANGE)
    return Fraction(value)


def _bounded(value: Number) -> Number:
    if not _decimal(value).is_finite():
        raise decimal.InvalidOperation
    if value and not -MAX_DIGITS <= _decimal(value).adjusted() < MAX_DIGITS:
        raise ToolError(_OUT_OF_RANGE)
    return _decimal(value) if isinstance(value, Fraction) and _bits(value) > _MAX_FRACTION_BITS else value


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _context(digits: int) -> decimal.Context:
    traps = [decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow, decimal.Underflow]
    return decimal.Context(prec=digits, rounding=decimal.ROUND_HALF_UP, traps=traps, flags=[])


def _decimal(value: Number) -> Decimal:
    return value if isinstance(value, Decimal) else Decimal(value.numerator) / value.denominator


def _arithmetic(operation: Callable[[Any, Any], Number], left: Number, right: Number) -> Number:
    if isinstance(left, Fraction) and isinstance(right, Fraction):
        return operation(left, right)
    return operation(_decimal(left), _decimal(right))


_multiply = partial(_arithmetic, operator.mul)
_divide = partial(_arithmetic, operator.truediv)


def _add(left: Number, right: Number) -> Number:
    total = _arithmetic(operator.add, left, right)
    # When all trusted digits cancel, as in sqrt(2) ** 2 - 2, the rest is rounding error.
    if isinstance(total, Decimal) and abs(total) < abs(_decimal(left)).scaleb(-_TRUSTED_DIGITS):
        return Decimal(0)
    return total


def _subtract(left: Number, right: Number) -> Number:
    return _add(left, -right)


def _floor_divide(left: Number, right: Number) -> Number:
    return _whole(math.floor, _divide(left, right))


def _remainder(left: Number, right: Number) -> Number:
    return _subtract(left, _multiply(right, _floor_divide(left, right)))


def _power(base: Number, exponent: Number) -> Number:
    if abs(exponent) > 10 ** (_WORKING_DIGITS - _TRUSTED_DIGITS):  # It multiplies the base's rounding error.
        raise ToolError("The exponent is out of range.")
    if (
        isinstance(base, Fraction)
        and isinstance(exponent, Fraction)
        and exponent.denominator == 1
        and _bits(base) * abs(exponent) <= _MAX_FRACTION_BITS
    ):
        return base**exponent.numerator
    return _approximate(operator.pow, base, exponent)


def _approximate(function: Callable[..., Decimal], *arguments: Number) -> Number:
    """Apply a decimal function. The result stays exact if nothing was rounded, as in sqrt(2.25)."""
    with decimal.localcontext(_context(_WORKING_DIGITS)) as context:
        result = function(*map(_decimal, arguments))
    _bounded(result)
    exact = not context.flags[decimal.Inexact] and all(isinstance(each, Fraction) for each in arguments)
    return Fraction(result) if exact else result


def _whole(rounding: Callable[[Fraction], int], value: Number) -> Number:
    if isinstance(value, Fraction):
        return Fraction(rounding(value))
    if value.adjusted() >= _TRUSTED_DIGITS:
        raise ToolError(f"An approximate number cannot be rounded to more than {_TRUSTED_DIGITS} digits.")
    # Rounding error goes first, or floor(ln(8) / ln(2)) could be 2.
    return Fraction(rounding(Fraction(_context(_TRUSTED_DIGITS).plus(value))))


def _half_up(value: Fraction) -> int:
    return math.trunc(value + Fraction(1 if value > 0 else -1, 2))


def _round(value: Number, places: Number = Fraction(0)) -> Number:
    if places != int(places):
        raise ToolError("round(x, places) takes a whole number of places.")
    scale = _power(Fraction(10), Fraction(places))
    return _divide(_whole(_half_up, _multiply(value, scale)), scale)


def _show(value: Number) -> str:
    if isinstance(value, Fraction) and value.denominator == 1:
        return str(value)
    digits = _decimal(value) or Decimal(0)  # Never -0.
    if isinstance(value, Fraction) and digits == value:
        return f"{digits.normalize():f}"
    return f"{digits.normalize(_context(_SHOWN_DIGITS)):f} (rounded to {_SHOWN_DIGITS} significant digits)"


_OPERATORS: dict[type[ast.AST], Callable[..., Number]] = {
    ast.Add: _add,
    ast.Sub: _subtract,
    ast.Mult: _multiply,
    ast.Div: _divide,
    ast.FloorDiv: _floor_divide,
    ast.Mod: _remainder,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Number]] = {
    "sqrt": lambda value: _approximate(Decimal.sqrt, value),
    "ln": lambda value: _approximate(Decimal.ln, value),
    "log10": lambda value: _approximate(Decimal.log10, value),
    "exp": lambda value: _approximate(Decimal.exp, value),
    "abs": abs,
    "round": _round,
    "floor": partial(_whole, math.floor),
    "ceil": partial(_whole, math.ceil),
    "min": lambda first, *rest: min((first, *rest)),
    "max": lambda first, *rest: max((first, *rest)),
    "sum": lambda *values: reduce(_add, values),
}
