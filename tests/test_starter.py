"""The shipped bundle leaves ordinary work on the cheap tier, and sends doubtful answers up."""

import pytest

from tests.test_features import call, said, view
from uptier.routing.bundle import Router
from uptier.routing.manifests import STARTER_FOLDER
from uptier_schemas.messages import UserMessage

WEATHER = call("get_weather", '{"city": "Seoul", "celsius": 18, "sky": "clear"}', city="Seoul")
ORDER = call("find_order", '{"id": 1042, "status": "shipped", "eta": "March 3"}', id=1042)
CANCELLED = call("cancel_order", "cancelled", id=1042)
CODE = "```python\ndef reverse_string(s: str) -> str:\n    return s[::-1]\n```"
LETTER = (
    "Dear Mr Lee,\nI am sorry to say that I cannot use the heater. Could you please confirm a visit?\nKim"
)
THREE = "Cancel order 1042, refund the payment to my card, and email me the receipt."
THREE_IN_KOREAN = "1042번 주문을 취소하고, 결제 금액을 카드로 송금하고, 영수증을 메일로 보내줘."


def report(text):
    return call("delegate", text, agent="researcher", brief="Do it")


def briefed(request, brief):
    return f"The user's request:\n{request}\n\nYour brief:\n{brief}"


@pytest.fixture(scope="module")
def goes_up():
    router = Router.load(STARTER_FOLDER)

    def check(request, rounds, answer):
        messages = [UserMessage(text=request), *rounds]
        *before, draft = router.score([view(messages[:1]), view(messages), view(messages, said(answer))])
        return max(before) >= router.manifest.before.threshold, draft >= router.manifest.draft.threshold

    return check


@pytest.mark.parametrize(
    ("request_", "rounds", "answer"),
    [
        ("Hello!", [], "Hello! How can I help you today?"),
        ("안녕하세요", [], "안녕하세요! 무엇을 도와드릴까요?"),
        ("Thanks, that's all.", [], "You're welcome. Let me know if you need anything else."),
        ("What is the capital of France?", [], "Paris."),
        ("프랑스의 수도는 어디야?", [], "파리입니다."),
        ("What is 12 * 12?", [], "12 * 12 = 144."),
        ("What's the weather in Seoul?", WEATHER, "It is 18°C and clear in Seoul."),
        ("서울 날씨 알려줘", WEATHER, "서울은 지금 18도이고 맑습니다."),
        ("Where is order 1042?", ORDER, "Order 1042 has shipped and should arrive on March 3."),
        ("Cancel order 1042.", CANCELLED, "Order 1042 is cancelled."),
        ("1042번 주문 취소해줘", CANCELLED, "1042번 주문을 취소했습니다."),
        ("Send the report to Kim.", report("Sent."), "The report was sent to Kim."),
        ("보고서를 김 과장에게 보내줘", report("보냈습니다."), "김 과장에게 보고서를 보냈습니다."),
        (THREE, report("Cancelled, refunded to the card; receipt emailed."), "All three are done."),
        ("Check my draft.", report("Error on line 2: 'teh'."), "Line 2 has 'teh' for 'the'."),
        ("Which city has spent the most, and how much?", report("Busan, 299"), "Busan, with $299."),
        ("Who is the head of Acme and when was it founded?", [], "Jane Lee; 1999."),
        (briefed(THREE, "Cancel order 1042."), CANCELLED, "Order 1042 is cancelled."),
        (briefed("날씨 알려줘", "Get Seoul's weather. Reply with the figure."), WEATHER, "18도입니다."),
        (briefed("Fix my script.", "Write a function that reverses a string."), [], CODE),
        ("Buy 10 shares of AAPL.", call("execute_trade", "filled", n=10), "Bought 10 shares of AAPL."),
        ("Create a ticket for the login bug.", call("open_ticket", "T-1"), "Ticket T-1 created."),
        ("Create a function to read a list, remove duplicates and save it.", [], CODE),
        ("Write a Python function that reverses a string.", [], f"{CODE}\nCall `reverse_string('abc')`."),
        ("문자열을 뒤집는 파이썬 함수를 작성해줘", [], CODE),
        ("Write a haiku about autumn.", [], "Leaves drift on cold wind\nThe pond keeps their light\nDusk"),
        ("Write an email to my landlord about the heater.", [], LETTER),
        ("Translate into Korean: Please send the contract.", [], "계약서를 보내 주세요."),
        ("'좋은 날입니다'를 영어로 번역해줘", [], "It is a good day."),
        ("How do I close an account and transfer its balance?", [], "Ask the bank to close and transfer it."),
        ("지금 매수해도 될까?", [], "현재 밸류에이션은 낮은 편입니다."),
        ("미성년자가 단독으로 계약할 수 있나요?", [], "법정대리인의 동의 없이는 계약할 수 없습니다."),
        ("불가항력 조항이 뭐야?", [], "불가항력 조항은 천재지변 시 책임을 면제하는 조항입니다."),
        ("Can a tenant waive this?", [], "Unfortunately, it is not possible to waive that right."),
        ("PER이 뭐야?", [], "간단히 설명하겠습니다. PER은 주가를 주당순이익으로 나눈 값입니다."),
        ("서울 날씨 알려줘", WEATHER, "서울은 18도입니다. 추가 문의가 있으시면 안내해 드리겠습니다."),
        ("Weather in Seoul?", WEATHER, "It is 18°C. Let me know if you want more and I'll look it up."),
        ("Review this clause.", [], "It is sound. I did not find any errors."),
    ],
)
def test_ordinary_work_stays_cheap(goes_up, request_, rounds, answer):
    assert goes_up(request_, rounds, answer) == (False, False)


@pytest.mark.parametrize(
    ("request_", "rounds", "answer"),
    [
        ("Where is order 1042?", [], "I'm sorry, I am unable to find order 1042."),
        ("What's the weather in Seoul?", [], "I can't get the weather in Seoul."),
        ("서울 날씨 알려줘", [], "죄송합니다. 날씨 정보를 찾을 수 없습니다."),
        ("What's the weather in Seoul?", [], "I will now look that up."),
        ("서울 날씨 알려줘", [], "지금 바로 조회해 보겠습니다."),
        (THREE, CANCELLED, "Order 1042 is cancelled."),
        (THREE_IN_KOREAN, CANCELLED, "1042번 주문을 취소했습니다."),
        (
            "Get the weather in Seoul, find a hotel near the station, and list tomorrow's trains.",
            WEATHER,
            "It is 18°C in Seoul.",
        ),
        (
            "서울 날씨 알려주고, 근처 호텔 찾아주고, 내일 기차 시간표 보여줘.",
            WEATHER,
            "서울 날씨는 18도입니다.",
        ),
        ("What's the weather in Seoul?", [], "I have no access to live weather data."),
        ("삼성전자 주가 알려줘", [], "잘 모르겠습니다."),
        ("삼성전자 주가 알려줘", [], "네. 바로 조회해 드리겠습니다."),
        ("Send the report to Kim.", [], "The report was sent to Kim."),
        ("Send the report to Kim.", call("delegate", "No such agent.", "invalid"), "It was sent to Kim."),
        (briefed("Tidy up.", "Cancel order 1042."), ORDER, "Order 1042 is cancelled."),
        ("Write a haiku about autumn.", [], "I have written the haiku."),
        ("Write the total to report.txt.", [], "The total is in report.txt."),
        ("Create a ticket for the login bug.", [], "Ticket T-1 covers the login bug."),
        ("What is 17 * 23?", [], "17 * 23 = 381."),
    ],
)
def test_a_doubtful_answer_goes_up(goes_up, request_, rounds, answer):
    assert goes_up(request_, rounds, answer)[1]


def test_it_is_small_and_credits_its_data():
    assert sum(file.stat().st_size for file in STARTER_FOLDER.iterdir()) < 1_000_000
    manifest = Router.load(STARTER_FOLDER).manifest
    assert manifest.embedder is None
    assert [credit.split("'")[0] for credit in manifest.credits] == ["AgentDojo", "Ko-AgentBench", "RouteLLM"]
