"""A question as the things to look for: its own words and phrases, and the concepts that they name."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uptier.memory.keywords import Scores, terms_of
from uptier.review.retrieval.thesaurus import Thesaurus
from uptier.review.retrieval.tokens import Keys, Tokens, is_unspaced, keys_of, words_of
from uptier_schemas.reviews import MAX_QUESTIONS, Question

_MOST_WORDS = 200
"""Of a question. Any more are instructions on how to answer."""

# Weights, where a concept named in the question's text has 1.
_WORD, _PHRASE, _RELATED = 0.5, 0.3, 0.4
_TIMES_IN_NAME = 1.5
_TIMES_WITHIN_CONCEPT = 0.25
_TIMES_VAGUE = 0.15

# Evidence, where one of a concept's names gives 1.
_CUE = 0.45
_OWN_WORD = 4.0
"""It has no cues to add to it."""

_CONCEPTS_OF_ANSWER = {"date": ("date",), "number": ("amount", "period")}
_VAGUE = frozenset(
    terms_of(
        """ability able above agreement allow another anything apply between case category certain
        circumstance clause column contain contract counterparty describe document during each either
        entitled etc event exist example following get give happen include incl item keep kind list long
        made make many may mention more much must need no not obligation one only other otherwise out over
        particular party per provide provision question require requirement right said say section set shall
        side similar specify state subject term text two type under until up upon whether within without yes
        계약 계약서 조항 규정 조건 내용 여부 관련 관한 대한 대해 경우 당사자 상대방 일방 문서 포함 명시 의무
        권리 질문 항목 있는 있나 있는지 없는 하는 하나요 되는 되나요 되어 있어 가능 필요 해당 다른 얼마 얼마나
        얼마인가요 무엇인가요 누구인가요 언제인가요 어디인가요 위한 위해 따른"""
    )
)
"""They frame a question, whatever it is about."""

Aspect = str | int
"""One thing to look for: a concept by its label, or the question's own word or phrase by its key."""


class Query(NamedTuple):
    keys: Keys
    """Every form of every aspect."""
    aspects: NDArray[np.intp]
    """The aspect that each key is a form of."""
    in_text: Scores
    in_heading: Scores
    """The evidence that each key gives, by where it stands."""
    weights: Scores
    specific: NDArray[np.bool_]
    """Of each aspect: it is a concept that marks one kind of clause."""
    literal: NDArray[np.bool_]
    """Of each aspect: it is in the question's own words."""
    subject: NDArray[np.bool_]
    """For each telling term of the question's name, the aspects that stand for it."""
    opening: float
    """The weight of the answer's being at the start of a document."""


class _Reading(NamedTuple):
    weights: dict[Aspect, float]
    terms: list[set[Aspect]]
    """For each telling term, the aspects that stand for it."""


@lru_cache(maxsize=4 * MAX_QUESTIONS)
def query_of(question: Question, thesaurus: Thesaurus) -> Query:
    # The letters and digits of a name like "Q1" say nothing.
    named = [word for word in words_of(question.name) if is_unspaced(word) or (word.isalpha() and word[1:])]
    name, text = _read(named, thesaurus), _read(words_of(question.text), thesaurus)
    weights = defaultdict(float, text.weights)
    for aspect, weight in name.weights.items():
        weights[aspect] += _TIMES_IN_NAME * weight
    for label in _CONCEPTS_OF_ANSWER.get(question.type, ()):
        if label in thesaurus.concepts:
            weights[label] += _RELATED
    forms = sorted((*form, place) for place, each in enumerate(weights) for form in _forms(each, thesaurus))
    keys, in_text, in_heading, aspects = zip(*forms, strict=True) if forms else ((),) * 4
    subject = [[aspect in term for aspect in weights] for term in name.terms]
    concepts = {label: thesaurus.concepts[label] for label in weights if isinstance(label, str)}
    specific = {label for label, concept in concepts.items() if concept.weight == 1 and weights[label] >= 1}
    return Query(
        np.array(keys, np.uint64),
        np.array(aspects, np.intp),
        np.array(in_text),
        np.array(in_heading),
        np.array(list(weights.values())),
        np.array([aspect in specific for aspect in weights], np.bool_),
        np.array([isinstance(aspect, int) for aspect in weights], np.bool_),
        np.array(subject, np.bool_).reshape(len(subject), len(weights)),
        max((weights[label] for label, concept in concepts.items() if concept.opening), default=0.0),
    )


def _forms(aspect: Aspect, thesaurus: Thesaurus) -> Iterator[tuple[int, float, float]]:
    """Each key, with its evidence in a passage's text and in its heading."""
    if isinstance(aspect, int):
        yield aspect, _OWN_WORD, _OWN_WORD
        return
    concept = thesaurus.concepts[aspect]
    for key in {*concept.names, *concept.headings, *concept.cues}:
        is_name = key in concept.names
        yield key, 1 if is_name else _CUE * (key in concept.cues), is_name or key in concept.headings


def _read(words: list[str], thesaurus: Thesaurus) -> _Reading:
    words = words[:_MOST_WORDS]
    reading = _Reading({}, [])

    def weigh(aspect: Aspect, weight: float) -> None:
        reading.weights[aspect] = max(weight, reading.weights.get(aspect, 0))

    named = dict.fromkeys(_concepts_named(words, thesaurus))
    for label, span in named:
        concept = thesaurus.concepts[label]
        nested = any(other != span and span[0] in other and span[-1] in other for _, other in named)
        weigh(label, concept.weight * (_TIMES_WITHIN_CONCEPT if nested else 1))
        if concept.related:
            weigh(concept.related, _RELATED)

    vague = {place: _VAGUE.issuperset(terms) for place, word in enumerate(words) if (terms := terms_of(word))}
    for place, is_vague in vague.items():
        labels = {label for label, span in named if place in span}
        keys = keys_of(terms_of(words[place]) if is_unspaced(words[place]) else [words[place]])
        times = _TIMES_VAGUE if is_vague else _TIMES_WITHIN_CONCEPT if labels else 1
        for key in keys:
            weigh(key, _WORD * times / len(keys) ** 0.5)
            if not is_vague:
                reading.terms.append({key, *labels})
    for first, last in pairwise(vague):
        phrase = words[first : last + 1]
        if len(phrase) <= 3 and not (vague[first] and vague[last]) and all(map(str.isalpha, phrase)):
            weigh(keys_of([" ".join(phrase)])[0], _PHRASE)
    return reading


def _concepts_named(words: list[str], thesaurus: Thesaurus) -> Iterator[tuple[str, range]]:
    """Each one's label, and the places of the words that name it."""
    whole = " ".join(words)
    places = Tokens(words).owners
    for more, (keys, counts) in enumerate(Tokens([whole]).runs()):
        for start in np.flatnonzero(counts):
            for label in thesaurus.named.get(int(keys[start]), ()):
                yield label, range(places[start], places[start + more] + 1)
    for label in thesaurus.headed.get(keys_of([whole])[0], ()):
        yield label, range(len(words))
