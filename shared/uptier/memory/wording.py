"""Tell the user's own words from what they pasted, and find the sentence that a quote comes from."""

import re
from typing import NamedTuple

from uptier.memory.prose import plain, sentences
from uptier.memory.secrets import without_secrets
from uptier.memory.standing import is_conditional, is_standing

MAX_TASK_CHARS = 8000
"""A longer task is mostly pasted. It is read only if that part is seen to begin."""
_MAX_OWN_CHARS = 2000
_GAP = "[omitted]"

_BLOCK = re.compile(
    r"(```|~~~|\"\"\"|''').*?(?:\1|\Z)|<([\w-]{1,30})>.*?</\2>|^(?:[ \t]*>|    |\t)[^\n]*", re.S | re.M
)
_QUOTATION = re.compile(
    r"\"(?=[^\"\s]+\s[^\"\s]+\s)[^\"]+\"|(?<!\w)'(?=\S+ \S+ )(?:[^'\n]|'(?=[a-z])){1,500}'|「[^」]{1,500}」"
)
_GAP_ALONE = re.compile(rf"(?:^|(?<=[.!?]))(?:\s*{re.escape(_GAP)})+(?=\n|$)")
_RUNS_ON = re.compile(rf"(?<=[,:]) *\n(?![-*\d\n])|\n\s*(?={re.escape(_GAP)})")
_HANDLING = (
    r"\b(?:summari[sz]e|translate|review|proofread|rewrite|edit|classify|analy[sz]e|extract|check|fix|read"
    r"|explain|reply to|respond to|tl;?dr|think of|make of)\b"
    r"|요약|번역|검토|교정|분석|분류|정리|답장|고쳐|다듬|읽어"
)
_MATERIAL = (
    r"\b(?:e-?mail|letter|message|text|document|article|transcript|review|post"
    r"|note(?<!^note)(?<!please note)|contract|wrote|said|says)\b"
    r"|메일|편지|메시지|문서|기사|본문|원문|내용"
)
_PASTE_FOLLOWS = re.compile(
    rf"(?:{_HANDLING}|{_MATERIAL})[^\n:.]{{0,60}}:(?![\d/])"
    rf"|(?:{_HANDLING})[^\n]{{0,20}}\b(?:this|these|following|below)\b[^\n]{{0,200}}\n"
    r"|(?:\bthe following|\bbelow|다음 (?![주달해])|아래)[^\n]{0,80}?[:\n]"
    r"|(?:요약|번역|검토|교정|분석)[^\n]{0,12}\n"
    r"|\bhere(?: is|'s| are)\b[^\n]{0,80}?[:\n]"
    r"|^(?=(?:from|to|subject|보낸 ?사람|제목) ?:|dear |[-=_]{3})",
    re.I | re.M,
)
_PASTE_PRECEDES = re.compile(
    rf"(?:{_HANDLING})[^\n.]{{0,30}}\babove\b|(?<![가-힣])(?:위의?|상기) [^\n.]{{0,30}}(?:{_HANDLING})"
    rf"|(?<=\n)(?:please |can you |이거 ?|이 ?(?:글|{_MATERIAL})\w? )?(?:{_HANDLING})"
    rf"(?: (?:this|it|that|these)(?: (?:{_MATERIAL}|in|into|to|for|please)\b[^\n:]{{0,40}})?|[가-힣 ]{{0,8}})"
    r"\W{0,3}\Z",
    re.I,
)
_POINTS_AT_A_PASTE = re.compile(r"(?<!like )\b(?:this|these|following|below)\b|다음|아래", re.I)
_TO_KEEP = re.compile(
    r"\bremember\b|\babout me\b|\b(?:my|a|the|one) (?:rules?|preferences?|thing|situation) ?:|기억해", re.I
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

_REQUEST = re.compile(
    r"(?:[,;]| -| so| and| but)+ (?=(?:what|how|(?:which|where|who) (?:\w+ )?(?:should|can|do)|any|please"
    r"|suggest|recommend|find|(?:tell|give|help) me"
    r"|(?:can|could|would|should|do|is|are) (?:you|i|we|there))\b)"
    r"| (?=(?:what|how|where) (?:should|can|do) i\b)"
    r"|(?:(?<=[인는은한]데)|(?<=니까)|(?<=[라어아해여]서)),? (?=.*(?:\?|줘|주세요)\W*$)",
    re.I,
)
_FIRST_PERSON = re.compile(r"(?:\w+[,!] )?(?:i|my|we|our)\b|[가-힣]", re.I)
_AND_I = re.compile(r",? and (?=(?:i|my|we|our)\b)", re.I)
_SUPPOSED = re.compile(r"\b(?:if|when|wish|said|says|think|thinks|suppose|imagine|dreamt?)\b|만약", re.I)


class Source(NamedTuple):
    """Where a quote comes from."""

    sentence: str
    claim: str
    """The sentence, less a request or another fact that has no bearing on the quote."""


def own_words(task: str) -> str:
    """What the user says in a task, less secrets and whatever is quoted or handed over to be worked on."""
    text = _QUOTATION.sub(_unless_dictated, _BLOCK.sub(_GAP, plain(task[:MAX_TASK_CHARS])))
    text = _GAP_ALONE.sub("", text).strip()
    if lead := next(filter(_hands_over, _PASTE_FOLLOWS.finditer(text)), None):
        text = text[: lead.end()]
    elif len(task) > MAX_TASK_CHARS:
        return ""
    if (request := _PASTE_PRECEDES.search(text)) and not _is_a_preface(text[: request.start()]):
        text = (f"{_GAP} " if _before(request).strip() else "") + text[request.start() :]
    text = without_secrets(_RUNS_ON.sub(" ", text), source=task[:MAX_TASK_CHARS])
    return text[: max((end for _, end in sentences(text) if end <= _MAX_OWN_CHARS), default=0)].strip()


def _before(match: re.Match[str]) -> str:
    """From the start of its sentence."""
    return re.split(r"[.!?]\s|\n", match.string[: match.start()])[-1]


def _unless_dictated(quotation: re.Match[str]) -> str:
    """A phrase in a standing instruction, such as a signature, is a part of it."""
    is_a_phrase = len(sentences(quotation[0])) == 1
    return quotation[0] if is_a_phrase and _is_a_rule(_before(quotation)) else _GAP


def _hands_over(lead: re.Match[str]) -> bool:
    sentence = _before(lead) + lead[0]
    return not (_TO_KEEP.search(sentence) or _is_a_rule(sentence))


def _is_a_preface(opening: str) -> bool:
    """One instruction on the request's own line is not what "the above" means."""
    return "\n" not in opening and len(sentences(opening)) == 1 and _is_a_rule(opening)


def _is_a_rule(opening: str) -> bool:
    return is_standing(opening) and not _POINTS_AT_A_PASTE.search(opening)


def plainly_lasting(words: str) -> str:
    """Only the sentences whose very wording says that they outlast the task."""
    each = (words[start:end] for start, end in sentences(words))
    return "".join(filter(_plainly_lasts, each)).strip()


def _plainly_lasts(sentence: str) -> bool:
    stated = "".join(_claims(sentence)[:1])
    return is_standing(sentence) or bool(_ABOUT_ONESELF.search(stated) or _TO_KEEP.search(stated))


def source_of(quote: str, words: str) -> Source | None:
    """None if the user did not say it, or only asked it, or if a part of its sentence has been left out."""
    pattern = r"\s+".join(map(re.escape, plain(quote).strip(" \n\"'.,!?").split()))
    quoted = re.compile(rf"(?<![A-Za-z\d]){pattern}(?![A-Za-z\d]|[.,]\d)", re.I)
    if not (pattern and (found := quoted.search(words))):
        return None
    spans = [(start, end) for start, end in sentences(words) if start < found.end() and end > found.start()]
    sentence = " ".join(words[spans[0][0] : spans[-1][1]].split()).rstrip(".!")
    if _GAP in sentence or sentence.endswith(":"):
        return None
    claims = _claims(sentence)
    if claim := next(filter(quoted.search, claims), None):
        return Source(sentence, claim)
    is_only_asked = "?" in sentence and not (claims and found[0].startswith(claims[0]))
    return None if is_only_asked else Source(sentence, sentence)


def _claims(sentence: str) -> list[str]:
    """The parts that hold by themselves. A question has none, unless it opens with a statement."""
    if is_standing(sentence):
        return [sentence]
    opening = _REQUEST.split(sentence)[0]
    is_plain = _FIRST_PERSON.match(opening) and not (_SUPPOSED.search(opening) or is_conditional(opening))
    stated = opening if is_plain else sentence
    if "?" in stated:
        return []
    parts = _AND_I.split(stated)
    return parts if is_plain and all(len(part.split()) > 2 for part in parts) else [stated]
