"""Just enough Korean grammar to take a particle or an ending off a word."""

import re
import unicodedata

_FINAL = "[\u11a8-\u11c2]"
"""A consonant that closes a syllable. The patterns work on syllables taken apart into their letters."""


def _apart(text: str) -> str:
    return unicodedata.normalize("NFD", text)


def _together(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _ending(after_consonant: str, after_vowel: str, after_either: str = "(?!)") -> re.Pattern[str]:
    choices = f"(?<={_FINAL})({after_consonant})|(?<=[\u1161-\u1175])({after_vowel})|(?<=.)({after_either})"
    return re.compile(_apart(f"({choices})$"))


_SUBJECT = _ending("은|이", "는|가", "께서는?")
_OBJECT = _ending("을", "를")
_OTHER_PARTICLE = _ending(
    "으로[는도서]?|과[는의]?|이랑",
    "와[는의]?|랑",
    "(에서|에게|한테|에|부터|까지|보다|로)(는|도|의)?|의|도|만",
)
_VERB = re.compile("(?<=..)(하|해|했|한|할|합|되|돼|됐|된|될|됩|입니|이었|였)[가-힣]{0,4}$")
_POLITENESS = [
    (re.compile(_apart(f"(?<=.)({pattern})$")), _apart(plain))
    for pattern, plain in [
        ("입니다|이에요|예요|이다|이야", ""),
        ("(?<=\u11bb)(어요?|음)", ""),
        (f"(?<={_FINAL})(습니다|는다|[어아]요)", ""),
        ("해요?|함", "하"),
        ("돼요?|됨", "되"),
        ("\u11b8니다|\u11ab다|다", ""),
    ]
]
_QUESTION = re.compile("(?<=.)(습니까|인가요?|일까요?|나요|는가|는지)$")


def with_role(word: str) -> str:
    """With one mark for every particle of a subject or topic, and one for those of an object."""
    return _together(_OBJECT.sub("→", _SUBJECT.sub("←", _apart(word))))


def without_politeness(word: str) -> str:
    """A sentence's last word, the same in every register. Its tense stays."""
    letters = _apart(word)
    for pattern, plain in _POLITENESS:
        if pattern.search(letters):
            return _together(pattern.sub(plain, letters))
    return word


def stem_of(word: str) -> str:
    letters = _apart(word)
    for particle in (_OTHER_PARTICLE, _SUBJECT, _OBJECT):
        if particle.search(letters):
            return _VERB.sub("", _together(particle.sub("", letters)))
    return without_politeness(_QUESTION.sub("", _VERB.sub("", word)))
