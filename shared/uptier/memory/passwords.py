"""Find the secrets that only their context gives away: a password, PIN or key that a sentence discloses.

A label such as "password" is innocent by itself. It discloses something if a token that looks like a secret
stands near it, or if the sentence says what it is in words that do not merely describe it.
"""

import re
from collections.abc import Iterator

from uptier.memory.prose import Span

_REACH_CHARS = 80

_PASSWORD = re.compile(
    r"(?<!\d)pass ?(?:word|phrase|code)s?(?![a-z])|(?<![a-z])(?:passwd|pwd|pw|p/w)(?![a-z])"
    r"|(?<![a-z])(?<!boarding )(?<!season )(?<!parking )(?<!bus )(?<!rail )(?<!gym )(?<!day )"
    r"pass(?= ?[:=]| is \w*\d)|\b(?:seed|recovery|secret) (?:phrase|words?\b)"
    r"|비밀 ?번호|비번|패스 ?워드|패스 ?코드|암호(?![화학문자])",
    re.I,
)
_LOGIN = re.compile(
    r"\b(?:login|credentials)(?=(?: (?:for|to|at|on)(?: [\w.'-]+){1,4}?)?(?::| is | are ))"
    r"|\b(?:sign|log)(?:s|g?ed)? ?[io]n(?:to)?(?: [\w.'-]+){0,4}? (?:with|using)\b|로 로그인",
    re.I,
)
_PIN = re.compile(
    r"(?<![a-z])(?:(?-i:PINs?)|pin(?= ?(?:[:=#]|\d{4}|is\b|was\b|number|code|[은는번]))|otp"
    r"|(?:(?<=my )|(?<=card )|(?<=atm )|(?<=bank ))pin)(?![a-z])"
    r"|\b(?:door|gate|garage|alarm|access|unlock|verification|recovery|backup|2fa"
    r"|atm|debit card|lock|locker|safe) codes?"
    r"|\b(?:safe|lock) combination"
    r"|\b(?:code|combination) (?:to|for|of) (?:unlock|open|(?:my|the|our) (?:\w+ )?"
    r"(?:door|gate|garage|alarm|safe|lock|locker|phone|atm|card)\b)"
    r"|\b(?:unlocks?(?: [\w'-]+){1,3}?"
    r"|opens? (?:my|the|our) (?:\w+ )?(?:door|safe|lock|locker)) (?:with|using)\b"
    r"|잠금 ?(?:해제|번호)"
    r"|핀 ?(?:번호|코드)|(?<![가-힣])핀[은이]|인증 ?번호|(?:도어락|현관|금고|보안 ?카드) ?번호",
    re.I,
)
_CVC = re.compile(
    r"(?<![a-z])(?:cv[cv]2?|security code|back of (?:\w+ ){1,2}card)(?![a-z])"
    r"|보안 ?(?:코드|번호)|카드 ?뒷?[뒤면]",
    re.I,
)
_KEY = re.compile(
    r"(?:api|access|secret|private|licen[cs]e|signing|encryption|auth)[ _-]?key|(?<![a-z])(?:token|secret)\b"
    r"|(?<![a-z])key(?= ?[:=]| is )|(?:api|액세스|엑세스|시크릿|비밀|인증|개인) ?키|토큰|시크릿|authenticat",
    re.I,
)

_TOKEN = re.compile(r"[A-Za-z\d!@#$%^&*][!#-&*+\--9?-Z^_a-z~]*")
_CODE = re.compile(r"(?<![\w,.$#-])\d(?:[ -]?\d){2,7}(?![\w%]|[,.-]\d)", re.ASCII)
_UNIT = re.compile(
    r" ?(?:(?:char|digit|bit|byte|day|hour|minute|second|time|user|iteration|round|attempt|employee|won)"
    r"|자리|글자|[자개회번년월원명초분건]|일(?!거|걸)|시간|비트)",
    re.I,
)
_ORDINARY = re.compile(
    r"\d+-?(?:char\w*|digits?|bits?|days?|hours?|months?|factor|st|nd|rd|th|[ap]m|fa|password|[kmg]b?|\+)"
    r"|(?:sha|aes|rsa|md|argon|pbkdf|fido|oauth|iso|soc|sp|tls|wpa|base|utf|auth|ec|[hr]s|[a-z])-?\d[\d.-]*(?:id)?"
    r"|(?-i:[A-Z]{2,6})-\d+|(?:19|20)\d\d(?:[./-]\d\d?){0,2}|\d{1,3}(?:[.-]\d{1,3})+|\d{2,4}-\d{3,4}-\d{4}"
    r"|(?-i:[a-z][a-z_-]+(?:/[a-z\d_=-]{1,16})+/?)|[\w.-]+(?:/[\w.=-]+)+\.[a-z]{2,7}"
    r"|\d{4}-\d{4}|[\w.+-]+@[\w-]+\.[\w.]+|[\w.-]+\.[a-z]{2,4}(?:/.*)?|[$#]\d+|\d+%|[*x]+|800-\d+[a-z]|\$[A-Z_]+",
    re.I,
)
_EXTENSION_BEFORE = re.compile(r"(?:\bext(?:ension|\.)|내선) $", re.I)
_YEAR = re.compile(r"(?:19|20)\d\d")
_YEAR_BEFORE = re.compile(r"\b(?:in|since|from|until|by|of|before|after) $", re.I)

_LINKS = (
    r"a|an|the|my|our|your|his|her|their|its|it|this|that|these|those|i|we|you|they|he|she|what|whatever"
    r"|which|who|where|when|how|in|on|at|to|for|of|by|with|without|from|under|as|and|or|but|so|if|because"
    r"|than|not|no|never|only|also|too|very|is|are|was|be|being|been|must|should|can|will|every|each|all"
    r"|some|something|any|one|more|less|about|between|after|before|within|per|enough|again|now|here|there"
    r"|least|up|like|over|inside|behind|via|part|none|nothing|going|use|please|today|yesterday|last"
)
_QUALITIES = (
    r"\w+(?:ed|able|ible)|kept|sent|set|reset|known|unknown|written|hidden|forgotten|lost|stolen|given|held"
    r"|shown|chosen|weak|strong|short|long|longer|shorter|wrong|right|correct|incorrect|valid|invalid|safe"
    r"|secure|insecure|private|confidential|mandatory|optional|essential|unique|random|complex|simple|easy|hard"
    r"|old|new|empty|blank|missing|due|different|same|good|bad|fine|important|necessary|temporary|expiring"
    r"|case[ -](?:in)?sensitive|alphanumeric|numeric|protection|authentication|login|managers?|polic(?:y|ies)"
    r"|rotation|hashing|resets?|rules?|changes?|prompts?|1password|bitwarden|lastpass|keepass|bcrypt"
    r"|(?-i:secret)|critical|crucial|vital|compulsory|sensitive|personal|obsolete|stale|annoying|working"
)
_DESCRIPTION = re.compile(
    rf"(?:(?:{_LINKS})(?![\w-])|minimum|maximum|\d{{1,3}}\b[ +-]*(?:to \d+ )?[a-z]|\w+ly (?:{_QUALITIES})\b"
    rf"|(?:{_QUALITIES})(?: \w+ly)?(?: ?(?:[.,;!?)\n]|$)| (?:{_LINKS}|\d+)\b)|[<${{*]|\w+ (?:char|digit))",
    re.I,
)
_OF_WHAT = (
    r"(?: (?:for|to|of|on|at|in|i|we|that)\b(?: (?!is\b|was\b)[\w.@'-]+){1,5}?| (?:here|there|now|today)"
    r"|,[^,.\n]{1,40},|[^,.\n]{0,30}[,.;] it)?"
)
_IS = re.compile(
    rf"(?:['\"]? ?(?:[:=]+|->| - )|{_OF_WHAT}(?::|'s| is:?| was| (?:will|happens to|used to) be"
    r"| (?:is |was |has been )?"
    r"(?:set|changed|reset) to))\s{0,4}(?:(?:now|still|just|simply|currently|always|actually|literally) )?",
    re.I,
)
_SET_BEFORE = re.compile(r"\b(?:set|changed?|reset|updated?) (?:[\w'-]+ ){0,3}$", re.I)
_SET_AFTER = re.compile(rf"{_OF_WHAT} (?:to|as) ", re.I)
_WITH_BEFORE = re.compile(
    r"\b(?:with|using|use|and|enter|type|(?:user ?(?:name)?|id|login):? \S+) (?:the )?$", re.I
)
_VALUE = re.compile(r"[^\s.,;?]{3}[^\n,;]{0,60}?(?=[,;\n]|[.!?](?:\s|$)|$)|[^\s.,;?]{3,}")
_ENDS_CLAUSE = re.compile(rf" [a-z]{{4,}}(?=[.,;!\n]|$| (?:{_LINKS})\b)", re.I)
_QUOTED = re.compile(r"[은는이가을를]?[ :]{0,3}(['\"`「])[^\n'\"`」]{3,80}['\"`」]")
_NAMED_FIRST = re.compile(
    r"(?:\b(?:use[sd]?|using|go with|chose|set|picked) (?P<used>[^\n.,]{3,40}) (?:as|for)"
    r"|(?P<said>\S{3,40}) is)"
    r" (?:my|the|our|his|her|their|a) (?:[\w'-]+ ){0,2}$|(?P<korean>[!-~]{4,40})[이가] (?:\S{1,10} ){0,2}$",
    re.I,
)
_IS_NOT_A_NAME = re.compile(
    r" (?:polic|manager|rule|vault|reset|hash|length|field|hint)| ?(?:관리|정책|규칙)", re.I
)

_KOREAN_VALUE = re.compile(
    r"(?:[은는이가을를도]|:)?\s{0,3}(?:(?:그냥|이제|지금|항상|영어로|한글로) )?"
    r"(?P<value>[!-~]{3,40}|(?:[가-힣]{1,12} )?[가-힣]{2,20}?) ?"
    r"(?:(?:이야|야|입니다|이다|이에요|예요|이예요|임|이었어|였어)(?=[.!~,\n]|$)|이고|인데|이니까|이?라고"
    r"|으?로 (?:바꿨|바꿔|변경|설정|했|해[뒀놨줘]|정했)|(?<=[!-~] )(?:기억|저장)|(?<=[!-~])$)"
)
_KOREAN_DESCRIPTION = re.compile(
    r"(?:필수|선택|비밀|기밀|이상|이하|이내|금지|원칙|정책|규칙|규정|문제|대상|조합|정보|사항|자리|글자|숫자|영문|문자|자동"
    r"|수동|무엇|어디|그대로|만료|예정|상태|불가|가능|필요|책임|담당|관리자|주기|개월|기본값|생일|아니|[적중것거걸뭐때새])$"
    r"|(?:(?:변경|관리|보호|보관|설정|갱신|교체|입력|포함|복잡|안전|암호화|사용|기억|조심|말|안 )[해돼]"
    r"|바꿔|길어|있어|없어|달라|지켜|외워|숨겨|[이되]어|[하되]기)$"
)


def disclosed(text: str) -> Iterator[tuple[str, Span]]:
    """The kind and place of each secret that `text` gives a label."""
    for label in _PASSWORD.finditer(text):
        yield from (("a password", span) for span in _spelt_out(label))
    for label in (*_PASSWORD.finditer(text), *_LOGIN.finditer(text)):
        yield from (("a password", each.span()) for each in _near(label, _TOKEN) if _is_odd(each, 4))
    for kind, labels, fewest in (("a PIN", _PIN, 4), ("a card's security code", _CVC, 3)):
        for label in labels.finditer(text):
            yield from ((kind, each.span()) for each in _near(label, _CODE) if _is_code(each, fewest))
    for label in _KEY.finditer(text):
        yield from (("an API key", each.span()) for each in _near(label, _TOKEN) if _is_key(each, label))


def _near(label: re.Match[str], shape: re.Pattern[str]) -> Iterator[re.Match[str]]:
    start, end = max(label.start() - _REACH_CHARS // 2, 0), label.end() + _REACH_CHARS
    for match in shape.finditer(label.string, start, end + _REACH_CHARS):
        is_the_label = label.start() <= match.start() and match.end() <= label.end() + 1
        if match.start() < end and not is_the_label and not (start and match.start() == start):
            yield match


def _is_odd(match: re.Match[str], shortest: int) -> bool:
    """No word, date, measure or well-known name looks like this."""
    token = match[0].rstrip(".?!-")
    if token.isdigit():
        return _is_code(match, shortest)
    is_mixed = re.search(r"\d|[A-Za-z][!@#$%^*]+[A-Za-z]|[@#$%^]$", token)
    return len(token) >= shortest and bool(is_mixed) and not _ORDINARY.fullmatch(token)


def _is_code(match: re.Match[str], fewest_digits: int) -> bool:
    text, code = match.string, match[0].rstrip(".?!-")
    before = text[max(match.start() - 12, 0) : match.start()]
    is_year = _YEAR.fullmatch(code) and _YEAR_BEFORE.search(before)
    is_explained = is_year or _EXTENSION_BEFORE.search(before) or _UNIT.match(text, match.end())
    return sum(map(str.isdigit, code)) >= fewest_digits and not is_explained


def _is_key(match: re.Match[str], label: re.Match[str]) -> bool:
    """Words such as "token" and "secret" are common, so a short value counts only right after one."""
    assigned = _IS.match(label.string, label.end()) or _KOREAN_VALUE.match(label.string, label.end())
    if assigned and label.end() <= match.start() <= assigned.end() + 1:
        return _is_odd(match, 8) or (len(match[0]) >= 20 and match[0].rstrip(".").isalpha())
    return _is_odd(match, 16) and sum(map(str.isdigit, match[0])) > 2


def _spelt_out(label: re.Match[str]) -> Iterator[Span]:
    """Where the sentence says what the password is, though that be in ordinary words."""
    text, end = label.string, label.end()
    start = max(label.start() - _REACH_CHARS, 0)
    if quoted := _QUOTED.match(text, end):
        yield quoted.span()
    if (korean := _KOREAN_VALUE.match(text, end)) and not _describes(korean["value"]):
        yield korean.span("value")
    if label[0].lower() == "passwords":
        return
    link = _IS.match(text, end) or (
        _SET_BEFORE.search(text, start, label.start()) and _SET_AFTER.match(text, end)
    )
    if link and (quoted := _QUOTED.match(text, link.end())):
        yield quoted.span()
    if link and (value := _VALUE.match(text, link.end())) and not _describes(value[0]):
        yield value.span()
    word = _WITH_BEFORE.search(text, start, label.start()) and _ENDS_CLAUSE.match(text, end)
    if word and not _describes(word[0].strip()):
        yield word.span()
    named = not _IS_NOT_A_NAME.match(text, end) and _NAMED_FIRST.search(text, start, label.start())
    if named and named.lastgroup and not _describes(named[named.lastgroup]):
        yield named.span(named.lastgroup)


def _describes(value: str) -> bool:
    if value.isascii():
        return bool(_DESCRIPTION.match(value))
    return bool(
        _DESCRIPTION.match(value) or _KOREAN_DESCRIPTION.search(value.rstrip(".")) or _is_a_rule(value)
    )


def _is_a_rule(value: str) -> bool:
    """In Korean: "12자 이상", "90일마다 변경"."""
    number = re.search(r"\d+", value)
    return bool(number and _UNIT.match(value, number.end()))
