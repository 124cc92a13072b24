"""Find what must never be remembered: card numbers, passwords, keys and resident registration numbers.

Every pattern looks only a bounded way around, so the time taken is linear in the text.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from uptier.memory import passwords
from uptier.memory.prose import Span, plain, sentences

_SPOKEN_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SPOKEN = re.compile(
    r"\b(?:{0})(?:[ ,-]{{1,2}}(?:{0})\b){{3,}}".format("|".join(_SPOKEN_DIGITS)), re.I | re.A
)
_NUMBER = re.compile(r"(?<![\dA-Za-z])\d++(?:(?:[\s._/-]{1,3}|, ?(?=\d{4}))\d++)*(?![A-Za-z]{2}|[a-f]\d)")
_CARD = re.compile(r"(?:[459]\d|2[2-7]|35)\d{14}|6\d{15,18}|4\d{18}|3[47]\d{13}|3[068]\d{12}")
_CARD_GROUPINGS = ((14,), (15,), (16,), (19,), (4, 4, 4, 4), (4, 6, 5), (4, 6, 4))
_CARD_WORD = re.compile(r"(?<![a-z])(?:(?:master)?cards?|visa|amex|cc)(?![a-z])|카드", re.I)
_RESIDENT = re.compile(
    r"(?<![\dA-Za-z])(?<!\d\.)\d\d([ ./-]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])"
    r"[\s./_-]{0,3}[1-8]\d{6}(?![\dA-Za-z])"
)
_RESIDENT_WORD = re.compile(r"주민 ?(?:등록)? ?번호|민번|외국인 ?등록|resident (?:reg|id|n)|\brrn", re.I)
_NAMED_OTHERWISE = re.compile(
    r"(?:order|invoice|tracking|serial|account|isbn|imei|barcode|timestamp|corporate registration"
    r"|(?:library|membership|loyalty|student|employee|sim|insurance) card|(?:도서관|회원|멤버십|적립) ?카드"
    r"|주문|송장|계좌|일련|바코드|법인 ?등록) ?(?:id|number|no\.?|번호)?(?: is| was|[은는이가])?[ :#]*$",
    re.I,
)
_CONTEXT_CHARS = 40

_SHAPES = {
    "a private key": re.compile(
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?s:.*?)(?:-----END|\Z)|AGE-SECRET-KEY-\w+|PuTTY-User-Key-File"
    ),
    "credentials in a URL": re.compile(
        r"://[^\s/:@]{0,100}:(?![<${*])[^\s/@]{1,200}@"
        r"|[?&](?:\w{0,20}(?:token|secret|password|api_?key)|key|sig|pwd)=[\w%.+-]{8,}"
        r"|hooks\.slack\.com/services/[\w/]{20,}",
        re.I,
    ),
    "an API key": re.compile(
        r"(?<![\w-])(?:(?:sk-|[sr]k_(?:live|test)_|(?:test|live)_sk_|gh[pousr]_|github_pat_|glpat-"
        r"|xox[a-z]-|xapp-|hf_|npm_|pypi-|whsec_|gsk_|xai-|ya29\.|SG\.)(?=[\w-]{0,60}[\dA-Z])[\w.-]{16,}"
        r"|A[KS]IA[A-Z\d]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}+\.[\w.-]{8,}"
        r"|(?:[Bb]earer|Authorization: Basic) (?=[\w.+/-]{0,60}[\d=])[\w.+/=-]{12,})",
        re.ASCII,
    ),
}
_LONG_TOKEN = re.compile(r"(?<![\w+/.=-])[A-Za-z\d][\w+/-]{31,}", re.ASCII)
_WORD = re.compile(r"[a-z\d]{4,}|[가-힣]{2,}")


def find_secret(text: str) -> str | None:
    """The kind of secret that `text` holds, such as "a password", for a refusal. It never quotes it."""
    return next((kind for kind, _ in _secrets(plain(text))), None)


def without_secrets(text: str, *, source: str = "") -> str:
    """`text`, made plain, less each sentence that holds a secret or repeats a word of one.

    If it is an extract from `source`, a secret that is only recognised there counts too.
    """
    text, source = plain(text), plain(source)
    is_secret = bytearray(len(text))
    words = {word for _, span in _secrets(source) for word in _WORD.findall(source[slice(*span)].lower())}
    for _, (start, end) in _secrets(text):
        is_secret[start:end] = b"\1" * (end - start)
        words.update(_WORD.findall(text[start:end].lower()))
    return "".join(
        text[start:end]
        for start, end in sentences(text)
        if not any(is_secret[start:end]) and words.isdisjoint(_WORD.findall(text[start:end].lower()))
    )


def _secrets(text: str) -> Iterator[tuple[str, Span]]:
    text = _SPOKEN.sub(_as_digits, text)
    for kind, shape in _SHAPES.items():
        yield from ((kind, match.span()) for match in shape.finditer(text))
    yield from _numbers(text)
    yield from passwords.disclosed(text)
    yield from (("an API key", match.span()) for match in _LONG_TOKEN.finditer(text) if _is_random(match[0]))


def _as_digits(spoken: re.Match[str]) -> str:
    """Padded to the length of the words, so that places in the text stay as they were."""
    digits = (str(_SPOKEN_DIGITS.index(word)) for word in re.findall("[a-z]+", spoken[0].casefold()))
    return "".join(digits).ljust(len(spoken[0]))


def _numbers(text: str) -> Iterator[tuple[str, Span]]:
    def before(match: re.Match[str]) -> str:
        return text[max(match.start() - _CONTEXT_CHARS, 0) : match.start()]

    for match in _RESIDENT.finditer(text):  # those issued since October 2020 have no checksum to test
        if not _NAMED_OTHERWISE.search(before(match)):
            yield "a resident registration number", match.span()
    for match in _NUMBER.finditer(text):
        groups = re.findall(r"\d+", match[0])
        length = sum(map(len, groups))
        if length < 7 or _NAMED_OTHERWISE.search(before(match)):
            continue
        around = before(match) + text[match.end() : match.end() + _CONTEXT_CHARS]
        if length in (7, 13) and _RESIDENT_WORD.search(around):  # the last seven digits are the secret part
            yield "a resident registration number", match.span()
        elif (13 <= length <= 23 and _CARD_WORD.search(around)) or _holds_a_card(groups):
            yield "a card number", match.span()


def _holds_a_card(groups: list[str]) -> bool:
    """In any grouping if it stands alone, and in a usual one among other numbers, such as its expiry."""
    if groups[0] == "0":  # a decimal fraction
        return False
    lengths = tuple(map(len, groups))
    usual = (
        groups[at : at + len(grouping)]
        for at in range(len(groups))
        for grouping in _CARD_GROUPINGS
        if lengths[at : at + len(grouping)] == grouping
    )
    return any(_is_card("".join(each)) for each in (groups, *usual))


def _is_card(digits: str) -> bool:
    """It has an issuer's prefix and length, and passes Luhn's check."""
    weighted = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return bool(_CARD.fullmatch(digits)) and sum(sum(divmod(each, 10)) for each in weighted) % 10 == 0


def _is_random(token: str) -> bool:
    """Unlike a hash it has both cases of letters, and unlike a name it keeps changing between them."""
    classes = [(char.isdigit(), char.isupper()) for char in token if char.isalnum()]
    return len(set(classes)) == 3 and sum(a != b for a, b in pairwise(classes)) > 0.45 * len(token)
