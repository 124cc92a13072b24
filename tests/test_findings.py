"""What a model's answers come to, without any server: markup, contradictions and parts that disagree."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reviewers import ABSENT, found, reply
from uptier.documents.layout import comment, strike, struck
from uptier.review import readers
from uptier.review.checks.markup import Markup
from uptier.review.checks.spelling import key_of
from uptier.review.findings import Examiner
from uptier.review.progress import advance
from uptier.review.survey import Exchange
from uptier_schemas.config import Config
from uptier_schemas.documents import Document
from uptier_schemas.messages import ToolResult
from uptier_schemas.reviews import Question

MARKED_UP = """1. The fee is [Struck out: $500] $900 a month.

2. Rivals. [Struck out: The Supplier shall not compete. That lasts two years.]

3. The licence is [Struck out: not] transferable.

4. 을은 [Struck out: 3억 원] 5억 원을 지급한다.

[Comment by Counsel on “The licence is”: Too thin [see memo]. The cap should be $1,000,000.]
"""


def cell_of(text, kind, *models, context_tokens=None):
    """Each model is a tier, and gives its answer to the text that it is shown, or None for no answer."""
    tier = {"provider": "openai", "base_url": "http://127.0.0.1:1", "local": True, "max_output_tokens": 200}
    tier |= {"context_tokens": context_tokens}
    tiers = [{**tier, "name": f"T{rank}", "model": f"m{rank}"} for rank in range(len(models))]
    standing = readers.standing_for(Config.model_validate({"tiers": tiers}), None, False, False)
    question, exchanges = Question(name="Q", text="Q", type=kind), []
    rungs = readers.rungs(standing, [question])
    examiner = Examiner(Document(text=text))
    while lookups := (step := advance(examiner, {"q": question}, rungs, exchanges, "")).lookups:
        for each in lookups:
            answer = models[each.tier](text[each.start : each.end])
            exchanges.append(Exchange(each, ToolResult(call_id="c", text=reply([answer] if answer else []))))
    return step.cells["q"]


@pytest.mark.parametrize(
    ("kind", "value", "quote"),
    [
        ("yes/no", "Yes", "The Supplier shall not compete."),
        ("yes/no", "Yes", "2. Rivals. [Struck out: The Supplier shall not compete."),
        ("number", "2 years", "That lasts two years."),
        ("number", "500 USD", "The fee is [Struck out: $500] $900 a month."),
        ("number", "500 USD", "$500] $900 a month."),
        ("number", "300000000 KRW", "을은 [Struck out: 3억 원] 5억 원을 지급한다."),
        ("number", "1000000 USD", "The cap should be $1,000,000."),
    ],
)
def test_no_answer_rests_on_a_comment_or_on_struck_out_words(kind, value, quote):
    assert cell_of(MARKED_UP, kind, lambda _: found(value, quote)).status == "needs review"


@pytest.mark.parametrize(
    ("kind", "value", "quote", "shown"),
    [
        ("number", "900", "The fee is [Struck out: $500] $900", "1. The fee is $900 a month."),
        ("number", "900", "The fee is $900 a month.", "1. The fee is $900 a month."),
        ("yes/no", "Yes", "The licence is", "3. The licence is transferable."),
        ("yes/no", "Yes", "transferable", "3. The licence is transferable."),
        ("number", "500000000", "을은 5억 원을 지급한다.", "4. 을은 5억 원을 지급한다."),
    ],
)
def test_a_sentence_is_shown_as_it_stands_without_what_is_struck_out(kind, value, quote, shown):
    cell = cell_of(MARKED_UP, kind, lambda _: found(value, quote))
    assert (cell.value, cell.quotes[0].text, "Struck-out" in cell.note) == (value, shown, True)


@given(st.lists(st.tuples(st.text("ab []\n", max_size=6), st.text("xy []\n", max_size=6)), max_size=4))
def test_whatever_the_readers_label_is_known_for_markup(pieces):
    body = struck("".join(kept + strike(gone) for kept, gone in pieces))
    remarks = "\n".join(comment(gone, gone) for _, gone in pieces)
    assert key_of(Markup(f"{body}\n{remarks}").operative) == key_of("".join(kept for kept, _ in pieces))


@pytest.mark.parametrize("no", ["No", "no.", "없음", "아닙니다"])
def test_no_without_a_quote_is_not_present_however_it_is_said(no):
    assert cell_of("Crates are blue.", "yes/no", lambda _: found(no)).status == "not present"


def test_not_present_with_a_true_quote_is_in_doubt():
    cell = cell_of("Crates are blue.", "text", lambda _: {**ABSENT, "quotes": ["Crates are blue."]})
    assert (cell.status, cell.quotes[0].text) == ("needs review", "Crates are blue.")


def test_a_passage_outlasts_a_second_look_that_gives_no_answer():
    unclear = {**found("", "Crates are blue."), "status": "unclear"}
    cell = cell_of("Crates are blue.", "text", lambda _: unclear, lambda _: None)
    assert (cell.status, cell.quotes[0].text) == ("needs review", "Crates are blue.")


@pytest.mark.parametrize(("last_part", "status"), [(ABSENT, "found"), (None, "needs review")])
def test_no_stands_only_if_every_other_part_was_answered(last_part, status):
    first, last = "Tenant may not sublet.", "Save to its affiliates."
    text = f"{first} {'Crates are blue. ' * 500}{last}"

    def model(part):
        return found("No", first) if first in part else last_part if last in part else ABSENT

    assert cell_of(text, "yes/no", model, context_tokens=2000).status == status
