"""Claude's wires: replies and errors."""

import json
from decimal import Decimal

import anthropic
import httpx2
import pytest

from tests.simulation.wire import (
    BEDROCK_OLD_HAIKU,
    BEDROCK_VERSION,
    HAIKU,
    HEADERS,
    HI,
    MARK,
    MARK_1H,
    OLD_HAIKU,
    SONNET,
    SYSTEM,
    TOOL,
    assistant,
    both_wires,
    replayed,
    result,
    text,
    use,
    user,
)
from tests.simulator import Call, Fault, Model, Reply, Result, Usage


@both_wires
@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_round_trip(sim, ask, wire, stream):
    options = {"wire": wire, "stream": stream, "tools": [TOOL], "system": "be brief"}
    sim.script = lambda request: Reply("Looking.", [Call("look", {"at": "é"}), Call("look")], thinking="hmm")
    first = ask(**options)
    thinking, said, call, bare_call = first.content
    assert (thinking.thinking, said.text, call.input, bare_call.input) == ("hmm", "Looking.", {"at": "é"}, {})
    assert (first.stop_reason, first.usage.output_tokens) == ("tool_use", 1 + 2 + 4 + 2)

    sim.script = lambda request: "done"
    results = user(result(call.id), result(bare_call.id, is_error=True))
    assert (
        ask(HI, replayed(first), results, tool_choice={"type": "none"}, **options).stop_reason == "end_turn"
    )
    request = sim.requests[1]
    assert (request.wire, request.system, request.tools) == (wire, "be brief", ["look"])
    assert (request.user_texts, request.rounds, request.tools_allowed) == (["hi"], 1, False)
    assert (
        request.results
        == request.last_results
        == [Result("look", "seen", False), Result("look", "seen", True)]
    )
    assert request.arrived_at <= request.finished_at


def test_user_text_restarts_the_count_of_rounds(sim, ask):
    history = [
        HI,
        assistant(use("a")),
        user(result("a"), text("more")),
        assistant(use("b")),
        user(result("b")),
    ]
    ask(*history)
    request = sim.requests[0]
    assert (request.rounds, len(request.results), len(request.last_results)) == (1, 2, 1)


@both_wires
def test_a_fault_is_neither_billed_nor_cached(sim, ask, wire):
    sim.script = lambda request: Fault(429, retry_after=7, error_code="enforced_spend_limit_reached")
    with pytest.raises(anthropic.RateLimitError) as caught:
        ask(wire=wire, system=SYSTEM)
    assert caught.value.response.headers["retry-after"] == "7"
    if wire == "anthropic":
        assert (caught.value.type, caught.value.error_code) == (
            "rate_limit_error",
            "enforced_spend_limit_reached",
        )
    else:
        assert caught.value.response.headers["x-amzn-errortype"] == "ThrottlingException"
    assert (sim.bill(), sim.requests[0].usage) == (0, Usage())
    sim.script = lambda request: "ok"
    assert ask(wire=wire, system=SYSTEM).usage.cache_read_input_tokens == 0


@both_wires
def test_cut_streams_are_billed(sim, ask, wire):
    sim.script = lambda request: Reply("12345678", cut="clean")
    message = ask(wire=wire, stream=True)
    assert (message.stop_reason, message.content[0].text) == (None, "123456")

    sim.script = lambda request: Reply("12345678", cut="overloaded")
    with pytest.raises(anthropic.APIStatusError) as caught:
        ask(wire=wire, stream=True)
    assert caught.value.status_code == 200
    assert caught.value.type == ("overloaded_error" if wire == "anthropic" else "serviceUnavailableException")

    sim.script = lambda request: Reply("12345678", cut="abort")
    with pytest.raises((httpx2.TransportError, anthropic.APIConnectionError)):
        ask(wire=wire, stream=True)
    assert sim.bill() == 3 * Decimal("0.000022")  # 1 in at $2, 2 out at $10


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"max_tokens": None}, "max_tokens: Field required"),
        ({"colour": "red"}, "colour: Extra inputs"),
        ({"temperature": 0}, "temperature: Extra inputs"),
        ({"tools": [{**TOOL, "name": "a.b"}]}, "tools.0.name"),
        ({"tools": [TOOL, TOOL]}, "unique"),
        ({"tools": [TOOL], "tool_choice": {"type": "any"}}, "not supported for this model"),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, "budget_tokens"),
        ({"thinking": {"type": "disabled"}}, "not supported for this model"),
        ({"system": [text("s", **MARK)] * 5}, "at most 4"),
        ({"system": [text("s", **MARK)] * 4, **MARK}, "at most 4"),
        ({"system": [text("s", **MARK), text("s", **MARK_1H)]}, "1h cache_control cannot come after"),
        ({"system": "\ud83d"}, "not valid JSON"),
        ({"system": [7]}, "wrong type"),
        ({"model": OLD_HAIKU, "system": "s" * 800_000}, "prompt is too long: 200001 tokens > 200000"),
        ([], "at least one"),
        ([user()], "non-empty"),
        ([user(text(" \n"))], "non-whitespace"),
        ([assistant(text("a")), HI], "first message"),
        ([HI, assistant(text("a"))], "prefill"),
        ([HI, assistant(use("a:1")), user(result("a:1"))], "tool_use.id"),
        ([HI, *[assistant(use("a")), user(result("a"))] * 2], "unique"),
        ([HI, assistant(use("a", input="{}")), user(result("a"))], "tool_use.input"),
        ([HI, assistant(use("a")), HI], "none was found for a"),
        ([HI, assistant(use("a")), user(text("first"), result("a"))], "none was found for a"),
        ([HI, assistant(use("a"), use("b")), user(result("a")), user(result("b"))], "none was found for b"),
        ([HI, assistant(use("a")), user(result("a", content=[text("")]))], "non-whitespace"),
        ([user(result("a"))], "no open tool_use"),
        ([HI, assistant({"type": "thinking", "thinking": "", "signature": "x"}), HI], "Invalid `signature`"),
        (
            [HI, assistant({"type": "thinking", "thinking": "", "signature": "x", **MARK}), HI],
            "cache_control",
        ),
    ],
)
def test_messages_rejections(sim, http, change, reason):
    body = {"model": SONNET, "max_tokens": 2000, "messages": [HI]}
    body |= {"messages": change} if isinstance(change, list) else change
    content = json.dumps({key: value for key, value in body.items() if value is not None})
    response = http.post("/v1/messages", content=content, headers=HEADERS)
    error = response.json()["error"]
    assert (response.status_code, error["type"]) == (400, "invalid_request_error")
    assert reason in error["message"]
    assert (sim.rejections, sim.requests, sim.bill()) == ([error["message"]], [], 0)


def test_older_models_accept_what_newer_ones_refuse(sim, ask):
    ask(HI, assistant(text("Well,")), model=OLD_HAIKU)
    ask(model=OLD_HAIKU, max_tokens=2000, thinking={"type": "enabled", "budget_tokens": 1024})
    ask(model=HAIKU, tools=[TOOL], tool_choice={"type": "any"})
    assert sim.count == 3


def test_keys_and_model_names(sim, http):
    def status(model, **headers):
        body = {"model": model, "max_tokens": 1, "messages": [HI]}
        return http.post("/v1/messages", json=body, headers=HEADERS | headers).status_code

    assert status(SONNET, **{"x-api-key": ""}) == status(SONNET, **{"x-api-key": "wrong"}) == 401
    assert status("mine") == 404
    sim.models["mine"] = Model()
    assert status("mine") == 200


@pytest.mark.parametrize(
    ("model", "token", "change", "status"),
    [
        (BEDROCK_OLD_HAIKU, "token", {}, 200),
        (BEDROCK_OLD_HAIKU, None, {}, 403),
        (BEDROCK_OLD_HAIKU, "wrong", {}, 403),
        (BEDROCK_OLD_HAIKU, "token", {"anthropic_version": "2026-10-21"}, 400),
        (BEDROCK_OLD_HAIKU, "token", {"model": OLD_HAIKU}, 400),
        (BEDROCK_OLD_HAIKU, "token", {"stream": True}, 400),
        (BEDROCK_OLD_HAIKU, "token", MARK, 400),
        (f"global.anthropic.{HAIKU}", "token", MARK, 200),
        (HAIKU, "token", {}, 404),
    ],
)
def test_the_bedrock_envelope(sim, http, model, token, change, status):
    body = {**BEDROCK_VERSION, "max_tokens": 1, "messages": [HI], **change}
    headers = {"authorization": f"Bearer {token}"} if token else {}
    assert http.post(f"/model/{model}/invoke", json=body, headers=headers).status_code == status


def test_thinking_is_bound_to_its_text_account_and_prefix(sim, ask):
    sim.script = lambda request: Reply("ok", thinking="hmm")
    turn = replayed(ask(system="rules"))
    ask(user(text("hi", **MARK)), turn, HI, system=[text("rules", **MARK)], model=HAIKU)

    reworded = assistant({**turn["content"][0], "thinking": "aha"}, text("ok"))
    for messages, options in [
        ((HI, turn, HI), {"system": "other rules"}),
        ((HI, turn, HI), {"tools": [TOOL]}),
        ((HI, turn, HI), {"wire": "bedrock"}),
        ((user(text("hello")), turn, HI), {}),
        ((HI, reworded, HI), {}),
    ]:
        with pytest.raises(anthropic.BadRequestError, match="signature"):
            ask(*messages, **{"system": "rules", **options})
