"""Checks the sums that an answer writes out."""

import re
from itertools import pairwise

from uptier.routing.signals.text import figures

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?"
_DECORATION = re.compile(r"(?<=[0-9]),(?=[0-9]{3})|[$€£₩]|\*\*|(?<=[0-9])[원개명]")
_UNIT = re.compile(r"(?<=[0-9]) (?!x )[a-z]{2,12}(?:/[a-z]{2,12})?(?= [-+*/x=] )")
_SUM = re.compile(rf"(?<![0-9.])({_NUMBER}(?: ?[-+*/x] ?{_NUMBER}){{1,12}}) ?$")
_RESULT = re.compile(rf" ?(-?{_NUMBER})(?![0-9%]|\.[0-9]| ?[-+*/x:] ?[0-9(])")
_STATED_RESULT = re.compile(r"= ?\W{0,3}([0-9][0-9,.]*)")
_TERM = re.compile(rf"([-+*/x]?) ?({_NUMBER})")
_SIGNS = str.maketrans("\N{MULTIPLICATION SIGN}÷\N{MINUS SIGN}", "*/-")


def check_sums(lowered: str) -> list[bool]:
    """For each plain `a + b * c = d`, whether it holds to the digits shown."""
    if "=" not in lowered:
        return []
    sides = _UNIT.sub("", _DECORATION.sub("", lowered.translate(_SIGNS))).split("=", 30)
    verdicts = []
    for before, after in pairwise(sides):
        left = before[-80:]
        if (worked := _SUM.search(left)) and (stated := _RESULT.match(after)):
            if left[: worked.start()].rstrip(" ").endswith((*"-+*/^%)", " of", " x")):
                continue  # only the end of a longer expression
            decimals = len(stated[1].partition(".")[2])
            verdicts.append(abs(_value(worked[1]) - float(stated[1])) < 10**-decimals)
    return verdicts


def results_reused(lowered: str) -> dict[str, bool]:
    """For each figure after an equals sign, whether a later line has it too."""
    reused: dict[str, bool] = {}
    for line in lowered.splitlines()[-40:] if "=" in lowered else ():
        reused |= dict.fromkeys(reused.keys() & figures(line), True)
        for result in figures(" ".join(_STATED_RESULT.findall(line))):
            reused.setdefault(result, False)
    return reused


def _value(expression: str) -> float:
    terms: list[float] = []
    for sign, digits in _TERM.findall(expression):
        number = float(digits)
        if sign in ("*", "x"):
            terms[-1] *= number
        elif sign == "/":
            terms[-1] = terms[-1] / number if number else float("inf")
        else:
            terms.append(-number if sign == "-" else number)
    return sum(terms)
