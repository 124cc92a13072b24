"""What a fact says, apart from how it is worded. Two facts with one gist are a repeat.

Embeddings cannot decide this: another name, day or number moves a vector less than a rewording does. So only
what cannot change the meaning is left out, and every other word, sign and their order count.
"""

import hashlib
import re
import unicodedata

from uptier.memory import korean

_TOKEN = re.compile(r"\.?\d+([.,:/]\d+)*|[가-힣]+|[^\W\d_가-힣]+|(?<![a-z])-|-(?![a-z])|[^\w\s.,;:!'\"-]")
_IS_KOREAN = re.compile("[가-힣]")
_LEADING_ARTICLE = re.compile(r"^An? (?=[a-z])|\ban? (?=\w)")
_REWRITES = [
    (re.compile(pattern), plain)
    for pattern, plain in [
        ("[\u2018\u2019\u201c\u201d]", "'"),
        (r"\b(can't|cannot)\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b", " not"),
        (r"(?<=\bi)'m\b|'re\b|(?<=\bit)'s\b", " is"),
        (r"'ve\b", " have"),
        (r"'ll\b", " will"),
        (r"(?<=\d),(?=\d{3}(?!\d))", ""),
        (r"\s?(per ?cent\b|퍼센트)", "%"),
        (r"\b(the )?user('s)?\b|\b(i|me|my)\b|\b(나는|난|저는|내가|제가|나의|저의|사용자[는가의])\b", "user"),
        (r"^(내|제) (?!\d)", "user "),
        (r"^user(?= \w)|\b(the|please|really|also|currently|정말|진짜|현재|또한)\b", ""),
    ]
]
_SAME = {
    word: words.split()[0]
    for words in [
        *(f"{verb} {verb}s" for verb in ("like", "love", "prefer", "want", "need", "hate", "dislike", "use")),
        *(f"{verb} {verb}s" for verb in ("live", "work", "own", "drive", "speak", "drink", "eat", "manage")),
        *("is am are", "was were", "have has", "do does", "and &", "favourite favorite"),
        *(
            "answer answers reply replies respond responds response responses",
            "항상 언제나 늘",
            "매우 아주 무척",
        ),
    ]
    for word in words.split()
}


def gist_of(text: str) -> str:
    text = _LEADING_ARTICLE.sub("", unicodedata.normalize("NFKC", text)).casefold()
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    words = [_SAME.get(each[0], each[0]) for each in _TOKEN.finditer(text)]
    # Korean's spacing varies from writer to writer, so its words are run together.
    parts = [korean.with_role(word) if _IS_KOREAN.match(word) else f" {word} " for word in words[:-1]]
    parts += [
        korean.without_politeness(word) if _IS_KOREAN.match(word) else f" {word}" for word in words[-1:]
    ]
    return hashlib.blake2b("".join(parts).encode(), digest_size=16).hexdigest()
