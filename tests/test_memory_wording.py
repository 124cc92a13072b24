"""Which wordings are one fact, and which words a search can find."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uptier.memory.gist import gist_of
from uptier.memory.keywords import terms_of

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
