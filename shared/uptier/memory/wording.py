"""Tell the user's own words from what they pasted, and whether a fact says no more than its quote."""

import re

from uptier.memory.prose import plain, sentences
from uptier.memory.secrets import without_secrets

MAX_TASK_CHARS = 8000
"""A longer task is mostly pasted. It is read only if that part is seen to begin."""
_MAX_OWN_CHARS = 2000

_SET_APART = re.compile(
    r"(```|~~~|\"\"\"|''').*?(?:\1|\Z)|<([\w-]{1,30})>.*?</\2>|^(?:[ \t]*>|    |\t)[^\n]*"
    r"|(?:\"(?=[^\"\s]+\s[^\"\s]+\s)[^\"]+\"|(?<!\w)'(?=\S+ \S+ )(?:[^'\n]|'(?=[a-z])){1,500}'"
    r"|「[^」]{1,500}」)",
    re.S | re.M,
)
_HANDLING = (
    r"\b(?:summari[sz]e|translate|review|proofread|rewrite|edit|classify|analy[sz]e|extract|check|fix|read"
    r"|explain|reply to|respond to|tl;?dr|think of|make of)\b"
    r"|요약|번역|검토|교정|분석|분류|정리|답장|고쳐|다듬|읽어"
)
_MATERIAL = (
    r"\b(?:e-?mail|letter|message|text|document|article|transcript|review|post|note|contract|wrote|said|says)\b"
    r"|메일|편지|메시지|문서|기사|본문|원문|내용"
)
_PASTE_FOLLOWS = re.compile(
    rf"(?:{_HANDLING}|{_MATERIAL})[^\n:.]{{0,60}}:(?![\d/])"
    rf"|(?:{_HANDLING})[^\n]{{0,20}}\b(?:this|these|following|below)\b[^\n]{{0,200}}\n"
    r"|(?:\bthe following|\bbelow|다음 |아래)[^\n]{0,80}?[:\n]|(?:요약|번역|검토|교정|분석)[^\n]{0,12}\n"
    r"|\bhere(?: is|'s| are)\b[^\n]{0,80}?[:\n]"
    r"|^(?=(?:from|to|subject|보낸 ?사람|제목) ?:|dear |[-=_]{3})",
    re.I | re.M,
)
_PASTE_PRECEDES = re.compile(
    rf"(?:{_HANDLING})[^\n.]{{0,30}}\babove\b|(?<![가-힣])(?:위의?|상기) [^\n.]{{0,30}}(?:{_HANDLING})"
    rf"|(?<=\n)(?:please |can you |이 ?[^\n.]{{1,12}})?(?:{_HANDLING})"
    r"(?: (?:this|it|that|these)\b[^\n:]{0,40}|[가-힣 ]{0,8}\W{0,3})\Z",
    re.I,
)
_TO_KEEP = re.compile(r"\bremember\b|\babout me\b|\bmy preferences\b|기억해", re.I)

STANDING = re.compile(
    r"\b(?:always|never|whenever|from now on|going forward|in (?:the )?future|by default|every time|call me"
    r"|(?:all|every) (?:of )?(?:your |my )?(?:answer|repl|response|report)\w*)\b"
    r"|항상|언제나|앞으로|이제부터|지금부터|매번|절대|무조건|기본적으로|때마다|불러|(?<![가-힣])늘 ",
    re.I,
)
PERSONAL = re.compile(r"\b(?:i|me|my|mine)\b|(?<![가-힣])(?:[나저][는도의를]|[내제]가?|난|전) ", re.I)
COLLECTIVE = re.compile(
    r"\b(?:company|firm|team|office|department|organi[sz]ation|staff|employees|everyone|policy|fiscal"
    r"|knowledge base)\b|회사|당사|사내|전사|부서|팀|직원|규정|정책|회계|지식 ?베이스",
    re.I,
)
_ABOUT_ONESELF = re.compile(
    r"\b(?:i(?:'m| am) (?:an?|based|from|allergic|vegetarian|vegan)|my (?:\w+ ){1,2}is"
    r"|(?:i|we) (?:\w+ )?(?:live|work|prefer|like|love|hate|dislike|use|moved|decided))\b"
    r"|(?<![가-힣])(?:[나저]는|[내제] \S+[은는]) |선호|좋아해|싫어해|이사했|기로 했",
    re.I,
)

_POLITE = re.compile(r"\b(?:can|could|would|will) you\b|줄래|줄 수|주실|주시겠", re.I)
_BREAK = re.compile(r"[.,;:!?](?:\s|$)|\n| but | and |(?<=[가-힣][고데만]) (?!있|싶|않)|$")
_TERM = re.compile(r"\d+(?:[.,]\d+)*|[가-힣]+|[^\W\d_가-힣]+")
_NEGATION = re.compile(
    r"\b(?:not|no|never|cannot|without|avoid\w*|stop\w*|dont)\b|n't|않|없|아[니닌닙]|말[고아라것]|금지"
    r"|(?<![가-힣])(?:안|못|말) |지 ?마",
    re.I,
)
_FILLER = re.compile(
    r"users?|i|me|my|we|our|you|your|they|them|their|he|she|his|her|it|its|s|m|t|ve|re|an?|the|this|that|am|is"
    r"|are|be|been|do|does|don|doesn|not|has|have|to|of|in|on|at|for|as|by|with|and|should|must|please|now"
    r"|wants?|prefers?|asks?|assistant|(?:사용자|유저|선호|원[하한함해]|있|않|것)\w*|[한된이]다|함|임"
    r"|[은는이가을를에의로와과도]|으로|에서|입니다"
)
_ENGLISH_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s|ies|ied|y)$|(?<=us)(?:ing|ed|es|e)$")
_KOREAN_ENDING = re.compile(
    r"(?<=.)(?:[하한해합함했할][가-힣]*|입니다|이에요|예요|이야|이다|[습는]니?다|에서는?|에게|으로|[어아]요?"
    r"|[은는이가을를에의로와과도만고다야요기음지])$"
)
_IRREGULAR = {"산": "살", "삽니": "살", "사": "살", "쓴": "쓰", "써": "쓰", "써줘": "쓰", "씁니": "쓰"}


def own_words(task: str) -> str:
    """What the user says in a task, less secrets and whatever is quoted or handed over to be worked on."""
    text = _SET_APART.sub(" ", plain(task[:MAX_TASK_CHARS])).strip()
    leads = (
        each for each in _PASTE_FOLLOWS.finditer(text) if not _TO_KEEP.search(_from_sentence_start(each))
    )
    if lead := next(leads, None):
        text = text[: lead.end()]
    elif len(task) > MAX_TASK_CHARS:
        return ""
    if request := _PASTE_PRECEDES.search(text):
        text = text[request.start() :]
    text = without_secrets(text, source=task[:MAX_TASK_CHARS])
    return text[: max((end for _, end in sentences(text) if end <= _MAX_OWN_CHARS), default=0)].strip()


def _from_sentence_start(match: re.Match[str]) -> str:
    return re.split(r"[.\n]", match.string[: match.start()])[-1] + match[0]


def plainly_lasting(words: str) -> str:
    """Only the sentences whose very wording says that they outlast the task."""
    each = (words[start:end] for start, end in sentences(words))
    marks = (STANDING, _ABOUT_ONESELF, _TO_KEEP)
    return "".join(one for one in each if "?" not in one and any(mark.search(one) for mark in marks)).strip()


def clause_of(quote: str, words: str) -> str | None:
    """The whole clause that is quoted, so that a "not" beside the quote is seen. None in a question."""
    pattern = r"\s+".join(map(re.escape, plain(quote).strip(" \n\"'.,!?").split()))
    found = pattern and re.search(rf"(?<![A-Za-z\d]){pattern}(?![A-Za-z\d]|[.,]\d)", words, re.I)
    if not found:
        return None
    start = max((each.end() for each in _BREAK.finditer(words) if each.end() <= found.start()), default=0)
    end = _BREAK.search(words, found.end())
    assert end  # at the latest where the words do
    clause = words[start : end.start()]
    return clause if "?" not in end[0] or (_POLITE.search(clause) and STANDING.search(clause)) else None


def sentence_with(clause: str, words: str) -> str:
    start = words.index(clause)
    return "".join(words[a:b] for a, b in sentences(words) if a < start + len(clause) and b > start)


def follows_from(fact: str, clause: str) -> bool:
    """Each word and number of the fact is in the clause, and both deny or neither does."""
    said = terms(fact)
    return bool(said) and said <= terms(clause) and _denies(fact) == _denies(clause)


def terms(text: str) -> set[str]:
    """The words that carry meaning, without their endings."""
    words = (word for word in _TERM.findall(plain(text).lower()) if not _FILLER.fullmatch(word))
    stems = (_KOREAN_ENDING.sub("", _ENGLISH_ENDING.sub("", word)) for word in words)
    return {_IRREGULAR.get(stem, stem) for stem in stems}


def _denies(text: str) -> bool:
    return bool(_NEGATION.search(plain(text)))
