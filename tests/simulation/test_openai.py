"""OpenAI-compatible servers."""

import json
from decimal import Decimal

import pytest

from tests.simulation.wire import (
    HI,
    text,
    user,
)
from tests.simulator import Call, Model, Price, Reply, Result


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
