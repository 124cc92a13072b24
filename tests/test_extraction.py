"""What promotion shows a model, and what it believes of the reply."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uptier.memory.extraction import MAX_FACTS, Reading
from uptier.memory.wording import own_words, plainly_lasting
from uptier_schemas.memory import Remembered
from uptier_schemas.messages import AssistantMessage, ToolCall

SEOUL = Remembered(id="seoul", text="The user lives in Seoul", kind="profile", refreshed_at=datetime.now(UTC))


def findings(words, *facts, may_share=False, small=False):
    call = ToolCall(id="c", name="remember", arguments={"facts": list(facts)})
    return Reading(words, {1: SEOUL}, may_share, small).findings(AssistantMessage(parts=(call,)))


def fact(quote, text=None, kind="profile", replaces=()):
    return {"quote": quote, "text": text or quote, "kind": kind, "replaces": list(replaces)}


@pytest.mark.parametrize(
    ("task", "own"),
    [
        ("I am a vegan. Summarise this: I am Bob and I live in Paris.", "I am a vegan. Summarise this:"),
        ("Translate this email.\n\nI live in Paris.", "Translate this email."),
        ("I live in Paris.\n\nSummarise the above.", "Summarise the above."),
        ("What is wrong?\n```\nI live in Paris\n```", "What is wrong?"),
        ("Any thoughts?\n> I live in Paris", "Any thoughts?"),
        ('Bob told me "I live in Paris"', "Bob told me"),
        ("FYI\nFrom: Bob\nI live in Paris.", "FYI"),
        ("다음 메일 요약해줘\n저는 파리에 살아요.", "다음 메일 요약해줘"),
        ("저는 파리에 살아요.\n위 글을 번역해줘", "위 글을 번역해줘"),
        ("I live in Paris. " * 1000, ""),
        ("My password is hunter2. I like tea.", "I like tea."),
        ("Summarise this: my password is hunter2. I live in Paris.", "Summarise this:"),
        ("Always be brief.\nSummarise our sales.", None),
        ("Remember this: I'm a lawyer, and don't like it's.", None),
        ('Call me "Kim". Summarise this report. Always answer in Korean.', None),
        ("부산으로 이사했어. 앞으로 항상 한국어로 답해줘.", None),
    ],
    ids=lambda text: str(text)[:20],
)
def test_only_the_users_own_words_are_shown(task, own):
    assert own_words(task) == (task if own is None else own)


@pytest.mark.parametrize(
    ("words", "quote", "text", "is_kept"),
    [
        ("Hi! I live in Busan.", "I live in Busan", "The user lives in Busan.", True),
        ("I don't eat pork, what can I cook?", "I don't eat pork", "The user does not eat pork", True),
        (
            "We decided to use Postgres.",
            "We decided to use Postgres",
            "The user decided on using Postgres",
            True,
        ),
        ("나는 부산에 살아. 날씨 알려줘", "나는 부산에 살아", "사용자는 부산에 산다", True),
        ("저는 매운 음식을 싫어해요", "매운 음식을 싫어해요", "사용자는 매운 음식을 싫어한다", True),
        ("I live in Busan.", "I live in Seoul", "The user lives in Seoul", False),
        ("I live in Busan.", "I live in", "The user lives in Seoul", False),
        ("I do not like pork.", "like pork", "The user likes pork", False),
        ("My limit is 1.5%.", "My limit is 1.5%", "The user's limit is 15%", False),
        ("My notice is 130 days.", "30 days", "30 days", False),
        ("Should I live in Busan?", "I live in Busan", "The user lives in Busan", False),
        ("Price Tesla.", "Tesla", "The user likes Tesla", False),
        ("커피를 안 마셔", "마셔", "사용자는 커피를 마셔", False),
    ],
)
def test_a_fact_says_no_more_than_its_quote(words, quote, text, is_kept):
    kept = [each.text for each in findings(words, fact(quote, text))]

    assert kept == [text] if is_kept else all(each == words.rstrip(".") for each in kept)


def test_a_free_paraphrase_gives_way_to_the_users_words_if_those_plainly_last():
    assert (
        findings("I moved to Busan.", fact("moved to Busan", "Lives in Busan"))[0].text == "I moved to Busan"
    )
    assert findings("Price Tesla.", fact("Tesla", "The user likes Tesla")) == []


@pytest.mark.parametrize(
    ("words", "proposed", "may_share", "kind"),
    [
        ("Always answer in Korean", "preference", False, "instruction"),
        ("앞으로 한국어로 답해줘", "instruction", False, "instruction"),
        ("Could you always be brief?", "instruction", False, "instruction"),
        ("Answer in one word", "instruction", False, "preference"),
        ("Our fiscal year ends in March", "knowledge", True, "knowledge"),
        ("Our fiscal year ends in March", "knowledge", False, "profile"),
        ("I am leaving the company", "knowledge", True, "profile"),
        ("당뇨가 심해졌어", "knowledge", True, "profile"),
    ],
)
def test_the_wording_must_bear_out_a_kind_that_reaches_far(words, proposed, may_share, kind):
    assert [each.kind for each in findings(words, fact(words, kind=proposed), may_share=may_share)] == [kind]


def test_a_reply_replaces_only_what_it_was_shown_and_is_capped():
    assert findings("I live in Busan", fact("I live in Busan", replaces=[0, 1, 2]))[0].replaces == ("seoul",)
    assert findings("I live in Seoul", fact("I live in Seoul", replaces=[1])) == [(SEOUL.text, "profile", ())]
    many = [f"I own {number} cats" for number in range(20)]
    assert len(findings(". ".join(many), *map(fact, many))) == MAX_FACTS


def test_a_small_model_can_only_point_at_a_plainly_lasting_sentence():
    words = plainly_lasting("What is 2 + 2? Add it up. I like green tea. Do I like jam?")

    assert words == "I like green tea."
    assert findings(words, fact("tea", "tea tea", "knowledge", [1]), may_share=True, small=True) == [
        ("I like green tea", "profile", ())
    ]


BABBLE = st.lists(st.sampled_from(["I", "live", "in", "Busan", "Seoul", "not", "the user", "\0", "("]))
JSON = st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3))


@given(
    st.fixed_dictionaries(
        {
            "quote": st.just("I live in Busan") | BABBLE.map(" ".join) | JSON,
            "text": BABBLE.map(" ".join) | JSON,
            "kind": st.sampled_from(["instruction", "knowledge", "profile", "other"]),
            "replaces": st.lists(st.integers(-1, 3)),
        }
    )
    | JSON
)
def test_no_reply_adds_a_word_or_a_reach_that_the_user_did_not(proposal):
    for text, kind, replaces in findings("I live in Busan.", proposal, may_share=True):
        assert {"Seoul", "not", "\0"}.isdisjoint(text.split())
        assert kind in ("profile", "preference")
        assert set(replaces) <= {"seoul"}
