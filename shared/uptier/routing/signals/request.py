"""What the user asked for: how much, how hard, and how far it leans on earlier turns."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice

from uptier.routing.signals.text import clip, figures, phrases, spaced

_PART_END = re.compile(
    r"[.?!;, \n](?:(?<=[.?!;,])\s|(?<=\n)|(?<= )(?:and|then|그리고) "
    r"|(?<=[가-힣][하주찾내보잡]고 )|(?<=(?: [찾잡]고|[한은] 뒤) )|(?<=[한은] 다음 ))"
)
_OPENING = r"(?:(?:please|also|then|and|now|first|finally|just|can you|could you|would you|[0-9]\W) ?)*"
_CHANGE_VERBS = (
    "add|append|approve|assign|book|buy|cancel|change|close|create|delete|deploy|edit|email|forward|insert|"
    "invite|message|modify|move|notify|order|pay|post|publish|refund|remove|rename|reply|reschedule|reserve|"
    "save|schedule|sell|send|set|share|submit|transfer|update|upload|write"
)
CHANGE_VERB = re.compile(rf"\b(?:{_CHANGE_VERBS})\b")
_CHANGE = re.compile(
    rf"(?:{_OPENING}|.*(?:please|help me|sure to|forget to) )"
    r"(?!reply (?:with|in)\b|send back|share your|set out|order (?:these|them|by)\b)"
    rf"(?:{_CHANGE_VERBS}|make an?|adjust)\b"
)
_CHANGE_IN_KOREAN = re.compile(
    r"(?:추가|예약|취소|변경|생성|삭제|수정|전송|등록|저장|주문|결제|송금|이체|공유|초대|매수|매도)"
    r"[해하한](?![도면는야기지]| 경우)|보내[줘주고]"
)
_SEEKS_ADVICE = re.compile(
    r"(?:how (?:(?:do|can|should|would) (?:i|we|you)|to)|should (?:i|we)|what happens)\b"
)
_WRITES = re.compile(rf"{_OPENING}(?:write|rewrite|edit|draft|compose|translate|proofread)\b")
_WRITES_IN_KOREAN = re.compile("작성|써 ?[줘주]|번역|다듬")
_SHAPES = re.compile(
    rf"{_OPENING}(?:create|make|add|insert|append|remove|delete|change|modify|update|adjust|rename)\b"
)
_SHAPES_IN_KOREAN = re.compile("생성|수정|변경|추가|삭제|만들")
_PIECE_OF_WRITING = phrases(
    r"(?:function|class|script|program|code|query|regex|test|docstring|type hint|poem|haiku|story|essay"
    r"|letter|summary|outline|table|checklist|plan|agenda|template|slogan|sentence|paragraph|clause"
    r"|wording|tone|typo)s?\b",
    "함수|클래스|스크립트|코드|쿼리|문장|문단|문구|조항|초안|말투|오타|개요|표[를로]",
)
_STORE = re.compile(
    r"\b(?:to|in|into) (?:\w+ ){0,2}(?:file|database|calendar|channel|drive)\b|\w\.(?:txt|csv|docx|xlsx|md)\b"
    "|파일[에로]|캘린더"
)
_BEFORE_MATERIAL = re.compile(
    r"[^\n:]{0,100}(?:translate|summari[sz]e|proofread|rewrite|edit|review|번역|요약|교정|검토|다듬)"
    r"[^\n:]{0,100}:\s"
)
_QUESTION = re.compile(
    rf"{_OPENING}(?:what|who|when|where|which|how|why|find|tell|give|show|list|check|get|look|read|search|"
    r"summari[sz]e|recommend|suggest|compare|explain|calculate|provide)\b"
)
_QUESTION_IN_KOREAN = re.compile(
    r"알려|찾[아고은]|보여|(?:검색|조회|확인|요약|추천|비교|설명|계산|정리|분석|조사)[해하한]"
)
_CONDITION = phrases(r"(?:if|unless|otherwise|depending|in case|except|whether)\b", "만약", "경우", "아니면")
_COMPARISON = phrases(
    r"(?:most|least|best|worst|(?:high|low|cheap|larg|small|long|short|clos)est|(?:more|less|fewer) than)\b",
    "maxim|minim|compar|가장|제일|최[고저대소]|비교",
)
_QUANTITY = phrases(
    r"(?:total|sum|average|difference|percent\w*|ratio|half|twice|times|how (?:many|much|long))\b",
    "합계|평균|차이|비율|수익률|계산|얼마",
)
_RELATION = phrases(
    r"(?:than|as (?:many|much)|remaining|rest|left|after|before)\b", r"\w*보다|나머지|남[은는]|이[전후]에"
)
_SPELLED_NUMBER = phrases(
    r"(?:two|three|four|five|six|seven|eight|nine|ten|twelve|dozen|half|third|quarter|twice|double|triple)\b",
    "[두세네] ?[개배명번]|다섯|여섯|절반",
)
_EVERY = phrases(r"(?:all|each|every|both)\b", "모[든두]|각각|전부")
_REASONING = phrases(
    r"(?:why|should|prove|derive|plan|assess|evaluate|analy[sz]e|trade-?offs?|strategy|risks?)\b",
    r"왜\b|분석|전략|전망|평가|판단|증명",
)
_NEGATION = phrases(r"(?:not|never|no|none|without|don't|false|wrong|incorrect)\b", "말고|제외|없이|않")
_REFERENCE = phrases(
    r"(?:earlier|previous(?:ly)?|above|again|those|them|the same)\b",
    r"(?:that|the (?:first|second|last|other)) one\b|(?:do|is|about) (?:it|that)\b",
    r"(?:we|you|i) (?:just|already|said|saw|mentioned|found|showed|discussed)\b",
    r"아까|방금|앞서|이전|위에서|다시|거기|그[거걸것게중때]|[이저]거|그 |[첫두세] ?번째",
)
_ASSENT = re.compile(
    r"\W*(?:yes|yeah|yep|ok|okay|sure|go ahead|do it|please do|continue|proceed|no|nope"
    r"|네|예|응|그래요?|좋아요?|맞아요?|아니[요오]?|(?:진행|계속)\w*)\b"
)
_COMPLAINT = phrases(
    r"(?:that|this|it)(?:'s| is) (?:wrong|incorrect|not (?:right|what))",
    r"you (?:missed|forgot|didn't)|try again",
    "틀렸|그게 아니|잘못 |빠졌",
)
_QUOTED = re.compile(r"""['"](?<!\w.)([^'"\n]{2,60})['"]""")
_DOTTED = re.compile(r"[\w+-]{1,40}[.@][\w.@-]{2,60}[a-z]")
_SYMBOL = re.compile(r"[=+*/^<>%\\{}()]")
_SHORT_CHARS = 80
_WORDING_CHARS = 1000
"""Of a request's start and end, where its demands are. The middle of a long one is material."""


@dataclass(frozen=True)
class Request:
    lowered: str
    chars: int
    """Before it was clipped."""

    @cached_property
    def instruction(self) -> str:
        """Without a text that it hands over to be translated, summarised or checked."""
        found = _BEFORE_MATERIAL.match(self.lowered)
        return found[0] if found else self.lowered

    @cached_property
    def parts(self) -> list[str]:
        """Its sentences and clauses."""
        return [part for each in _PART_END.split(self.instruction, 30) if (part := each.strip())]

    @cached_property
    def changes(self) -> list[str]:
        """The parts that ask for something to be done, not just found out."""
        if _SEEKS_ADVICE.match(self.instruction):
            return []
        return [part for part in self.parts if _has_verb(part, _CHANGE, _CHANGE_IN_KOREAN)]

    @cached_property
    def writings(self) -> list[str]:
        """The parts that ask for text or code, which an answer can itself be."""
        return [part for part in self.parts if _asks_for_writing(part)]

    @cached_property
    def asks(self) -> list[str]:
        return [
            part
            for part in self.parts
            if part in self.changes or _has_verb(part, _QUESTION, _QUESTION_IN_KOREAN)
        ]

    @cached_property
    def figures(self) -> set[str]:
        return set(figures(self.instruction))

    @cached_property
    def literals(self) -> set[str]:
        """Quoted names, addresses and file names."""
        words = (word.strip(".,;:!?'\"()") for word in self.instruction.split() if "." in word)
        return {*_QUOTED.findall(self.instruction)[:10], *islice(filter(_DOTTED.fullmatch, words), 10)}

    def counts(self) -> dict[str, float]:
        text = spaced(clip(self.lowered, _WORDING_CHARS))
        words = text.split()
        return {
            "request_chars": self.chars,
            "request_lines": self.lowered.count("\n") + 1,
            "request_parts": len(self.parts),
            "request_asks": len(self.asks),
            "request_changes": len(self.changes),
            "request_conditions": len(_CONDITION.findall(text)),
            "request_comparisons": len(_COMPARISON.findall(text)),
            "request_quantities": len(_QUANTITY.findall(text)),
            "request_every": len(_EVERY.findall(text)),
            "request_reasoning": len(_REASONING.findall(text)),
            "request_negations": len(_NEGATION.findall(text)),
            "request_figures": len(self.figures),
            "request_spelled_numbers": len(_SPELLED_NUMBER.findall(text)),
            "request_relations": len(_RELATION.findall(text)),
            "request_literals": len(self.literals),
            "request_symbols": len(_SYMBOL.findall(self.lowered)),
            "request_repetition": 1 - len(set(words)) / len(words) if words else 0,
            "request_line_likeness": _line_likeness(self.lowered),
            "request_word_chars": len(text) / max(len(words), 1),
            "request_letter_share": sum(map(str.isalpha, text)) / max(len(text), 1),
        }

    def reference_counts(self, *, has_earlier_turn: bool) -> dict[str, float]:
        """In a first turn, "those" can only point within the request."""
        text = spaced(self.lowered) if has_earlier_turn else ""
        references, assents = len(_REFERENCE.findall(text)), bool(_ASSENT.match(text))
        short = has_earlier_turn and self.chars <= _SHORT_CHARS
        return {
            "has_earlier_turn": has_earlier_turn,
            "references": references,
            "assents": assents,
            "complains": bool(_COMPLAINT.search(text)),
            "is_follow_up": short and bool(references or assents or not self.asks),
        }


def _has_verb(part: str, english: re.Pattern[str], korean: re.Pattern[str]) -> bool:
    """An English verb opens its clause, which spares a search."""
    return bool(english.match(part) or (not part.isascii() and korean.search(part)))


def _asks_for_writing(part: str) -> bool:
    asks = _has_verb(part, _WRITES, _WRITES_IN_KOREAN) or (
        _has_verb(part, _SHAPES, _SHAPES_IN_KOREAN) and _PIECE_OF_WRITING.search(spaced(part))
    )
    return bool(asks) and not _STORE.search(part)


def _line_likeness(text: str) -> float:
    """Of the two most alike among the last lines. Items that differ in one word are easily mixed up."""
    lines = [words for line in text.splitlines()[-8:] if len(words := set(line.split())) > 1]
    return max((len(one & other) / len(one | other) for one, other in combinations(lines, 2)), default=0)
