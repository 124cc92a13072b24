"""Whether a quote says what its source says, once their letters and digits are known to be the same.

What can still differ is the punctuation that numbers depend on, and what the quote cuts off at either end.
"""

import re

from uptier.review.checks.numerals import numerals_in
from uptier.review.checks.spelling import key_of, plain

CONTEXT = 60
"""How much of the text on either side of a quote bears on it."""

_NOT = r"(?:not|no|never|neither|nor|none|nothing|nobody|cannot|without)"
NEGATION = re.compile(
    rf"\b(?:{_NOT}|non|unless|except)\b(?!\. ?\d)|n['\u2019]t\b"
    r"|\b(?:un(?!der|til|it|i[foqv])|non|ir(?=re)|il(?=l[ei]g)|in(?=valid|eligible|applicable))[a-z]{3}"
    r"|않|아니|아닌|아님|없|못[하한할함해 ]|금지|제외|불가(?!항력)"
    r"|(?<![가-힣])(?:안 ?[된되됩됨]|[미불비무](?=[지이허공독배능효상납]))",
    re.I,
)
_AUXILIARY = r"(?:shall|will|may|must|can|could|would|should|is|are|was|were|be|has|have|had|do|does|did)"
_NEGATED_BEFORE = re.compile(
    rf"(?:\b(?<!\bor )(?:{_NOT}|unless)|n't)(?: (?:be|to|have))?[ \"“'(\[]{{1,3}}\Z"
    rf"|\bnon[- ]{{0,2}}\Z"
    rf"|\bno (?:event|case|circumstances?|time|way),? (?:{_AUXILIARY} (?:either |the |any )?)?\Z"
    r"|(?<![가-힣])[미불비무부안못] ?\Z|(?<![지환의선후])[미불]\Z",
    re.I,
)
_NEGATED_SUBJECT = re.compile(r"\b(?:neither|no|nor|nothing|none of)(?: [\w']+){1,3} \Z", re.I)
_STARTS_WITH_VERB = re.compile(rf"{_AUXILIARY}\b", re.I)
_UNFINISHED = re.compile(
    rf"\b(?:{_AUXILIARY}|or|and|but|that|which|if|with|of|to|in|under|at|for|by|agrees?)\Z", re.I
)
_NEGATION_NEXT = re.compile(
    rf"(?:,? (?:however|also|therefore),?)? (?:(?:in|under|at) (?=no ))?{_NOT}\b", re.I
)
_NEGATED_AFTER = re.compile(
    r"(?:not|n?'t|less)\b"
    r"|(?:[가-힣]{0,4}| ?(?:하지|되지|할|될|하여서는|해서는)) ?(?:수[는가도]? ?)?"
    r"(?:없|않|아니(?!면)|아닌|아님|아닙|못[하한할함해합 ]"
    r"|안 ?[된되됩됨]|불가(?!항력|피)|금지[된한됩합되하])",
    re.I,
)
_MEANING_PREFIX = re.compile(r"(?:un|non|in|im|ir|il|dis|mis|anti|sub|a|ab|de)", re.I)
_FIGURE = re.compile(
    r"""
    (?=[\d.(△▲%‰$€£¥₩₹¢<>≤≥±☐☑☒-]) (?:
      (?P<date> \d{4} \.[ ] \d\d? \.[ ] \d\d? (?!\d) )
    | (?P<minus> (?<![\w%)\].-]) [-△▲] (?=[$€£¥₩]?\.?\d) (?!\d+-(?!\d))
               | (?<=[$€£¥₩]) [-(] (?=\d) | \( (?=\d{1,3}(?:,\d{3})+(?:\.\d+)?\)) )
    | (?P<number> (?: (?<![\w.)\]]) \. )? \d+ (?: ,[ ]?\d{3}(?!\d) | [.,/:]\d+ )* )
    | [%‰$€£¥₩₹¢<>≤≥±☐☑☒] )
    """,
    re.VERBOSE,
)
_MAY_END_IN_NUMERAL = re.compile(
    r"(?:[\d일이삼사오육칠팔구십백천만억조]|\b(?:a|and|point|one|two|three|four|five|six|seven|eight|nine|ten)"
    r"|ty|teen|eleven|twelve|hundred|thousand|illion)[-, ]{0,2}\Z",
    re.I,
)
_THOUSANDS = re.compile(r", ?(?=\d{3}(?!\d))")
_WHOLE_WORDS_UP_TO = 24
"""A longer quote is itself proof of its place, and extraction does run words together."""


def difference(quote: str, before: str, source: str, after: str) -> str | None:
    """What is wrong with `quote` as a copy of `source`, which runs from a letter or digit to another."""
    quote, before, source, after = map(plain, (quote, before, source, after))
    return (
        _cut_negation(before, source, after)
        or _changed_figure(quote, before, source, after)
        or _cut_word(before, source, after)
    )


def hides_something(omitted: str) -> str | None:
    """What is wrong with an ellipsis for these words of a sentence."""
    omitted = plain(omitted)
    if NEGATION.search(omitted):
        return "The quote leaves a negation out of its sentence."
    if any(numerals_in(re.sub(r"(?<![a-z] )\(\d\d?\)|\bone\b(?= of| another)", "", omitted))):
        return "The quote leaves a number out of its sentence."
    return None


def _cut_negation(before: str, source: str, after: str) -> str | None:
    if _NEGATED_BEFORE.search(before[-45:]) or (
        _STARTS_WITH_VERB.match(source) and _NEGATED_SUBJECT.search(before)
    ):
        return "The quote starts just after a negation in the document."
    if _NEGATED_AFTER.match(after) or (_NEGATION_NEXT.match(after) and _UNFINISHED.search(source[-8:])):
        return "The quote stops just before a negation in the document."
    return None


def _changed_figure(quote: str, before: str, source: str, after: str) -> str | None:
    length = len(key_of(source))
    quoted = _figures(quote, 0, length)
    stated = _figures(before[-12:] + source + after[:12], -len(key_of(before[-12:])), length)
    # A quote may start after a currency's sign, or stop before one. It may not lose anything else.
    optional = {(at, sign) for at, sign in stated if at in (0, length) and sign in "$€£¥₩₹<>☐☑☒"}
    if quoted - stated or stated - quoted - optional:
        return "A number, sign or currency in the quote differs from the document's."
    for left, right in (
        (before, source[:CONTEXT] + after[: max(0, CONTEXT - len(source))]),
        ((before + source)[-CONTEXT:], after),
    ):
        if _within_numeral(left, right):
            return "The quote cuts a number of the document short."
    return None


def _within_numeral(left: str, right: str) -> bool:
    if not _MAY_END_IN_NUMERAL.search(left[-10:]):
        return False
    return any(numeral.start < len(left) < numeral.end for numeral in numerals_in(left + right))


def _figures(text: str, offset: int, length: int) -> set[tuple[int, str]]:
    """Each number and sign that touches the first `length` letters and digits, with how many precede it."""
    figures, done = set(), 0
    for match in _FIGURE.finditer(text):
        offset, done = offset + len(key_of(text[done : match.start()])), match.start()
        if match["number"] or match["date"]:
            if offset < length and offset + len(key_of(match[0])) > 0:
                figures.add((offset, _THOUSANDS.sub("", match[0]).replace(" ", "")))
        elif (match[0] in "%‰") <= offset <= length - bool(match["minus"]):
            figures.add((offset, "-" if match["minus"] else match[0]))
    return figures


def _cut_word(before: str, source: str, after: str) -> str | None:
    head = re.search(r"[A-Za-z]+\Z", before[-20:]) if source[0].isascii() and source[0].isalpha() else None
    tail = re.match(r"[A-Za-z]+", after) if source[-1].isascii() and source[-1].isalpha() else None
    if tail and tail[0] in ("s", "S"):
        tail = None
    if (head or tail) and (
        len(source) <= _WHOLE_WORDS_UP_TO or (head and _MEANING_PREFIX.fullmatch(head[0]))
    ):
        return "The quote starts or stops in the middle of one of the document's words."
    return None
