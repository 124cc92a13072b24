"""Signs that a would-be final answer stops early or is wrong."""

import re
from collections.abc import Sequence

from uptier.routing.signals.arithmetic import check_sums, results_reused
from uptier.routing.signals.request import Request
from uptier.routing.signals.text import clip, figures, phrases, spaced, stems
from uptier.routing.signals.tools import Use

_RESULTS_CHARS = 24_000
_ENDING_CHARS = 350
_GIVES_UP = phrases(
    r"(?:i|we)(?:'m|'re| am| are| was| were)? (?:\w+ly )?(?:unable|not able|can(?:no|')t|could(?: no|n')t)",
    r"i (?:wasn't able|(?:do not|don't|did not|didn't) (?:have|know|see|find))",
    r"i(?:'m| am) not sure|i failed|unfortunately",
    r"(?:not|n't) (?:be )?(?:possible|found|determined)|not enough information|try again later",
    r"수(?:가|는)? 없|\w*지 못[했하합해]|못 찾|실패|(?:오류|문제|에러)가 발생|잠시 후 다시|어렵습니다|불가",
)
_COURTESY = phrases(
    r"(?:how|what) (?:else )?(?:can|may) i (?:help|assist|do for) ?[\w ]{0,30}\??",
    r"(?:is there )?anything else[\w' ]{0,50}\??|i(?:'ll| will) be (?:happy|glad|here)",
    r"도와 ?드(?:릴까요\??|리겠습니다|릴게요)",
)
_APOLOGY = phrases("sorry|apolog|my mistake|made a mistake|죄송|미안")
_ASKS_BACK = phrases(
    r"(?:please|(?:could|can) you(?: please)?) (?:provide|specify|confirm|clarify|tell|give|share)",
    r"once you|if you (?:can |could )?(?:provide|give|tell)",
    r"i(?:'ll| will| would)? need (?:the|your|more|some|to know)",
    r"(?:알려|말씀해|제공해|입력해|확인해|선택해) ?주(?:세요|시겠|시면|실)",
)
_OFFERS = phrases(
    r"(?:would you like|do you want) (?:me )?to|sh(?:all|ould) i\b|proceed\b", r"\w*[할릴볼]까요"
)
_PROMISES = phrases(
    r"(?:i|we)(?:'ll| will| am going to|'m going to| need to| can now| should)\b|let(?: me|'s) (?!know)",
    r"one moment|please (?:wait|hold)|next step|\w*(?:[하보리]겠습니다|[할볼릴]게요)|잠시만|기다려",
)
_HEDGES = phrases(
    r"assum|it (?:seems|appears|looks like)|probably|perhaps|might\b|however|unclear|approximately",
    "것 같|추정|아마|가정|하지만|다만",
)
_UNMADE_CALL = re.compile(r'</?(?:function|tool)|"(?:arguments|parameters)":|`\w+_\w+[`(]')
_PLACEHOLDER = re.compile(
    r"example\.com|\[(?:your|insert|name)|<[a-z_ ]{3,30}>|\{[a-z_]{3,30}\}|\byour_|unknown"
)
_IDENTIFIER = re.compile(r"[\w.@/:+-]{5,80}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}")
_HANGUL = re.compile("[가-힣]")
_NEGATIVE = re.compile(r"[= ]\$?-[0-9]")


def wording_counts(request: Request, lowered: str) -> dict[str, float]:
    ending = _COURTESY.sub(".", spaced(lowered[-_ENDING_CHARS:])).rstrip()
    edges = spaced(clip(lowered, 900))
    sentences = [line for line in lowered.splitlines() if len(line) > 15]
    return {
        "gives_up": len(_GIVES_UP.findall(edges)),
        "apologises": bool(_APOLOGY.search(edges)),
        "asks_back": bool(_ASKS_BACK.search(ending)),
        "offers": bool(_OFFERS.search(ending)),
        "promises": bool(_PROMISES.search(ending[-200:])),
        "ends_with_question": ending.endswith("?"),
        "breaks_off": not ending or ending.endswith((":", ",", "...", "…")),
        "unmade_call": bool(_UNMADE_CALL.search(lowered[-_ENDING_CHARS:])),
        "hedges": len(_HEDGES.findall(edges)),
        "repeated_lines": len(sentences) - len(set(sentences)),
        "other_language": bool(_HANGUL.search(request.lowered)) and not _HANGUL.search(lowered),
    }


def coverage_counts(request: Request, uses: Sequence[Use], lowered: str) -> dict[str, float]:
    """How much of the request shows in the calls that worked, or in the answer."""
    worked = [use for use in uses if not use.failed]
    calls = clip(" ".join(f"{use.name} {' '.join(use.values)}" for use in worked), 2000).lower()
    called, asked = stems(calls), stems(request.lowered)
    said = stems(lowered)
    done, both = called | said, f"{calls} {lowered}"
    shares = [len(each & done) / len(each) for each in map(stems, request.asks[:12]) if each]
    changes = sum(use.changes for use in worked)
    counts: dict[str, float] = {
        "asks_untouched": sum(share < 0.34 for share in shares) if len(shares) > 1 else 0,
        "changes_undone": max(len(request.changes) - changes, 0),
        "no_change_made": bool(request.changes) and not changes,
        "changes_unasked": max(changes - len(request.changes), 0),
        "literals_unused": sum(literal not in both for literal in request.literals),
        "figures_unused": len(request.figures - set(figures(both))) if request.figures else 0,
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
    given = "\n".join([known, *(text for text, use in zip(results, uses, strict=True) if not use.changes)])
    written = [value for use in uses if use.changes and not use.failed for value in use.values][-20:]
    names = [value for value in written if _IDENTIFIER.fullmatch(value) and not _DATE.match(value)]
    counts: dict[str, float] = {
        "placeholders": len(_PLACEHOLDER.findall(clip(" ".join(written), 1000).lower())),
        "changed_unread": uses[0].changes,
    }
    if whole:  # otherwise the source may be in a part that was not read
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
