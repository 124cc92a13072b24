"""Which wordings are one fact, and which words a search can find."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uptier.memory.gist import gist_of
from uptier.memory.keywords import terms_of
from uptier.memory.standing import is_standing

REPEATS = [
    ("I prefer tea", "The user prefers tea."),
    ("Prefers tea", "i really prefer tea!"),
    ("I don't eat pork", "User does not eat pork"),
    ("I'm a lawyer", "The user is a lawyer"),
    ("My limit is $20,000", "The user's limit is $20000"),
    ("The fee is 5 percent", "Fee is 5%"),
    ("Always answer in Korean", "Please always reply in Korean."),
    ("나는 녹차를 좋아한다", "저는 녹차를 좋아해요."),
    ("사용자는 부산에 살고 있다", "부산에 살고있습니다"),
    ("내 상사는 김민준이다", "제 상사가 김민준입니다"),
    ("채권을 줄이기로 했다", "채권을 줄이기로 했어요"),
]
CHANGES = [
    ("My limit is 1.5%", "My limit is 15%"),
    ("The margin is -5", "The margin is 5"),
    ("The fee is .5%", "The fee is 5%"),
    ("It costs $5", "It costs €5"),
    ("Alert me if x > 5", "Alert me if x < 5"),
    ("I use C", "I use C++"),
    ("Buy only bonds rated A", "Buy only bonds rated A-"),
    ("I hold class A shares", "I hold class shares"),
    ("I eat pork", "I don't eat pork"),
    ("I live in Seoul", "I lived in Seoul"),
    ("My lawyer is William", "My lawyer is Williams"),
    ("We meet on Monday", "We meet on Tuesday"),
    ("I prefer tea to coffee", "I prefer coffee to tea"),
    ("I owe Lee", "Lee owes me"),
    ("I am allergic to nuts and shellfish", "I am allergic to nuts"),
    ("내 상사는 김민준이다", "내 상사는 김민수다"),
    ("커피를 마신다", "커피를 안 마신다"),
    ("부산에 살고 있다", "부산에 살고 있었다"),
    ("철수가 영희를 고소했다", "철수를 영희가 고소했다"),
    ("서울에서 간다", "서울로 간다"),
    ("회의는 3시부터다", "회의는 3시까지다"),
]


@pytest.mark.parametrize(("first", "second"), REPEATS)
def test_a_rewording_is_a_repeat(first, second):
    assert gist_of(first) == gist_of(second)


@pytest.mark.parametrize(("first", "second"), CHANGES)
def test_a_change_is_not(first, second):
    assert gist_of(first) != gist_of(second)


@given(st.text(), st.lists(st.decimals(-1000, 1000, places=2), min_size=2, max_size=2, unique=True))
def test_another_number_is_never_a_repeat(text, numbers):
    assert gist_of(f"{text} {numbers[0]}") != gist_of(f"{text} {numbers[1]}")
    assert all(terms_of(text))


@pytest.mark.parametrize(
    ("fact", "query", "shared"),
    [
        ("I manage the portfolios", "Who is managing a portfolio?", {"manag", "portfolio"}),
        ("삼성전자를 담당합니다", "삼성전자의 담당은 누구입니까", {"삼성", "성전", "전자", "담당"}),
        ("차를 샀다", "내 차는 뭐야?", {"차"}),
        ("주간 회의", "회의를 잡아줘", {"회의"}),
        ("ETF를 선호합니다", "오늘은 etf가 올랐습니다", {"etf"}),
    ],
)
def test_words_match_whatever_their_endings(fact, query, shared):
    assert set(terms_of(fact)) & set(terms_of(query)) == shared


STANDING = [
    "Always answer in Korean",
    "Could you please never use emojis?",
    "From now on, answer in Korean",
    "Answer in Korean from now on",
    "If I ask about tax, never give figures",
    "Whenever I paste code, add types",
    "I'd rather you didn't use tables",
    "Call me Kim",
    "항상 출처를 알려줘",
    "앞으로 한국어로 답해줘",
    "절대 이모지 쓰지 마",
    "이제부터 존댓말 써",
]
STANDING_IF_KEPT = [
    "Answer in Korean",
    "Use metric units",
    "Keep answers short",
    "Be concise",
    "존댓말 써",
    "반말로 해",
]
NOT_STANDING = [
    "It never works",
    "Never been to Japan",
    "Never mind",
    "From now on I work at Acme",
    "Call me a taxi",
    "Write-offs are approved by Kim",
    "Reply rate is 4%",
    "Format of invoices is PDF",
    "엄마가 매달 용돈을 줘요",
    "엄마가 항상 요리를 해줘요",
]
TASKS = [
    "Explain why the sky is always blue",
    "Explain why my build fails every time",
    "Write a poem about how love never dies",
    "I want answers to these questions",
    "절대값 함수를 설명해줘",
    "앞으로 금리 전망을 알려줘",
    "하늘이 왜 항상 파란지 설명해줘",
]


def test_an_instruction_stands_if_its_wording_or_its_keeper_says_so():
    assert list(filter(is_standing, STANDING + STANDING_IF_KEPT + NOT_STANDING + TASKS)) == STANDING
    kept = [each for each in STANDING_IF_KEPT + NOT_STANDING if is_standing(each, is_to_be_kept=True)]
    assert kept == STANDING_IF_KEPT
