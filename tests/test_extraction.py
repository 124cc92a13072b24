"""What promotion shows a model, and what it believes of the reply."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.test_memory_wording import TASKS
from uptier.memory.extraction import MAX_FACTS, Reading, proposals
from uptier.memory.wording import own_words, plainly_lasting
from uptier_schemas.memory import Remembered
from uptier_schemas.messages import AssistantMessage, ToolCall


def known(text, kind="profile"):
    return Remembered(id=text, text=text, kind=kind, refreshed_at=datetime.now(UTC))


SEOUL = known("The user lives in Seoul")


def findings(task, *facts, shown=(SEOUL,), may_share=False, small=False):
    words = plainly_lasting(own_words(task)) if small else own_words(task)
    reply = AssistantMessage(parts=(ToolCall(id="c", name="remember", arguments={"facts": list(facts)}),))
    return Reading(words, dict(enumerate(shown, 1)), may_share, small).findings(proposals(reply))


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
        ('Bob told me "I live in Paris"', "Bob told me [omitted]"),
        ("I live in Paris.\nTranslate this", "Translate this"),
        ("I live in Paris.\nCheck this email", "Check this email"),
        ("저는 파리에 살아요.\n요약해줘", "요약해줘"),
        ("Always be brief, and fix this: I live in Paris", "Always be brief, and fix this:"),
        ("Read his note: I live in Paris", "Read his note:"),
        ("FYI\nFrom: Bob\nI live in Paris.", "FYI"),
        ("다음 메일 요약해줘\n저는 파리에 살아요.", "다음 메일 요약해줘"),
        ("저는 파리에 살아요.\n위 글을 번역해줘", "위 글을 번역해줘"),
        ("I live in Paris. " * 1000, ""),
        ("My password is hunter2. I like tea.", "I like tea."),
        ("Summarise this: my password is hunter2. I live in Paris.", "Summarise this:"),
        ("Note: I am allergic to peanuts.", None),
        ("Please note: I am allergic to peanuts.", None),
        ("Here's my rule: always answer in Korean.", None),
        ("Always answer in Korean.\nExplain this error", None),
        ("Always answer in Korean. Summarise the above.", None),
        ("Always check my code for two things: typos and leaks.", None),
        ("앞으로 항상 한국어로 답해줘.\n이 파일 요약해줘", None),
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
    ("task", "quote", "text"),
    [
        ("Hi! I live in Busan.", "I live in Busan", "The user lives in Busan."),
        ("I don't eat pork, what can I cook?", "I don't eat pork", "The user does not eat pork"),
        ("I'm vegetarian so what should I cook tonight?", "I'm vegetarian", "The user is vegetarian"),
        ("I live in Busan and I like tea.", "I like tea", "The user likes tea"),
        ("I go to the gym.", "I go to the gym", "The user goes to the gym"),
        ("I can't eat gluten.", "I can't eat gluten", "The user cannot eat gluten"),
        ("We decided to use Postgres.", "We decided to use Postgres", "The user decided on using Postgres"),
        ("나는 부산에 살아. 날씨 알려줘", "나는 부산에 살아", "사용자는 부산에 산다"),
        ("저는 매운 음식을 싫어해요", "매운 음식을 싫어해요", "사용자는 매운 음식을 싫어한다"),
        ("저는 채식주의자인데 저녁 메뉴 추천해줘", "저는 채식주의자인데", "사용자는 채식주의자이다"),
    ],
)
def test_a_rewording_that_adds_drops_and_moves_nothing_is_kept(task, quote, text):
    assert [each.text for each in findings(task, fact(quote, text))] == [text]


@pytest.mark.parametrize(
    ("sentence", "quote", "text"),
    [
        ("I moved to Busan", "moved to Busan", "Lives in Busan"),
        ("I live in Busan", "I live in", "The user lives in Seoul"),
        ("I do not like pork", "like pork", "The user likes pork"),
        ("I use Python, not Java", "I use Python", "The user does not use Python"),
        ("I prefer tea to coffee", "I prefer tea", "The user prefers coffee to tea"),
        ("I want to live in Paris", "live in Paris", "The user lives in Paris"),
        ("I lived in Paris", "I lived in Paris", "The user lives in Paris"),
        ("My sister lives in Paris", "lives in Paris", "The user lives in Paris"),
        ("My limit is 1.5%", "My limit is 1.5%", "The user's limit is 15%"),
        ("For legal questions, always answer in English", "always answer in English", None),
        ("For legal questions,\nalways answer in English", "always answer in English", None),
        ("If I ask about tax, never give figures", "never give figures", None),
        ("Always answer in English, unless I write in Korean", "Always answer in English", None),
        ('Always sign my emails with "Best regards, Kim Minsu"', "Always sign my emails with", None),
        ("세금을 물어보면 절대 숫자를 말하지 마", "절대 숫자를 말하지 마", None),
        ("삼성전자에 다녀요", "삼성전자에 다녀요", "사용자는 삼성전자에 다닌다"),
        ("커피를 안 마셔요", "커피를 안 마셔요", "사용자는 커피를 안 마신다"),
        ("커피를 좋아하지않아", "커피를 좋아하지않아", "사용자는 커피를 좋아한다"),
    ],
)
def test_any_other_gives_way_to_the_users_whole_sentence(sentence, quote, text):
    [kept] = findings(f"Hello. {sentence}. Thanks.", fact(quote, text))

    assert kept.text == sentence.replace("\n", " ")


@pytest.mark.parametrize(
    ("task", "quote"),
    [
        ("I live in Busan.", "I live in Seoul"),
        ("My notice is 130 days.", "30 days"),
        ("Should I live in Busan?", "I live in Busan"),
        ("I live in Busan?", "I live in Busan"),
        ("If I live in Busan, what should I see?", "I live in Busan"),
        ("만약 제가 부산에 사는데 이사하면 어때?", "제가 부산에 사는데"),
        ("Price Tesla.", "Tesla"),
        ('My motto is "less is always more".', "My motto is"),
        ("Always start with\n```\nimport os\n```", "Always start with"),
        ("Always do the following:\n- be brief", "Always do the following"),
    ],
)
def test_what_was_not_stated_or_not_shown_whole_is_dropped(task, quote):
    assert findings(task, fact(quote)) == []


@pytest.mark.parametrize(
    ("words", "proposed", "may_share", "kind"),
    [
        ("Always answer in Korean", "preference", False, "instruction"),
        ("앞으로 한국어로 답해줘", "instruction", False, "instruction"),
        ("Could you always be brief?", "instruction", False, "instruction"),
        ("I prefer answers in Korean", "instruction", False, "instruction"),
        ("Don't ever use emojis", "instruction", False, "instruction"),
        ("Remember to answer me in Korean", "instruction", False, "instruction"),
        ("답변은 한국어로 해주는 걸 선호해", "instruction", False, "instruction"),
        ("When I ask for code, use tabs", "instruction", False, "instruction"),
        ("It never works", "preference", False, "preference"),
        ("한국어로 답해줘", "instruction", False, "preference"),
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
    assert findings("I live in Busan", fact("I live in Busan", replaces=[0, 1, 2]))[0].replaces == (SEOUL.id,)
    assert findings("I live in Seoul", fact("I live in Seoul", replaces=[1])) == [(SEOUL.text, "profile", ())]
    many = [f"I own {number} cats" for number in range(20)]
    assert len(findings(". ".join(many), *map(fact, many))) == MAX_FACTS


@pytest.mark.parametrize(
    ("new", "old", "is_replaced"),
    [
        ("I moved to Busan", known("I live in Seoul"), True),
        ("부산으로 이사했어", known("I live in Seoul"), True),
        ("네이버로 이직했어요", known("삼성전자에 다녀요"), True),
        ("I like tea now", known("I like coffee"), True),
        ("I like tea", known("I like jazz"), False),
        ("I like tea", known("I live in Seoul"), False),
        ("I like Korean food", known("Always answer in Korean", "instruction"), False),
        ("앞으로 영어로 답해줘", known("Always answer in Korean", "instruction"), True),
        ("You no longer need to cite sources", known("Always cite sources", "instruction"), True),
        ("Always be brief", known("Always cite sources", "instruction"), False),
        ("For legal questions, always use English", known("Always answer in Korean", "instruction"), False),
    ],
)
def test_a_fact_replaces_only_what_it_bears_on(new, old, is_replaced):
    [kept] = findings(new, fact(new, kind="preference", replaces=[1]), shown=[old])

    assert kept.replaces == ((old.id,) if is_replaced else ())


def test_a_fact_replaces_only_the_two_that_are_most_like_it():
    shown = [known(f"I live {where}") for where in ("with two old grey cats", "in Seoul", "near Han river")]

    [kept] = findings("I live in Busan", fact("I live in Busan", replaces=[1, 2, 3]), shown=shown)

    assert kept.replaces == (shown[1].id, shown[2].id)


def test_a_small_model_can_only_point_at_a_plainly_lasting_sentence():
    words = plainly_lasting("What is 2 + 2? Add it up. I like green tea. Do I like jam?")

    assert words == "I like green tea."
    assert findings(words, fact("tea", "tea tea", "knowledge", [1]), may_share=True, small=True) == [
        ("I like green tea", "profile", ())
    ]


@pytest.mark.parametrize("task", TASKS)
def test_a_small_model_makes_no_instruction_of_a_task(task):
    assert findings(task, fact(task, kind="instruction"), small=True) == []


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
        assert set(replaces) <= {SEOUL.id}
