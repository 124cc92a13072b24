"""Whether two facts are about the same thing, so that one may be a later version of the other."""

import re
from dataclasses import dataclass
from functools import lru_cache

from uptier.memory.terms import terms

_LIKING = "<liking>"
_TOPICS = {  # a change is often told in other words than the fact was, or in the other language
    "<home>": r"liv|lived|moved|relocated|resid|based|home?|살|사|이사.*|거주.*|집",
    "<job>": r"work|job|joined|employer|quit|다[녀니닌닙].*|(?:이직|입사|퇴사|근무).*|직장",
    "<name>": r"nam|call|called|이름|불러.*",
    "<car>": r"driv|car|차|자동차",
    "<diet>": r"eat|vegetarian|vegan|meat|채식.*|비건|고기|먹",
    "<drink>": r"drink|마[셔시신십].*",
    "<answer>": r"answer|repl|respond|respons|답|답변|대답|응답",
    "<tongue>": r"english|korean|japanes|chines|french|german|spanish|영|영어|한국|한국어|일본어|중국어",
    "<length>": r"brief|briefl|short|concis|long|detail|detailed|짧게|길게|간결|간단히?|자세히?",
    "<register>": r"formal|casual|polit|존댓말|반말",
    _LIKING: r"lik|lov|prefer|hat|dislik|favou?rit|좋아?|싫어?|선호",
}
_ONE_AT_A_TIME = frozenset({"<home>", "<job>", "<car>", "<name>"})
_MAX_VALUE_WORDS = 3
_TOPIC_PATTERNS = {topic: re.compile(pattern) for topic, pattern in _TOPICS.items()}
_BESIDE_THE_POINT = frozenset(
    terms(
        """always never ever not no longer anymore any more now currently recently just new these days instead
        actually from this that should must can what where which who when how
        항상 언제나 절대 앞으로 앞으로는 이제 이제는 이제부터 지금 지금은 요즘 요즘은 현재 최근에
        새 안 못 더"""
    )
)
_RETRACTION = re.compile(
    r"\b(?:no longer|any ?more|stop|no need|(?:don't|do not) (?:need|have) to|never mind|forget|cancel)\b"
    r"|더 ?이상|그만|취소|필요 ?없|(?:않아|안 ?\w+)도 (?:돼|된|됩|괜찮)",
    re.I,
)
_CHANGE = re.compile(r"\b(?:now|instead|these days|changed|switched)\b|이제|지금은|요즘|대신|바[꿨뀌]", re.I)


@dataclass(frozen=True, slots=True)
class Subjects:
    """What a text speaks of, whether or not it denies it, and whenever it holds."""

    words: frozenset[str]
    first: str | None

    @classmethod
    def of(cls, text: str) -> "Subjects":
        words = [_topic(term) for term in terms(text) if term not in _BESIDE_THE_POINT]
        return cls(frozenset(words), words[0] if words else None)

    def likeness(self, other: "Subjects") -> float:
        return len(self.words & other.words) / (len(self.words | other.words) or 1)

    def resembles(self, other: "Subjects") -> bool:
        """They differ in little more than a value, as "I live in Seoul" and "I moved to New York" do."""
        shared = self.words & other.words
        has_one_theme = shared and (self.first == other.first or shared & _ONE_AT_A_TIME)
        value_words = max(len(self.words), len(other.words)) - len(shared)
        return 3 * self.likeness(other) >= 1 or (bool(has_one_theme) and value_words <= _MAX_VALUE_WORDS)

    def answers(self, asked: "Subjects") -> bool:
        """It names something that is asked about, and of which a person has one at a time."""
        return bool(self.words & asked.words & _ONE_AT_A_TIME)


@lru_cache(maxsize=65_536)
def _topic(term: str) -> str:
    return next((topic for topic, pattern in _TOPIC_PATTERNS.items() if pattern.fullmatch(term)), term)


def bears_on(new: str, old: str) -> bool:
    """They share a subject. One liking says nothing of another, unless it is told as a change."""
    shared = Subjects.of(new).words & Subjects.of(old).words
    return bool(shared if retracts(new) or _CHANGE.search(new) else shared - {_LIKING})


def retracts(text: str) -> bool:
    return bool(_RETRACTION.search(text))
