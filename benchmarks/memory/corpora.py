"""The public data sets, as facts and questions. Each folder's SOURCE.md gives its origin and licence."""

import json
from collections import defaultdict
from typing import NamedTuple


class Passage(NamedTuple):
    id: str
    text: str
    run: str | None = None


class Question(NamedTuple):
    text: str
    evidence: set[str]
    group: str


class Corpus(NamedTuple):
    """One user's memory, and what is asked of it."""

    passages: list[Passage]
    questions: list[Question]


_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


def _read(file):
    text = file.read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()] if file.suffix == ".jsonl" else json.loads(text)


def _tidy(text):
    """As memory stores it, so that the cache of vectors knows it."""
    return " ".join(text.split())


def locomo(data):
    """A user for each conversation, a fact for each turn, and a source run for each of its sessions."""
    users = defaultdict(lambda: Corpus([], []))
    for turn in _read(data / "locomo" / "turns.jsonl"):
        text = _tidy(f"{turn['speaker']}: {turn['text']}")
        users[turn["conv"]].passages.append(Passage(turn["id"], text, f"session-{turn['session']}"))
    for each in _read(data / "locomo" / "questions.jsonl"):
        if each["category"] in _CATEGORIES and each["evidence"]:
            question = Question(
                each["question"].strip(), set(each["evidence"]), _CATEGORIES[each["category"]]
            )
            users[each["conv"]].questions.append(question)
    return list(users.values())


def korquad(data):
    articles = _read(data / "korquad" / "KorQuAD_v1.0_dev.json")["data"]
    corpus = Corpus([], [])
    for number, paragraph in enumerate(each for article in articles for each in article["paragraphs"]):
        corpus.passages.append(Passage(str(number), _tidy(paragraph["context"])))
        corpus.questions.extend(
            Question(each["question"].strip(), {str(number)}, "all") for each in paragraph["qas"]
        )
    return [corpus]


def contradictions(data):
    pairs = _read(data / "klue_nli" / "klue-nli-v1.1_dev.json")
    return [(each["premise"], each["hypothesis"]) for each in pairs if each["gold_label"] == "contradiction"]


def paraphrases(data):
    pairs = _read(data / "klue_sts" / "klue-sts-v1.1_dev.json")
    return [(each["sentence1"], each["sentence2"]) for each in pairs if each["labels"]["binary-label"] == 1]
