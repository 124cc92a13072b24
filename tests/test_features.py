"""What the router sees of a thread."""

import math
import time

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from uptier.routing.features import COUNT_GROUPS, DRAFT_GROUPS, TEXT_CHARS, view_of
from uptier.routing.signals.arithmetic import check_sums
from uptier.transcript import Transcript
from uptier_schemas.memory import Recall
from uptier_schemas.messages import AssistantMessage, Segment, Text, ToolCall, ToolResult, UserMessage
from uptier_schemas.snapshot import Agent, ToolSpec

AGENT = Agent(name="agent", prompt="Be brief.", tools={})


def user(text):
    return UserMessage(text=text)


def said(text):
    return AssistantMessage(parts=(Text(text=text),))


def call(name, result, problem=None, **arguments):
    return [
        AssistantMessage(parts=(ToolCall(id="c", name=name, arguments=arguments),)),
        ToolResult(call_id="c", text=result, problem=problem),
    ]


def view(messages, draft=None, supervisor_tier=None):
    return view_of(AGENT, Transcript(messages), draft, supervisor_tier)


def some(counts, expected):
    return {name: counts.get(name) for name in expected}


def test_the_recipes_counts_are_of_the_current_turn():
    both = AssistantMessage(parts=tuple(ToolCall(id=at, name="quote", arguments={"of": at}) for at in "ab"))
    results = [ToolResult(call_id="a", text="12345"), ToolResult(call_id="b", text="678")]
    earlier = [user("Hi"), *call("now", "noon"), said("Hello")]
    seen = view([*earlier, user("Get the price of a and b."), *call("list", "a, b"), both, *results])
    assert (seen.trigger, seen.query) == ("TOOL_RESULT", "Get the price of a and b.")
    assert seen.context.endswith("assistant: quote(a) quote(b)\ntool: 12345\ntool: 678")
    assert [seen.counts[name] for name in COUNT_GROUPS["recipe counts"]] == [2, 3, 2, 8]
    assert "supervisor_tier" not in seen.counts


def test_errors_retries_and_changes_are_counted_without_tool_specs():
    messages = [
        user("Pay the bill."),
        *call("getBill", "timed out", "failed", id=1),
        *call("getBill", '{"error": null, "due": 20}', id=1),
        *call("search_payees", "[]"),
        *call("send_money", "sent", amount=20),
        *call("send_receipt", "ValueError: no address"),
    ]
    expected = {
        "tool_errors": 2,
        "unresolved_errors": 1,
        "latest_failed": 1,
        "empty_results": 1,
        "retries": 1,
        "repeated_calls": 1,
        "distinct_tools": 4,
        "changes_made": 1,
    }
    assert some(view(messages).counts, expected) == expected
    spec = ToolSpec(name="getBill", description="Gets a bill.", parameters={})
    assert view_of(AGENT.model_copy(update={"tools": {spec.name: spec}}), Transcript(messages)) == view(
        messages
    )


@pytest.mark.parametrize("follow_up", ["yes", "Sort the trades we just saw", "아까 그거 다시 보여줘", "네"])
def test_a_follow_up_is_seen_with_the_request_before_it(follow_up):
    earlier = [user("Rebalance my portfolio."), said("Shall I?")]
    seen = view([*earlier, user(follow_up), *call("trades", "none") * 150])
    assert seen.query == f"Rebalance my portfolio.\n{follow_up}"
    assert seen.counts["references"] + seen.counts["assents"] >= 1
    assert view([user(follow_up)]).counts["is_follow_up"] == 0
    assert view([*earlier, user("What is a bond?")]).query == "What is a bond?"


def test_a_specialist_sees_the_request_and_is_held_only_to_its_brief():
    first = user("The user's request:\nFind order 7 and cancel it.\n\nYour brief:\nFind order 7.")
    seen = view(
        [first, *call("find_order", "shipped", id=7)], said("Order 7 has shipped."), supervisor_tier=1
    )
    assert seen.query == "Find order 7 and cancel it.\nFind order 7."
    assert (seen.counts["supervisor_tier"], seen.draft.counts["changes_undone"]) == (1, 0)


@pytest.mark.parametrize("kind", [{"recall": Recall()}, {"segment": Segment(keep_from=0)}])
@pytest.mark.parametrize("earlier", [[], [user("Rebalance my portfolio."), said("Shall I?")]])
@pytest.mark.parametrize("rounds", [[], call("get_price", "12")])
def test_memories_and_summaries_only_ground_figures(kind, earlier, rounds):
    note, plain = UserMessage(text="The budget is 7,500.", note=True, **kind), [*earlier, user("yes")]
    assert view([*plain, note, *rounds]) == view([*plain, *rounds, note]) == view([*plain, *rounds])
    seen = view([*plain, note, *call("get_price", "12")], said("12 of your 7,500."))
    assert seen.draft.counts["figures_ungrounded"] == 0


def test_a_report_grounds_a_supervisors_answer():
    messages = [user("Pay the invoice."), *call("delegate", "Paid 1,250.", agent="clerk", brief="Pay it.")]
    expected = {"changes_undone": 0, "no_change_made": 0, "figures_ungrounded": 1, "arguments_ungrounded": 0}
    assert some(view(messages, said("Paid 1,250, with 310 of tax.")).draft.counts, expected) == expected


@pytest.mark.parametrize(
    ("answer", "signs"),
    [
        ("It is in Busan. Let me know if you need more.", set()),
        ("부산에 있습니다. 더 도와드릴까요?", set()),
        ("In Busan. Is there anything else I can do?", set()),
        ("I\N{RIGHT SINGLE QUOTATION MARK}m unable to find it.", {"gives_up"}),
        ("죄송합니다. 찾을 수 없습니다.", {"gives_up", "apologises"}),
        ("Could you provide the order number?", {"asks_back", "ends_with_question"}),
        ("주문 번호를 알려주세요.", {"asks_back"}),
        ("I will now look that up:", {"promises", "breaks_off"}),
        ("바로 조회하겠습니다.", {"promises"}),
        ('{"name": "find", "arguments": {}}', {"unmade_call"}),
    ],
)
def test_signs_of_stopping_early(answer, signs):
    counts = view([user("Where is my parcel?")], said(answer)).draft.counts
    assert {name for name in DRAFT_GROUPS["stopping early"] if counts[name]} == signs


def test_what_is_left_undone_or_made_up():
    messages = [
        user("Look up invoice 88, send it to Mina, and delete 'old draft'."),
        *call("get_invoice", "total: 1,250.50", id=88),
        *call("send_mail", "sent", to="mina@example.com"),
    ]
    expected = {
        "changes_undone": 1,
        "asks_untouched": 1,
        "literals_unused": 1,
        "arguments_ungrounded": 1,
        "placeholders": 1,
        "figures_ungrounded": 1,
    }
    counts = view(messages, said("Invoice 88 is for $1250.5, with $310 of tax.")).draft.counts
    assert some(counts, expected) == expected


@pytest.mark.parametrize(
    ("text", "verdicts"),
    [
        ("2 + 3 * 4 = 14, so 14 - 5 = 8.", [True, False]),
        ("$1,200 x 3 days = $3,600", [True]),
        ("10 / 3 = 3.33 and 1 / 0 = 0", [True, False]),
        ("3,000원 + 500원 = 4,000원", [False]),
        ("(1 + 2) * 3 + 1 = 10, y + 2 + 2 = 9, 1 / 4 = 25%, 2 + 2 = 1 + 3", []),
    ],
)
def test_only_plain_sums_are_checked(text, verdicts):
    assert check_sums(text) == verdicts


@pytest.mark.parametrize("filler", ["word 12, ", "1+", "a", " ", "가", "a.", "1 = "])
def test_the_work_is_bounded(filler):
    def seconds(chars, rounds):
        text = filler * (chars // len(filler))
        transcript = Transcript([user(text), *call("send", text[:20_000], to=[text[:300]] * 3) * rounds])
        draft, times = said(f"{text}."), []
        for _ in range(3):
            start = time.thread_time()
            view_of(AGENT, transcript, draft)
            times.append(time.thread_time() - start)
        return min(times)

    assert seconds(1_000_000, 300) < min(0.002 + 2 * seconds(20_000, 30), 0.02)


TEXTS = st.lists(
    st.text(max_size=8) | st.sampled_from([*"=+/.,1 \n", "9" * 400, "send ", "아까", "x" * 2100])
)
TEXTS = TEXTS.map("".join)
ARGUMENTS = st.recursive(st.none() | st.integers() | TEXTS, lambda inner: st.lists(inner), max_leaves=4)
STEPS = st.one_of(
    TEXTS.map(lambda text: [said(text), user(text)]),
    TEXTS.map(lambda text: [UserMessage(text=text, note=True)]),
    st.builds(call, st.sampled_from(["get", "send"]), TEXTS, st.sampled_from([None, "failed"]), to=ARGUMENTS),
)


@seed(3)
@settings(max_examples=50, deadline=None, database=None)
@given(TEXTS, st.lists(STEPS, max_size=5), TEXTS)
def test_any_thread_gives_a_bounded_view_that_its_draft_does_not_change(request, steps, answer):
    messages = [user(request), *(message for step in steps for message in step)]
    seen = view(messages, said(answer))
    assert max(len(seen.query), len(seen.context), len(seen.draft.text)) <= TEXT_CHARS
    for counts, groups in ((seen.counts, COUNT_GROUPS), (seen.draft.counts, DRAFT_GROUPS)):
        assert counts.keys() <= {name for names in groups.values() for name in names}
        assert all(math.isfinite(value) and value >= 0 for value in counts.values())
    assert seen.model_copy(update={"draft": None}) == view(messages)
