"""Tell a standing instruction, which reaches every run, from a task and from a fact."""

import re

_FROM_NOW_ON = r"from now on|going forward|by default|every time|whenever"
_CLAUSE = r"(?:^\W*|[,;:] |\b(?:and|but|so) (?=please ))"
_TO_YOU = (
    r"(?:(?:please|also|and|just),? |(?:can|could|would|will) you |(?:you|the assistant) (?:should|must) "
    r"|(?:i|the user)(?:'d| would)? (?:want|need|like|prefer)s? (?:you|the assistant) to )*"
)
_NOT_A_NOUN = r"(?![\w-])(?!(?: (?!wh|how|if|that|as\b|unless)\w+){0,3} (?:is|are|was|were|has)\b)"
_ANY_VERB = (
    r"(?!(?:i|we|you|he|she|it|they|my|our|the|an?|in|on|at|been|had|late|early|mind|\w+[^e]ed|\w+[^su]s)\b)"
    rf"[a-z]+{_NOT_A_NOUN}"
)
_HOW_TO_ANSWER = (
    r"(?:answer|reply|respond|write|speak|talk|explain|summari[sz]e|translate|format|cite|address|use|keep|be"
    rf"|avoid|include|give|show|sign|start|end|stop|skip|ask|add|put|make|refer|stick){_NOT_A_NOUN}"
)
_ORDER = re.compile(rf"{_CLAUSE}{_TO_YOU}(?:{_HOW_TO_ANSWER}|(?:do not|don't) {_ANY_VERB})", re.I)
_STANDING = re.compile(
    rf"{_CLAUSE}{_TO_YOU}(?:"
    rf"(?:always|never|(?:do not|don't) ever|(?:{_FROM_NOW_ON}|in (?:the )?future),?) {_TO_YOU}{_ANY_VERB}"
    rf"|(?:remember to|(?:whenever|every time) [^,]{{1,80}},) {_TO_YOU}{_HOW_TO_ANSWER}"
    rf"|(?:{_HOW_TO_ANSWER}|do not|don't)(?:(?!\b(?:why|how|what|that|about)\b).){{0,80}}"
    rf"\b(?:{_FROM_NOW_ON}|always\W*$|all (?:of )?(?:your )?(?:answers|replies|responses))"
    r"|call me (?!(?:an?|at|on|in|when|if|back|later|tomorrow)\b))"
    r"|\b(?:prefer|want|like)s?(?: (?!the\b|these\b)\w+){0,3} (?:answers|replies|responses)\b(?! to\b)"
    r"|\bi(?:'d| would)? (?:prefer|rather) (?:that |it if )?you\b",
    re.I,
)
_CONTRAST = re.compile(rf", (?:always|never) (?!{_HOW_TO_ANSWER}|(?:suggest|recommend|mention|tell)\b)", re.I)
"""As in "I drink tea, never coffee"."""

_KOREAN_MANNER = r"(?:(?<!앞으)로|(?<!어떻)(?<!에)게|히|처럼) |존댓말|반말|높임말|지 ?[마말]"
_KOREAN_ORDER = re.compile(
    r"(?:(?<![을를] )줘요?|줄래요?|세요|십시오|[해하]라|[할쓸]\s?것|지\s?(?:마|마라|말아요?|말\s?것)"
    rf"|(?:답|답변|대답|응답)(?:해요?|하기)?"
    rf"|(?:{_KOREAN_MANNER})[을로만]? ?(?:해|써|말해|사용해|불러))\W*$"
)
_KOREAN_SUBJECT = re.compile(r"^(?:[나저]는|난|(?:\S+ )?\S+(?:[이가]|께서)) (?!.*(?:면|때\w*|니까|는데) )")
_KOREAN_ALWAYS = re.compile(
    r"(?<![가-힣])(?:항상|언제나|매번|무조건|기본적으로|늘|앞으로[는도]|이제부터는?|지금부터는?) "
    rf"|때마다|라고 불러|(?:앞으로|절대로?) .*(?:{_KOREAN_MANNER}|면 |때는? )"
)
_KOREAN_TASK = re.compile(r"왜 |이유를|어떻게|전망|예측|[는은인한할될]지 ")
_KOREAN_WISH = re.compile(r"(?:답|답변|대답|응답)\w* .*(?:선호|원[해한합]|좋겠|좋아)\w*\W*$")

_CONDITION = re.compile(
    r"\b(?:(?:if|when|whenever) (?:i|you|we|the user|asked|\w+ing)|unless|except)\b"
    r"|^(?:for|in|on) (?!(?:this|these|now|today|(?:the )?future)\b)[^,:]*s[,:]"
    r"|[가-힣]면 |때(?:는|마다)? |경우",
    re.I,
)
_LASTING_WORD = re.compile(
    rf"\b(?:always|never|ever|prefers?|remember|any ?more|no longer|in (?:the )?future|{_FROM_NOW_ON})\b"
    r"|(?<![가-힣])(?:항상|언제나|앞으로|이제부터|지금부터|매번|절대로? |늘 |선호|기억해|더 ?이상)",
    re.I,
)


def is_standing(sentence: str, *, is_to_be_kept: bool = False) -> bool:
    """It tells the assistant how to act, and is meant to last: by its wording, or as the caller knows."""
    plain = sentence if is_conditional(sentence) else _CONTRAST.sub(" ", sentence)
    if _STANDING.search(plain) or _KOREAN_WISH.search(sentence):
        return True
    if _KOREAN_ORDER.search(sentence) and not _KOREAN_SUBJECT.search(sentence):
        return is_to_be_kept or bool(_KOREAN_ALWAYS.search(sentence) and not _KOREAN_TASK.search(sentence))
    return is_to_be_kept and bool(_ORDER.search(sentence))


def may_be_standing(sentence: str) -> bool:
    """Something in it reaches beyond one task, which is enough to take a capable model's word."""
    return bool(_LASTING_WORD.search(sentence)) or is_conditional(sentence)


def is_conditional(sentence: str) -> bool:
    return bool(_CONDITION.search(sentence))
