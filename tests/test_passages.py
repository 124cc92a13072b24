import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.review.retrieval import Case, recall
from uptier.review.retrieval.layout import layout_of
from uptier.review.retrieval.passages import Passages
from uptier.review.retrieval.thesaurus import tables
from uptier.review.retrieval.tokens import keys_of
from uptier_schemas.reviews import Question

ENGLISH = """SUPPLY AGREEMENT

This Supply Agreement is made on March 3, 2025 between Alder Mills Inc. and Birch Foods LLC.

1. Fees. The Buyer shall pay $4,000 a month within 30 days of each invoice.

2. Restraint. For two years the Supplier shall not compete with the Buyer in Ohio.

3. Insurance. The Supplier shall keep a policy of at least $1,000,000.
It shall name the Buyer on every certificate that is issued under it.

4. Parking. The Supplier's drivers may use two bays behind the warehouse.

5. Risk. In no event shall either party be liable for more than the fees paid.

6. Law. This Agreement is construed under the laws of the State of Ohio.
"""
KOREAN = """물품공급계약서
제1조(목적) 이 계약은 물품의 공급에 필요한 사항을 정한다.
제2조(대금) 갑은 매월 말일에 을을 위해 지정된 계좌로 500만 원을 지급한다.
제3조(손해배상) 을은 갑이 입은 피해를 전부 물어 준다.
제4조(경업금지) 을은 2년간 동종 사업에 종사하여서는 아니 된다.
제5조(주차장) 을은 창고 뒤의 두 칸을 쓸 수 있다.
제6조(준거법) 이 계약은 대한민국 법에 따라 해석한다.
"""
FILLER = "".join(
    f"The Supplier shall pack lot {lot} in clean crates and label each one.\n\n" for lot in range(400)
)


def ask(text, name=None, **rest):
    return Question(name=name or text, text=text, **rest)


def said(text, passage):
    return text[passage.start : passage.end]


OBVIOUS = [
    (ENGLISH, ask("Is there a non-compete?"), "shall not compete"),
    (ENGLISH, ask("Is there a non-compete?", "Q1"), "shall not compete"),
    (ENGLISH, ask("Is there a noncompetition covenant?", "NC"), "shall not compete"),
    (ENGLISH, ask("Is the employee restricted from competing after leaving?"), "shall not compete"),
    (ENGLISH, ask("May a party work for rivals, or trade in some region?", "Non-Compete"), "not compete"),
    (ENGLISH, ask("Where can visitors leave their cars overnight?", "Parking"), "two bays"),
    (ENGLISH, ask("Is there a liability cap?"), "In no event"),
    (ENGLISH, ask("Which law governs?"), "laws of the State"),
    (ENGLISH, ask("경업금지 조항이 있나요?"), "shall not compete"),
    (ENGLISH, ask("준거법은 무엇인가요?"), "laws of the State"),
    (ENGLISH, ask("공급자가 보험을 들어 두어야 하나요?"), "keep a policy"),
    (KOREAN, ask("손해배상"), "제3조"),
    (KOREAN, ask("손해 배상에 관한 조항이 있습니까?"), "제3조"),
    (KOREAN, ask("계약을 어기면 누가 얼마를 내나요?", "손해배상"), "제3조"),
    (KOREAN, ask("주차장을 쓸 수 있나요?"), "제5조"),
    (KOREAN, ask("Is there a non-compete?"), "제4조"),
    (KOREAN, ask("What is the governing law?"), "제6조"),
]


@pytest.mark.parametrize(("text", "question", "answer"), OBVIOUS, ids=lambda each: getattr(each, "text", ""))
def test_an_obvious_clause_is_first_and_likely_in_a_document_of_any_size(text, question, answer):
    (clause,) = (line for line in text.splitlines() if answer in line)
    for document in (clause, text, FILLER + FILLER + text + "\n" + FILLER):
        passages = Passages(document)
        assert answer in said(document, passages.ranked(question)[0])
        assert answer in said(document, passages.likely(question))


@pytest.mark.parametrize("text", [ENGLISH, KOREAN, FILLER + ENGLISH], ids=["english", "korean", "long"])
@pytest.mark.parametrize(
    "question",
    [
        ask("Is there a source code escrow?"),
        ask("Does the agreement require a party to keep a pet?"),
        ask("Is there a force majeure clause?", "1"),
        ask("What is the boiling point of water?", type="number"),
        ask("On what date does the eclipse fall?", type="date"),
        ask("Is there a clause?"),
        ask("불가항력 조항이 있나요?"),
        ask("이 계약에 반려동물에 관한 내용이 있나요?"),
        ask("해지"),
        ask("?"),
    ],
    ids=lambda question: question.text,
)
def test_an_unrelated_question_has_no_likely_passage(text, question):
    assert Passages(text).likely(question) is None


@pytest.mark.parametrize(
    ("text", "name"),
    [("A court of competent jurisdiction decides.", "Non-compete"), ("It is non-exclusive.", "Exclusivity")],
)
def test_a_word_that_only_looks_the_same_is_no_hit(text, name):
    assert Passages(text).likely(ask(name)) is None


def test_a_sentence_ranks_by_the_heading_that_it_stands_under():
    text = ENGLISH + "\n7. Packing. " + FILLER
    assert "every certificate" in said(text, Passages(text).ranked(ask("Insurance"))[1])


@pytest.mark.parametrize(
    "text", ["Who are the parties?", "What is the date of the agreement?", "계약 당사자"]
)
def test_parties_and_dates_are_sought_at_the_opening(text):
    document = ENGLISH + FILLER + "The parties agree that the date of any notice is that of its postmark."
    assert "Alder Mills" in said(document, Passages(document).ranked(ask(text))[0])


def test_a_question_that_wants_a_number_prefers_a_passage_with_one():
    text = "The storage charge is reviewed by the managers of both firms at their usual meeting.\n\n" + FILLER
    text += "The storage charge is $90 for a pallet, whatever the season and whoever brings it."
    assert "$90" in said(text, Passages(text).ranked(ask("Storage charge", type="number"))[0])


@pytest.mark.parametrize(
    "saved",
    [lambda text: text.replace("\n", "\r\n"), lambda text: unicodedata.normalize("NFD", text), str.upper],
    ids=["crlf", "decomposed", "capitals"],
)
def test_how_a_file_was_saved_does_not_matter(saved):
    for text, question, answer in OBVIOUS:
        assert saved(answer) in said(saved(text), Passages(saved(text)).likely(question))


def test_headings_are_found():
    text = "## Scope\nAll of the work that is listed.\n\n"
    text += "Section 2.1 Term of Lease. It runs for five whole years.\n"
    text += "제3조 (비밀유지) 을은 알게 된 사실을 남에게 말하지 아니한다."
    assert layout_of(text).headings == ["", "Scope", "Term of Lease", "비밀유지"]


PIECES = ["Term", ". ", "\n", " ", "제1조(목적)", "다.", "1.2", "non-", "\ud800", "ﬁ", "# ", "。", "x" * 700]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(*[st.lists(st.sampled_from(PIECES) | st.text(max_size=9), max_size=40).map("".join)] * 2)
def test_passages_are_short_and_hold_every_character_once(text, wording):
    question = ask(wording.replace("\ud800", ""))
    passages = Passages(text)
    ranked = passages.ranked(question)
    assert all(one.score >= two.score for one, two in pairwise(ranked))
    parts = [said(text, passage) for passage in sorted(ranked)]
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert all(0 < len(part) <= 1400 for part in parts)
    likely = passages.likely(question)
    assert likely is None or likely[:2] in [passage[:2] for passage in ranked]


def test_threads_get_the_same_ranking():
    def rank(case):
        return Passages(case[0]).ranked(case[1])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rank, OBVIOUS * 3)) == list(map(rank, OBVIOUS * 3))


def test_every_phrase_of_the_thesaurus_can_match():
    concepts = tables()
    for table in concepts.values():
        assert set(table) <= {"names", "headings", "cues", "related", "weight", "place"}
        assert table.get("related", "date") in concepts
        phrases = ",".join(table[field] for field in ("names", "headings", "cues") if field in table).split(
            ","
        )
        assert [phrase for phrase, key in zip(phrases, keys_of(phrases), strict=True) if not key] == []


def test_the_benchmark_counts_a_span_only_if_all_of_it_is_within_the_budget():
    spans = [[(50, 60)], [(5, 15)], [(20, 30), (0, 4)], [(20, 30)]]
    found = recall([Case("x" * 60, {ask("q"): spans})], lambda _: lambda _: [(40, 60), (0, 40)], 30)
    assert (found.whole, found.touched) == (0.5, 0.75)
