"""The words of a sentence that carry its meaning, in order and without their endings."""

import re
from functools import lru_cache

from uptier.memory.prose import plain

_WORD = re.compile(r"\d+(?:[.,]\d+)*|[가-힣]+|[^\W\d_가-힣]+|[%$€₩<>+#]|-(?=\d)")
_CANNOT = re.compile(r"\bcan(?:'t|not)\b")
_FILLER = re.compile(
    r"users?|i|me|my|we|our|you|your|it|its|s|m|ve|re|an?|the|am|is|are|be|do|does|has|have|to|of|in|on|at|for"
    r"|as|by|with|and|please|(?:사용자|유저)\w?|[나저][는도의]|[내제]가?|난|있[다어습고]\w*|[한된이]다|함|임"
    r"|[은는이가을를에의로와과도]|으로|에서|입니다"
)
_ENGLISH_ENDING = re.compile(r"(?<=\w{3})(?:ing|es|e|(?<!s)s|ies|y)$|(?<=us)(?:ing|es|e)$|(?<=go)(?:es|ing)$")
_KOREAN_ENDING = re.compile(
    r"(?<=.)(?:[하한해합함][^않못었였마말]*|입니다|이에요|예요|이야|이다|[인는]데|[습는]니?다|에서는?|에게|으로"
    r"|[어아]요?|[은는이가을를에의로와과도고다야요기음지])$"
)
_IRREGULAR = {"산다": "살", "삽니다": "살", "써": "쓰", "써요": "쓰", "써줘": "쓰", "쓴다": "쓰"}


def terms(text: str) -> list[str]:
    """A negation and a past tense stay. Two forms of a word may be missed, so a difference proves nothing."""
    words = _WORD.findall(_CANNOT.sub("can not", plain(text).lower()).replace("n't", " not"))
    return [stem for word in words if (stem := _stem(word))]


@lru_cache(maxsize=65_536)
def _stem(word: str) -> str:
    if _FILLER.fullmatch(word):
        return ""
    return _IRREGULAR.get(word) or _KOREAN_ENDING.sub("", _ENGLISH_ENDING.sub("", word))
