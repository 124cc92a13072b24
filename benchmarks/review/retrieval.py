"""How much of what answers a question is in the characters ranked first, beside BM25 on fixed chunks.

A gold span is recalled if every character of it, at any place where its text occurs, is among them. A passage
is charged for the white space after it, and the last is cut off at the budget. Recall is over spans.

The retriever was developed on other cases: CUAD's contracts of at most 40,000 characters, the first 30
agreements of ContractNLI with every other hypothesis, and the first 20 articles of KorQuAD.
"""

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.review import cuad
from uptier.memory.keywords import Postings, match
from uptier.review.retrieval.passages import Passages
from uptier.review.retrieval.thesaurus import Thesaurus
from uptier_schemas.reviews import Question

LONG_CHARS, CHUNK_CHARS = 40_000, 1_000
NO_THESAURUS = Thesaurus({})

# Model-written: every other CUAD question as a user might type it, with no name.
REWORDED = {
    "Document Name": ("What is this document called?", "이 계약서의 제목은 무엇인가요?"),
    "Agreement Date": ("When was it signed?", "계약을 언제 체결했나요?"),
    "Expiration Date": ("How long does the deal run?", "계약은 언제 만료되나요?"),
    "Notice Period to Terminate Renewal": (
        "How early must we tell them that we will not renew?",
        "갱신을 거절하려면 며칠 전에 통지해야 하나요?",
    ),
    "Most Favored Nation": ("Must we get their best pricing?", "최혜 대우 조항이 있나요?"),
    "Non-Compete": ("Is anyone barred from running a rival business?", "경쟁 사업을 하는 것이 금지되나요?"),
    "No-Solicit of Customers": ("May we approach their clients?", "상대방의 고객을 유인하면 안 되나요?"),
    "Non-Disparagement": ("Are negative remarks about the other side banned?", "비방 금지 의무가 있나요?"),
    "Rofr/Rofo/Rofn": ("Does anyone get the first chance to buy?", "우선매수권이나 우선협상권이 있나요?"),
    "Anti-Assignment": ("Can we hand the contract to someone else?", "계약상 지위를 양도할 수 있나요?"),
    "Price Restrictions": ("Can the supplier put its prices up?", "가격을 올리는 데 제한이 있나요?"),
    "Volume Restriction": ("Is usage capped?", "사용량에 상한이 있나요?"),
    "Joint IP Ownership": ("Do both sides own any inventions together?", "지식재산권을 공동으로 소유하나요?"),
    "Non-Transferable License": ("Can the licence be passed on?", "라이선스를 양도할 수 없나요?"),
    "Affiliate License-Licensee": ("Can our group companies use the licence?", "계열사도 사용권을 받나요?"),
    "Irrevocable or Perpetual License": ("Does the licence last forever?", "영구적인 라이선스인가요?"),
    "Post-Termination Services": ("What must be done once it ends?", "계약이 종료된 뒤에 남는 의무는?"),
    "Uncapped Liability": ("Which losses fall outside the cap?", "책임 한도가 적용되지 않는 경우가 있나요?"),
    "Liquidated Damages": ("Is a fixed sum owed for breach or early exit?", "위약금이 정해져 있나요?"),
    "Insurance": ("What cover must be carried?", "보험에 가입해야 하나요?"),
    "Third Party Beneficiary": ("Can outsiders enforce it?", "제3자가 계약상 권리를 행사할 수 있나요?"),
}

Place = tuple[int, int]
Ranking = Callable[[Question], list[Place]]


class Case(NamedTuple):
    text: str
    gold: dict[Question, list[list[Place]]]
    """For each question, each of its spans at every place where it occurs."""


class Recall(NamedTuple):
    whole: float
    touched: float
    """The laxer rule: any character of the span."""


def ours(text: str, thesaurus: Thesaurus | None = None) -> Ranking:
    passages = Passages(text, thesaurus)

    def rank(question: Question) -> list[Place]:
        starts = [passage.start for passage in passages.ranked(question)]
        in_order = sorted(starts)
        ends = dict(zip(in_order, [*in_order[1:], len(text)], strict=True))
        return [(start, ends[start]) for start in starts]

    return rank


def bm25(text: str) -> Ranking:
    chunks = [(start, min(start + CHUNK_CHARS, len(text))) for start in range(0, len(text), CHUNK_CHARS)]
    postings = [Postings([text[start:end] for start, end in chunks])]
    return lambda question: [
        chunks[at] for at in (-match(question.wording, postings)[0]).argsort(stable=True)
    ]


def recall(cases: Sequence[Case], ranker: Callable[[str], Ranking], budget_chars: int) -> Recall:
    whole, touched = [], []
    for text, gold in cases:
        rank = ranker(text)
        for question, spans in gold.items():
            if not spans:
                continue
            read, left = np.zeros(len(text), np.bool_), budget_chars
            for start, end in rank(question):
                read[start : min(end, start + left)] = True
                if (left := left - (end - start)) <= 0:
                    break
            whole += [any(read[start:end].all() for start, end in places) for places in spans]
            touched += [any(read[start:end].any() for start, end in places) for places in spans]
    return Recall(fmean(whole), fmean(touched))


def flags(cases: Sequence[Case]) -> tuple[float, float]:
    """The shares of present and of absent cells that have a likely passage."""
    present: list[bool] = []
    absent: list[bool] = []
    for text, gold in cases:
        passages = Passages(text)
        for question, spans in gold.items():
            (present if spans else absent).append(passages.likely(question) is not None)
    return fmean(present), fmean(absent)


def cpu_ms_per_50k_chars(cases: Sequence[Case]) -> float:
    """To index a contract, then rank and look for a likely passage for every question, with warm caches."""
    started = time.process_time()
    for text, gold in cases:
        passages = Passages(text)
        for question in gold:
            passages.ranked(question)
            passages.likely(question)
    return (time.process_time() - started) * 1000 * 50_000 / sum(len(case.text) for case in cases)


def contracts(data: Path) -> Iterator[Case]:
    questions, labels = cuad.questions(data), cuad.labels(data)
    for doc, text in cuad.contracts(data).items():
        if len(text) > LONG_CHARS:
            yield Case(
                text, {each: [_places(text, s) for s in labels[doc, each.name].spans] for each in questions}
            )


def _places(text: str, span: cuad.Span) -> list[Place]:
    if span.occurrences > 1:
        return [found.span() for found in re.finditer(re.escape(span.text), text)]
    return [(span.start, span.end)]


def reworded(cases: Sequence[Case], language: int) -> Iterator[Case]:
    asked = {name: Question(name=texts[language], text=texts[language]) for name, texts in REWORDED.items()}
    for text, gold in cases:
        yield Case(text, {asked[each.name]: spans for each, spans in gold.items() if each.name in asked})


def agreements(data: Path) -> Iterator[Case]:
    """ContractNLI's last 31, with the 8 hypotheses that were held out."""
    corpus = json.loads((data / "contractnli/dev.json").read_bytes())
    questions = {
        key: Question(name=label["short_description"], text=label["hypothesis"], type="yes/no")
        for key, label in list(corpus["labels"].items())[1::2]
    }
    for doc in corpus["documents"][30:]:
        notes = doc["annotation_sets"][0]["annotations"]
        gold = {each: [[doc["spans"][at]] for at in notes[key]["spans"]] for key, each in questions.items()}
        yield Case(doc["text"], gold)


def articles(data: Path) -> Iterator[Case]:
    """KorQuAD's, where they have more than 4,000 characters. The span is the answer."""
    for article in json.loads((data / "korquad/KorQuAD_v1.0_dev.json").read_bytes())["data"][20:]:
        text, gold = "", {}
        for paragraph in article["paragraphs"]:
            for each in paragraph["qas"]:
                answer = each["answers"][0]
                start = len(text) + answer["answer_start"]
                question = Question(name=each["question"], text=each["question"])
                gold[question] = [[(start, start + len(answer["text"]))]]
            text += paragraph["context"] + "\n\n"
        if len(text) > 4_000:
            yield Case(text, gold)


def measure(data: Path) -> dict[str, float | int]:
    long = list(contracts(data))
    figures: dict[str, float | int] = {}
    for key, cases, budget_chars in [
        ("span_recall_8k", long, 8_000),
        ("reworded_recall_8k", list(reworded(long, 0)), 8_000),
        ("korean_question_recall_8k", list(reworded(long, 1)), 8_000),
        ("contractnli_recall_2k", list(agreements(data)), 2_000),
        ("korquad_recall_1k", list(articles(data)), 1_000),
    ]:
        figures[f"{key}_spans"] = sum(len(spans) for case in cases for spans in case.gold.values())
        figures[key], figures[f"{key}_touched"] = recall(cases, ours, budget_chars)
        figures[f"{key}_bm25"], figures[f"{key}_bm25_touched"] = recall(cases, bm25, budget_chars)
        plain = recall(cases, lambda text: ours(text, NO_THESAURUS), budget_chars)
        figures[f"{key}_no_thesaurus"] = plain.whole
    for key, cases in [
        ("likely", long),
        ("reworded_likely", list(reworded(long, 0))),
        ("korean_question_likely", list(reworded(long, 1))),
        ("contractnli_likely", list(agreements(data))),
    ]:
        figures[f"{key}_present_caught"], figures[f"{key}_absent_flagged"] = flags(cases)
    figures["retrieval_cpu_ms_per_50k_chars"] = cpu_ms_per_50k_chars(long)
    return {key: round(value, 3) for key, value in figures.items()}
