"""Signs that a would-be final answer leaves work undone, or is wrong."""

import re
from collections.abc import Sequence

from uptier.routing.signals.arithmetic import check_sums, results_reused
from uptier.routing.signals.request import Request
from uptier.routing.signals.text import HANGUL, clip, figures, stems
from uptier.routing.signals.tools import Use
from uptier_schemas.snapshot import DELEGATE

_RESULTS_CHARS = 24_000
_TERSE_CHARS = 40
"""For each thing asked."""
_CLAUSE_END = re.compile(r"[,;.]\s+(?=\S)|\n+| and ")
_ONLY_A_CLAIM = re.compile(
    r"(?:done\b|.{0,60}(?:\b(?:i(?:'ve| have)?|been|was) (?:created|written|wrote|edited|updated|added)\b"
    r"|(?:작성|생성|수정|추가)(?:했|하였|되었))).{0,40}$"
)
_PLACEHOLDER = re.compile(
    r"example\.com|\[(?:your|insert|name)|<[a-z_ ]{3,30}>|\{[a-z_]{3,30}\}|\byour_|unknown"
)
_IDENTIFIER = re.compile(r"[\w.@/:+-]{5,80}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}")
_NEGATIVE = re.compile(r"[= ]\$?-[0-9]")


def coverage_counts(request: Request, uses: Sequence[Use], lowered: str) -> dict[str, float]:
    """How much of the request shows in the calls that worked, in specialists' reports, or in the answer."""
    worked = [use for use in uses if not use.failed]
    reports = [clip(use.result, 500) for use in worked if use.name == DELEGATE]
    calls = clip(
        " ".join([*(f"{use.name} {' '.join(use.values)}" for use in worked), *reports]), 2000
    ).lower()
    called, asked = stems(calls), stems(request.lowered)
    done, both = called | stems(lowered), f"{calls} {lowered}"
    written = _met_by_the_answer(request, lowered)
    asks = [stems(ask) for ask in request.asks[:12] if ask not in written]
    shares = [len(each & done) / len(each) for each in asks if len(each) > 1]
    untouched = sum(share < 0.34 for share in shares)
    # A supervisor cannot see what its specialists changed. Their own answers are held to that.
    owed = 0 if reports else sum(change not in written for change in request.changes)
    made = sum(use.may_change for use in worked)
    counts: dict[str, float] = {
        "asks_untouched": untouched if untouched and _should_echo(request, lowered) else 0,
        "changes_undone": max(owed - made, 0),
        "no_change_made": bool(owed) and not made,
        "changes_unasked": max(sum(use.changes for use in worked) - len(request.changes), 0),
        "literals_unused": 0 if written else sum(literal not in both for literal in request.literals),
        "figures_unused": len(request.figures - set(figures(both))) if request.figures and not written else 0,
    }
    if uses:
        counts["calls_per_ask"] = len(worked) / max(len(request.asks), 1)
        counts["tools_per_part"] = len({use.name for use in worked}) / max(len(request.parts), 1)
    if len(asked) > 3:  # the answer to a short question need not repeat it
        counts["request_covered"] = len(asked & done) / len(asked)
        counts["least_covered_ask"] = min(shares, default=1)
        if uses:
            counts["request_covered_by_calls"] = len(asked & called) / len(asked)
    return counts


def _met_by_the_answer(request: Request, lowered: str) -> list[str]:
    """The parts of a request for text or code. The rest of a request for code says what it must do."""
    if not request.writings or _ONLY_A_CLAIM.match(lowered):
        return []
    return request.parts if "```" in lowered else request.writings


def _should_echo(request: Request, lowered: str) -> bool:
    """Whether an answer to all of several asks would share words with each. "Busan, with $299" does not."""
    asks = len(request.asks)
    is_terse = len(lowered) <= asks * _TERSE_CHARS and len(_CLAUSE_END.split(lowered)) >= asks
    is_translated = bool(HANGUL.search(lowered)) and not HANGUL.search(request.lowered)
    return asks > 1 and not is_terse and not is_translated


def grounding_counts(known: str, uses: Sequence[Use], lowered: str) -> dict[str, float]:
    """What the answer and the calls state that neither the results nor the `known` text gave them."""
    if not uses:
        return {}
    each_chars = max(_RESULTS_CHARS // len(uses), 2)
    whole = sum(len(use.result) for use in uses) <= _RESULTS_CHARS
    results = [use.result if whole else clip(use.result, each_chars) for use in uses]
    sources = "\n".join([known, *results]).replace(",", "")
    stated = [each for each in dict.fromkeys(figures(lowered[-1000:])) if len(each) > 1][-12:]
    ungrounded = sum(each not in sources for each in stated)
    written = [value for use in uses if use.changes and not use.failed for value in use.values][-20:]
    names = [value for value in written if _IDENTIFIER.fullmatch(value) and not _DATE.match(value)]
    counts: dict[str, float] = {
        "placeholders": len(_PLACEHOLDER.findall(clip(" ".join(written), 1000).lower())),
        "changed_unread": uses[0].changes,
    }
    if whole:  # otherwise the source may be in a part that was not read
        given = "\n".join([known, *(use.result for use in uses if not use.changes)])
        counts["figures_ungrounded"] = ungrounded
        counts["arguments_ungrounded"] = sum(name.removesuffix(".0") not in given for name in names)
    if stated:
        counts["figures_grounded_share"] = 1 - ungrounded / len(stated)
    return counts


def arithmetic_counts(request: Request, lowered: str) -> dict[str, float]:
    verdicts, stated = check_sums(lowered), figures(lowered)
    counts: dict[str, float] = {
        "answer_figures": len(set(stated)),
        "sums": len(verdicts),
        "sums_wrong": verdicts.count(False),
    }
    if stated and (reused := results_reused(lowered)):
        counts["results_dropped"] = sum(not again for each, again in reused.items() if each != stated[-1])
        counts["ends_unworked"] = stated[-1] not in reused
        whole_numbers_asked = not any("." in each for each in request.figures)
        counts["odd_fractions"] = whole_numbers_asked * sum("." in each for each in set(stated))
        counts["ends_in_fraction"] = "." in stated[-1]
        counts["negative_figures"] = len(_NEGATIVE.findall(lowered))
        counts["ends_in_given_figure"] = stated[-1] in request.figures
        counts["last_figure_mentions"] = stated.count(stated[-1])
    return counts
