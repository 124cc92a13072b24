"""Signs in its wording that a would-be final answer stops early.

They are read only where the model speaks for itself. That a minor cannot sign is an answer, not giving up.
"""

import re

from uptier.routing.signals.request import Request
from uptier.routing.signals.text import HANGUL, clip, phrases, spaced

_ENDING_CHARS = 350
_CODE = re.compile(r"```.*?```", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|\n\s*")
_DISCLAIMER = (
    r"(?:run|test|execute) (?:it|this|the code)|\w+ (?:legal|financial|investment|tax) advice"
    r"|any (?:\w+ )?(?:error|issue|problem|mistake|bug|gap|typo)"
)
_GIVES_UP = phrases(
    r"(?:i|we)(?:'m|'re| am| are| was| were)? (?:\w+ly )?(?:unable|not able|can(?:no|')t|could(?: no|n')t)"
    rf"(?! (?:to |find )?(?:{_DISCLAIMER}))",
    rf"i (?:wasn't able|(?:do not|don't|did not|didn't) (?:have|know|see|find))(?! (?:{_DISCLAIMER}))",
    r"i(?:'m| am) not sure|i failed|i lack",
    r"i have no (?:\w+ )?(?:access|way|means|idea|information|data|tool)",
    r"unfortunately,? (?:i|we|there|no)\b|(?:beyond|outside) my|not (?:possible for|available to) me",
    r"(?:not|n't) be (?:found|determined|retrieved)|(?:was|were) not found|not enough information",
    "try again later|잠시 후 다시|모르겠|모릅니다|못 찾",
    r"(?:찾을|\w*드릴|가져올|불러올|알|(?:조회|검색|확인|답변|접근|처리|수행)할)"
    r" (?:수|방법)[가는이]? 없[습어었네]",
    r"(?:찾|가져오|불러오|\w*드리|(?:조회|검색|확인|완료|처리|제공)하)지 못[했하합해]",
    r"(?:조회|검색|확인|답변|접근|제공|\w*드리기)[이가은는]? (?:어렵|어려[워운]|불가)",
    r"(?:조회|검색|호출|요청|처리|실행|연결)[에이가]? 실패|(?:오류|문제|에러)가 발생(?:했|하여|해)",
    r"(?:죄송|저는|제가|저에게|실시간).{0,60}?(?:없[습어]|못[했합해]|어렵|불가능)",
)
_COURTESY = phrases(
    r"(?:how|what) (?:else )?(?:can|may) i (?:help|assist|do for) ?[\w ]{0,30}\??",
    r"(?:is there )?anything else[\w' ]{0,50}\??|i(?:'ll| will) be (?:happy|glad|here)",
    r"도와 ?드(?:릴까요\??|리겠습니다|릴게요)",
)
_OFFERS_MORE = phrases(
    r"let me know (?:if|wh|and)|feel free|(?:if|should) you(?: need| want| have| wish|'d like| would like)",
    r"(?:would you like|do you want|shall i) .*\b(?:also|too|as well|more|further)\b",
    r"(?:있으|필요하|원하|궁금하)(?:시면|시다면|면)|언제든|(?:더|추가로|\w+도) .*까요",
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
    r"one moment|please (?:wait|hold)|bear with|your patience|next step",
    r"\w*(?:[하보리]겠습니다|[할볼릴]게요)|잠시만|기다려",
)
_HEDGES = phrases(
    r"assum|it (?:seems|appears|looks like)|probably|perhaps|might\b|however|unclear",
    "것 같|추정|아마|가정|하지만|다만",
)
_UNMADE_CALL = re.compile(r'</?(?:function|tool)|"(?:arguments|parameters)":')
_NAMES_A_LANGUAGE = re.compile("번역|영어|영문|영작|[가-힣]어로|english")
_ENGLISH_PROSE = re.compile(r"\b(?:the|is|are|was|it|you|i) [a-z]+ [a-z]")


def wording_counts(request: Request, lowered: str) -> dict[str, float]:
    prose = _own_words(request, lowered)
    closing = _closing_sentences(prose)
    ending, edges = " ".join(closing), spaced(clip(prose, 900))
    lines = [line for line in prose.splitlines() if len(line) > 15]
    return {
        "gives_up": len(_GIVES_UP.findall(edges)),
        "apologises": bool(_APOLOGY.search(edges)),
        "asks_back": bool(_ASKS_BACK.search(ending)),
        "offers": bool(_OFFERS.search(ending)),
        "promises": bool(_PROMISES.search(closing[-1])),  # an earlier one is kept by what follows it
        "ends_with_question": ending.endswith("?"),
        "breaks_off": not ending or ending.endswith((":", ",", "...", "…")),
        "unmade_call": bool(_UNMADE_CALL.search(lowered[-_ENDING_CHARS:])),
        "hedges": len(_HEDGES.findall(edges)),
        "repeated_lines": len(lines) - len(set(lines)),
        "other_language": _is_in_another_language(request, prose),
    }


def _own_words(request: Request, lowered: str) -> str:
    """Without code, and without the body of a text that was asked for: a letter may apologise or ask."""
    prose = _CODE.sub(".", lowered).strip()
    sentences = _SENTENCE_END.split(prose, 3) if request.writings else []
    return f"{sentences[0]}." if len(sentences) > 3 else prose


def _closing_sentences(prose: str) -> list[str]:
    """As `spaced` text, up to the courtesies that follow an answer."""
    sentences = [spaced(each) for each in _SENTENCE_END.split(prose[-_ENDING_CHARS:])]
    while len(sentences) > 1 and _OFFERS_MORE.search(sentences[-1]):
        sentences.pop()
    return [_COURTESY.sub(".", each).rstrip() for each in sentences]


def _is_in_another_language(request: Request, prose: str) -> bool:
    if HANGUL.search(prose) or not HANGUL.search(request.instruction):
        return False
    return bool(_ENGLISH_PROSE.search(prose)) and not _NAMES_A_LANGUAGE.search(request.instruction)
