"""The simulator judges the product, so these judge the simulator, with real clients and spelled-out bills.

A token is four bytes, rounded up for each block: "hi" and "ok" are one each, and `SYSTEM` is a thousand.
"""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import aiohttp
import anthropic
import httpx2
import pytest

from tests.simulator import Call, Fault, Model, Price, Reply, Result, Simulator, Usage

HAIKU, OLD_HAIKU, SONNET = "claude-haiku-5-5", "claude-haiku-4-5", "claude-sonnet-5-6"
BEDROCK_OLD_HAIKU = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
BEDROCK_VERSION = {"anthropic_version": "bedrock-2023-05-31"}
HEADERS = {"x-api-key": "key", "anthropic-version": "2026-10-21"}
TOOL = {"name": "look", "input_schema": {"type": "object"}}
MARK = {"cache_control": {"type": "ephemeral"}}
MARK_1H = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def text(content, **extra):
    return {"type": "text", "text": content, **extra}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def use(call_id, **extra):
    return {"type": "tool_use", "id": call_id, "name": "look", "input": {}, **extra}


def result(call_id, **extra):
    return {"type": "tool_result", "tool_use_id": call_id, "content": "seen", **extra}


HI = {"role": "user", "content": "hi"}
SYSTEM = [text("s" * 4000, **MARK)]


@pytest.fixture(scope="module")
def server():
    with pytest.MonkeyPatch.context() as patch, Simulator() as simulator:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield simulator


@pytest.fixture
def sim(server):
    server.reset()
    server.models.clear()
    server.script, server.clock = lambda request: "ok", time.monotonic
    return server


@pytest.fixture(scope="module")
def http(server):
    with httpx2.Client(base_url=server.url, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def clients(server):
    shared = {"base_url": server.url, "max_retries": 0}
    aws = {"aws_access_key": "AKIDUMMY", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
    with (
        anthropic.Anthropic(api_key="key", **shared) as direct,
        anthropic.AnthropicBedrock(**aws, **shared) as bedrock,
    ):
        yield {"anthropic": direct, "bedrock": bedrock}


@pytest.fixture
def ask(sim, clients):
    """Send a request through the SDK and return the final message."""

    def ask(*messages, wire="anthropic", model=SONNET, stream=False, geography="global", **options):
        options = {"model": model, "max_tokens": 100, "messages": messages or [HI], **options}
        if wire == "bedrock":
            options |= {"model": f"{geography}.anthropic.{model}", "extra_body": BEDROCK_VERSION}
        if not stream:
            return clients[wire].messages.create(**options)
        with clients[wire].messages.stream(**options) as events:
            return events.get_final_message()

    return ask


@pytest.fixture
def chat(sim, http):
    def chat(*messages, **options):
        return http.post(
            "/v1/chat/completions", json={"model": "local", "messages": messages or [HI], **options}
        )

    return chat


def replayed(message):
    return assistant(*(block.model_dump(exclude_none=True) for block in message.content))


def wait_until(condition):
    deadline = time.monotonic() + 5
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


both_wires = pytest.mark.parametrize("wire", ["anthropic", "bedrock"])


# Claude: replies and errors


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


# Claude: the cache and the bill


@pytest.mark.parametrize(
    ("options", "written", "read"),
    [
        ({}, "0.002512", "0.000112"),  # 1000 at $2.50 then $0.10; 1 in at $2; 1 out at $10
        ({"stream": True, "wire": "bedrock"}, "0.002512", "0.000112"),
        ({"wire": "bedrock", "geography": "eu"}, "0.0027632", "0.0001232"),
        ({"system": [text("s" * 4000, **MARK_1H)]}, "0.004012", "0.000112"),
        ({"model": OLD_HAIKU}, "0.001006", "0.001006"),  # under its minimum, so never cached
    ],
)
def test_a_write_then_a_read(sim, ask, options, written, read):
    for _ in range(2):
        ask(**{"system": SYSTEM, **options})
    assert [request.cost for request in sim.requests] == [Decimal(written), Decimal(read)]
    assert sim.bill() == Decimal(written) + Decimal(read)


def test_haiku_costs_five_times_more_above_100_000_tokens(sim, ask):
    ask(user(text("x" * 400_000)), model=HAIKU)
    ask(user(text("x" * 400_001)), model=HAIKU)
    assert [request.cost for request in sim.requests] == [Decimal("0.0100005"), Decimal("0.050003")]


def test_writes_are_split_by_ttl(ask):
    usage = ask(user(text("x" * 400)), system=[text("s" * 4000, **MARK_1H)], stream=True, **MARK).usage
    written = usage.cache_creation
    assert (written.ephemeral_1h_input_tokens, written.ephemeral_5m_input_tokens) == (1000, 100)
    assert (usage.cache_creation_input_tokens, usage.input_tokens) == (1100, 0)


@pytest.mark.parametrize(
    ("change", "tokens_read"),
    [
        ({}, 1007),  # 6 for the tool, 1000 for the system prompt, 1 for the message
        ({"tool_choice": {"type": "auto"}}, 1007),
        ({"tool_choice": {"type": "none"}}, 1006),
        ({"output_config": {"effort": "low"}}, 1006),
        ({"system": [text("t" * 4000, **MARK)]}, 0),
        ({"tools": [{**TOOL, "description": "new"}]}, 0),
        ({"model": HAIKU}, 0),
        ({"wire": "bedrock"}, 0),
    ],
)
def test_what_a_change_loses(ask, change, tokens_read):
    options = {"tools": [TOOL], "system": SYSTEM, **MARK}
    ask(**options)
    assert ask(**options | change).usage.cache_read_input_tokens == tokens_read


@pytest.mark.parametrize(("blocks_added", "tokens_read"), [(19, 1000), (20, 0)])
def test_lookback_reaches_twenty_blocks(ask, blocks_added, tokens_read):
    ask(user(*SYSTEM))
    longer = user(text("s" * 4000), *[text("more")] * blocks_added)
    assert ask(longer, **MARK).usage.cache_read_input_tokens == tokens_read


@pytest.mark.parametrize(("wire", "tokens_read"), [("anthropic", 1000), ("bedrock", 0)])
def test_only_the_direct_api_counts_a_run_of_tool_blocks_as_one(ask, wire, tokens_read):
    opening, ids = user(text("s" * 4000)), "abcdefghijkl"
    ask(opening, wire=wire, **MARK)
    usage = ask(opening, assistant(*map(use, ids)), user(*map(result, ids)), wire=wire, **MARK).usage
    assert usage.cache_read_input_tokens == tokens_read


def test_reads_renew_the_ttl(sim, ask):
    for now in (0, 299, 598, 899):
        sim.clock = lambda now=now: now
        ask(system=SYSTEM)
    assert [request.usage.cache_read for request in sim.requests] == [0, 1000, 1000, 0]


def test_the_ttl_runs_from_the_start_of_the_request(sim, ask):
    def take_301_seconds(request):
        sim.clock = lambda: 301
        return "ok"

    sim.script, sim.clock = take_301_seconds, lambda: 0
    ask(system=SYSTEM)
    assert ask(system=SYSTEM).usage.cache_read_input_tokens == 0


def test_an_entry_is_unreadable_until_its_response_starts(sim, ask):
    release = threading.Event()
    sim.script = lambda request: Reply("ok", until=release if sim.count == 1 else None)
    with ThreadPoolExecutor() as pool:
        pool.submit(ask, system=SYSTEM)
        try:
            wait_until(lambda: sim.requests)
            ask(system=SYSTEM)
            assert sim.requests[0].finished_at is None
        finally:
            release.set()
    ask(system=SYSTEM)
    assert [request.usage.cache_read for request in sim.requests] == [0, 0, 1000]


def test_zero_max_tokens_only_warms_the_cache(sim, ask):
    assert ask(system=SYSTEM, max_tokens=0).content == []
    assert sim.requests[0].usage == Usage(input=1, cache_write_5m=1000)


# OpenAI-compatible servers


def calls(*ids, arguments="{}"):
    function = {"name": "look", "arguments": arguments}
    return {
        "role": "assistant",
        "tool_calls": [{"id": i, "type": "function", "function": function} for i in ids],
    }


def answer(call_id):
    return {"role": "tool", "tool_call_id": call_id, "content": "seen"}


def test_a_chat_round_trip(sim, chat):
    sim.script = lambda request: Reply(calls=[Call("look", {"at": 1})], thinking="hmm")
    choice = chat().json()["choices"][0]
    message = choice["message"]
    assert (choice["finish_reason"], message["reasoning_content"]) == ("tool_calls", "hmm")
    chat({"role": "system", "content": "rules"}, HI, message, answer(message["tool_calls"][0]["id"]))
    request = sim.requests[1]
    assert (request.system, request.rounds, request.last_results) == (
        "rules",
        1,
        [Result("look", "seen", False)],
    )
    assert sim.bill() == 0


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_chat_stream_carries_raw_arguments(sim, chat, include_usage):
    sim.script = lambda request: Reply("Looking.", [Call("look", '{"at": "cut o', id="a:1")])
    response = chat(stream=True, stream_options={"include_usage": include_usage})
    *lines, done = [line.removeprefix("data: ") for line in response.text.splitlines() if line]
    chunks = [json.loads(line) for line in lines]
    deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
    pieces = [call for delta in deltas for call in delta.get("tool_calls", ())]
    assert "".join(delta.get("content", "") for delta in deltas) == "Looking."
    assert "".join(piece["function"]["arguments"] for piece in pieces) == '{"at": "cut o'
    assert (pieces[0]["id"], done, "usage" in chunks[-1]) == ("a:1", "[DONE]", include_usage)


def test_the_automatic_cache_counts_whole_pages_inside_prompt_tokens(sim, chat):
    sim.models["local"] = Model(price=Price(input=1, output=2, cache_read="0.5"))
    chat(user(text("x" * 392 + "a")))  # 400 bytes with its role and newline
    usage = chat(user(text("x" * 392 + "b"))).json()["usage"]
    assert (usage["prompt_tokens"], usage["prompt_tokens_details"]) == (100, {"cached_tokens": 64})
    assert sim.bill() == Decimal("0.000102") + Decimal("0.000070")
    sim.models["local"] = Model(reports_cache=False)
    assert chat().json()["usage"]["prompt_tokens_details"] is None


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([HI, calls("a", arguments='{"at'), answer("a")], "valid JSON"),
        ([HI, calls("a", arguments={}), answer("a")], "valid JSON"),
        ([{"role": "system", "content": "s"}] * 2 + [HI], "only one system message"),
        ([HI, answer("a")], "must answer"),
        ([HI, calls("a", "b"), answer("a"), HI], "no tool message: b"),
        ([HI, calls("a")], "no tool message: a"),
    ],
)
def test_chat_rejections(sim, chat, messages, reason):
    response = chat(*messages)
    assert response.status_code == 400
    assert reason in response.json()["error"]["message"]


def test_overflow_errors(sim, chat):
    sim.models["local"] = Model(context_tokens=100, overflow="vllm")
    assert "maximum context length is 100" in chat(max_tokens=98).json()["error"]["message"]
    assert chat(max_tokens=97).status_code == 200
    sim.models["local"] = Model(context_tokens=100, overflow="llamacpp")
    error = chat(user(text("x" * 793))).json()["error"]
    assert (error["type"], error["n_prompt_tokens"], error["n_ctx"]) == (
        "exceed_context_size_error",
        200,
        100,
    )


def test_ollama_drops_early_messages_and_reports_its_window(sim, chat, http):
    assert http.get("/api/version").status_code == 404
    sim.models["local"] = Model(context_tokens=100, overflow="ollama")
    assert "version" in http.get("/api/version").json()
    assert http.get("/api/ps").json() == {"models": []}
    assert http.post("/api/generate", json={"model": "local"}).json()["done_reason"] == "load"
    assert http.get("/api/ps").json() == {
        "models": [{"name": "local", "model": "local", "context_length": 100}]
    }

    response = chat({"role": "system", "content": "be"}, user(text("x" * 800)), HI)
    assert (response.json()["usage"]["prompt_tokens"], sim.requests[0].truncated) == (5, True)


# The server


def test_a_client_that_gives_up_is_billed_and_does_not_delay_shutdown():
    with Simulator(lambda request: Reply("ok", until=threading.Event())) as sim:
        body = {"model": SONNET, "max_tokens": 1, "messages": [HI]}
        with pytest.raises(httpx2.ReadTimeout):
            httpx2.post(
                f"{sim.url}/v1/messages", json=body, headers=HEADERS, timeout=httpx2.Timeout(5, read=0.05)
            )
        wait_until(sim.bill)
    assert sim.bill() == Decimal("0.000012")


def test_many_requests_can_be_held_at_once_without_records():
    everyone_arrived = threading.Event()

    def script(request):
        if sim.count == 200:
            everyone_arrived.set()
        return Reply("ok", until=everyone_arrived)

    async def flood():
        body = {"model": SONNET, "max_tokens": 1, "messages": [HI]}
        async with aiohttp.ClientSession(sim.url, connector=aiohttp.TCPConnector(limit=0)) as session:
            posts = [session.post("/v1/messages", json=body, headers=HEADERS) for _ in range(200)]
            return {response.status for response in await asyncio.wait_for(asyncio.gather(*posts), 20)}

    with Simulator(script, record=False) as sim:
        assert asyncio.run(flood()) == {200}
    assert (sim.count, sim.requests, sim.bill()) == (200, [], 200 * Decimal("0.000012"))


def test_a_script_that_raises_fails_the_test():
    with pytest.raises(ZeroDivisionError), Simulator(lambda request: 1 / 0) as sim:
        response = httpx2.post(f"{sim.url}/v1/chat/completions", json={"model": "local", "messages": [HI]})
        assert response.status_code == 500
