"""The shipped bundle leaves ordinary work on the cheap tier, and sends doubtful answers up."""

import pytest

from tests.test_features import call, said, view
from uptier.routing.bundle import Router
from uptier.routing.manifests import STARTER_FOLDER
from uptier_schemas.messages import UserMessage

WEATHER = call("get_weather", '{"city": "Seoul", "celsius": 18, "sky": "clear"}', city="Seoul")
ORDER = call("find_order", '{"id": 1042, "status": "shipped", "eta": "March 3"}', id=1042)
CANCELLED = call("cancel_order", "cancelled", id=1042)
THREE = "Cancel order 1042, refund the payment to my card, and email me the receipt."
THREE_IN_KOREAN = "1042번 주문을 취소하고, 결제 금액을 카드로 송금하고, 영수증을 메일로 보내줘."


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
