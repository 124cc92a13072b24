"""The engine benchmark's own model, which must notice a system that cuts corners."""

import json
from types import SimpleNamespace

import anthropic
import pytest

from benchmarks.engine import agent, peer, script
from benchmarks.engine.model import Tally, serving


def result_of(call):
    text = script.ANSWER if call["name"] == "delegate" else agent.TOOLS[call["name"]](**call["input"])
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": text}]}


def body_of(messages, role="assistant", model=agent.MODEL):
    return {"model": model, "max_tokens": 100, **peer.ROLES[role], "messages": messages}


def conversation(task, rounds, role="assistant"):
    """A thread with this many rounds done, whose next request is yet to be sent."""
    tally, messages = Tally(), [{"role": "user", "content": task}]
    model = script.Script(tally)

    def ask(**options):
        return model.answer(json.dumps(body_of(messages, role, **options), separators=(",", ":")).encode())[1]

    for _ in range(rounds):
        (call,) = ask().calls
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        messages += [{"role": "assistant", "content": [block]}, result_of(block)]
    return SimpleNamespace(tally=tally, messages=messages, ask=ask)


@pytest.mark.parametrize("place", range(2, 13, 2))
def test_a_result_that_is_cut_short_is_refused_wherever_it_is(place):
    thread = conversation(script.task(9, 0), 6)
    result = thread.messages[place]["content"][0]
    result["content"] = result["content"][:-1]
    with pytest.raises(AssertionError, match="not what the tool gave"):
        thread.ask()


@pytest.mark.parametrize("place", range(1, 13, 2))
def test_a_missing_round_is_refused_wherever_it_is(place):
    thread = conversation(script.task(9, 0), 6)
    del thread.messages[place : place + 2]
    with pytest.raises(AssertionError, match="a round is missing"):
        thread.ask()


def test_only_another_model_may_be_asked_for_an_answer_again():
    thread = conversation(script.task(4, 0), 4)
    assert thread.ask().text == thread.ask(model=agent.TOP_MODEL).text == script.ANSWER
    assert (thread.tally.calls, thread.tally.answers) == (script.model_calls(4, team=False), 1)
    with pytest.raises(AssertionError, match="twice"):
        thread.ask(model=agent.TOP_MODEL)


def test_a_supervisor_shares_out_every_round():
    thread = conversation(script.task(5, 0), 2, "supervisor")
    briefs = [each["content"][0]["input"]["brief"] for each in thread.messages[1::2]]
    assert briefs == ["3 rounds for part 0", "2 rounds for part 0"]
    assert thread.ask().text == script.ANSWER


def test_the_sdk_reads_it_streamed_or_not_and_the_wire_rules_apply_when_strict():
    messages = [{"role": "user", "content": script.task(1, 0)}]
    with serving() as model, anthropic.Anthropic(base_url=model.url, api_key="none") as client:
        model.tally.reset(strict=True)
        with client.messages.stream(**body_of(messages)) as stream:
            call = stream.get_final_message().content[-1].model_dump(include={"type", "id", "name", "input"})
        messages += [{"role": "assistant", "content": [call]}, result_of(call)]
        with pytest.raises(anthropic.BadRequestError):
            client.messages.create(**body_of(messages), extra_body={"no_such_field": 1})
        assert client.messages.create(**body_of(messages)).content[0].text == script.ANSWER
        assert (model.tally.calls, model.tally.answers, model.tally.refusals) == (2, 1, 1)
