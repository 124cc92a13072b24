"""Compaction and the session's scratch."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness import HAIKU, call, delegate, in_turn, team
from tests.simulator import Call, Fault, Model, Reply
from uptier.memory import shortterm
from uptier.routing.pipeline.export import stored_recordings
from uptier.transcript import Transcript
from uptier_schemas.messages import AssistantMessage, Reasoning, Text, ToolCall, ToolResult, UserMessage

BUDGET = {"max_tokens": 6000}
ECHO_ONLY = {"researcher": {"tools": ["echo"]}}
SUMMARY = "So far: FINDING-7."


def is_summary(request):
    return request.system == shortterm.SUMMARISER.prompt


def long_job(rounds, summary=lambda request: SUMMARY):
    """Two parallel calls a round, with about 1,000 tokens between them."""
    made = []

    def script(request):
        if is_summary(request):
            return summary(request)
        if len(made) == rounds:
            return "Done."
        made.append(n := len(made))
        return Reply(
            calls=[Call("echo", {"text": f"part-{n}-{half} " + "x" * 1000}) for half in "ab"], thinking="hm"
        )

    return script


def own_requests(world):
    return [each for each in world.sim.requests if not is_summary(each)]


def test_a_long_turn_is_compacted_rarely_and_stays_whole_in_postgres(world):
    report = world.run(long_job(20), "Read all parts.", short_term=BUDGET, agents=ECHO_ONLY)

    requests = own_requests(world)
    assert report.answer == "Done." and max(each.usage.prompt for each in requests) <= 6000
    assert 3 <= len(report.threads[0].compactions) <= 5
    assert sum(each.usage.cache_read == 0 for each in requests[2:]) == len(report.threads[0].compactions)
    last = json.dumps(requests[-1].body)
    assert [text in last for text in ("Read all parts.", SUMMARY, "part-19-b", "part-0-a")] == [
        True,
        True,
        True,
        False,
    ]
    first, second, *_ = (each.user_texts[0] for each in world.sim.requests if is_summary(each))
    assert "part-0-a" in first and SUMMARY in second and "part-0-a" not in second
    assert len(report.threads[0].tool_calls) == 40
    assert {each.agent for each in report.calls if each.reason == "summary"} == {"summariser"}
    assert report.cost_usd == world.sim.bill()
    world.assert_sound(report)
    [recording] = stored_recordings(world.client())
    assert len(recording.calls) == len(requests)


@pytest.mark.parametrize(
    ("strategy", "summarises", "turns_shown"),
    [("hybrid", True, 2), ("summary", True, 1), ("truncate", False, 2)],
)
def test_each_strategy_keeps_what_it_says(world, strategy, summarises, turns_shown):
    settings = {"short_term": {"max_tokens": 2000, "strategy": strategy}, "agents": ECHO_ONLY}
    client = world.client(lambda request: SUMMARY if is_summary(request) else "Noted.", **settings)
    number = 0
    while not client.submit(f"turn-{number} " + "y" * 800, session="s").wait(60).threads[0].compactions:
        number += 1

    shown = "".join(own_requests(world)[-1].user_texts)
    assert (SUMMARY in shown, shown.count("turn-"), f"turn-{number} " in shown) == (
        summarises,
        turns_shown,
        True,
    )


def test_a_switch_of_tier_brings_compaction_forward_and_the_cheap_tier_summarises(world):
    job = long_job(3)

    def script(request):
        reply = job(request)
        return call("teleport") if reply == "Done." and request.model == HAIKU else reply

    report = world.run(script, short_term=BUDGET, agents=ECHO_ONLY)

    assert [(each.tier, each.reason) for each in report.calls[-2:]] == [
        ("STANDARD", "summary"),
        ("ADVANCED", "invalid tool arguments"),
    ]
    assert report.calls[-1].prompt_tokens < report.calls[-3].prompt_tokens < 6000


def test_the_closing_call_of_a_capped_run_sees_all_that_was_found(world):
    report = world.run(long_job(20), short_term=BUDGET, agents=ECHO_ONLY, caps={"model_calls": 7})

    assert (report.cut_short, report.threads[0].compactions) == ("model_calls", [])
    assert world.sim.requests[-1].usage.prompt > BUDGET["max_tokens"]


@pytest.mark.parametrize("on_top", ["", Fault(400)], ids=["empty", "refused"])
def test_without_a_summary_the_run_goes_on(world, on_top):
    job = long_job(7, summary=lambda request: Fault(529) if request.model == HAIKU else on_top)
    report = world.run(
        lambda request: call("teleport") if not request.rounds and not is_summary(request) else job(request),
        short_term=BUDGET,
        agents=ECHO_ONLY,
    )

    assert [each.tier for each in report.calls if each.reason == "summary"] == ["STANDARD", "ADVANCED"]
    assert report.answer == "Done." and "no longer shown" in own_requests(world)[-1].user_texts[-1]


@pytest.mark.parametrize("rule", [{"local_only": True}, {"tier": "ADVANCED"}], ids=["local_only", "pinned"])
def test_a_summary_goes_only_where_the_run_may(world, rule):
    tiers = [world.claude("STANDARD", HAIKU), world.openai("ADVANCED")]
    client = world.client(long_job(8), short_term=BUDGET, agents=ECHO_ONLY, tiers=tiers)

    assert client.submit("Do it.", **rule).wait(60).threads[0].compactions
    assert {each.wire for each in world.sim.requests} == {"openai"}


@pytest.mark.parametrize("known", [{"context_tokens": 6000}, {}], ids=["known", "learnt from the server"])
def test_a_thread_that_outgrows_the_only_window_is_compacted(world, known):
    world.sim.models["gemma"] = Model(context_tokens=6000)
    tiers = [world.openai("ONLY", max_output_tokens=500, **known)]

    report = world.run(long_job(12), tiers=tiers, agents=ECHO_ONLY)

    assert report.answer == "Done." and SUMMARY in json.dumps(own_requests(world)[-1].body)
    assert bool(world.sim.rejections) == (not known)
    world.sim.rejections.clear()


@given(
    st.lists(st.tuples(st.sampled_from(["turn", "round", "round", "cut"]), st.integers(1, 3)), max_size=25),
    st.integers(0, 3000),
)
def test_however_a_thread_is_cut_its_window_is_a_valid_conversation(events, limit_tokens):
    transcript = Transcript([UserMessage(text="first")])
    for number, (event, size) in enumerate(events):
        if event == "turn":
            new = [AssistantMessage(parts=(Text(text="Done."),)), UserMessage(text=f"request {number}")]
        elif event == "round":
            calls = [ToolCall(id=f"c{number}-{n}", name="echo", arguments={}) for n in range(size)]
            reply = AssistantMessage(parts=(Reasoning(account="a", block={}), *calls))
            new = [reply, *(ToolResult(call_id=each.id, text="z" * 300) for each in calls)]
        else:
            cut = shortterm.find_cut(transcript, limit_tokens, keeps_recent=size > 1)
            new = [shortterm.summary_note(cut, "summary")] if cut else []
        last = transcript.window[-1]
        transcript.extend(each.model_dump_json() for each in new)

        window = transcript.window
        replies = [each for each in window if each.role == "assistant"]
        assert window[0].role == "user" and UserMessage(text=transcript.request) in window
        assert [each.call_id for each in window if each.role == "tool"] == [
            made.id for each in replies for made in each.calls
        ]
        assert sum(bool(getattr(each, "segment", None)) for each in window) == bool(transcript.last_note)
        if event == "cut" and new:
            assert window[-1] == last and all(each == each.without_reasoning() for each in replies)
    assert Transcript(transcript.messages).window == transcript.window


def test_scratch_is_shared_within_a_session_until_it_expires_and_takes_no_secret(world):
    def specialist(request):
        if request.rounds:
            return request.last_results[0].text
        asked = request.user_texts[0].splitlines()[1]
        return (
            call("scratch_read", name="rate")
            if asked == "Read."
            else call("scratch_write", name="rate", text=asked)
        )

    def supervisor(request):
        who = "analyst" if request.user_texts[-1] == "Read." else "researcher"
        return in_turn(delegate(who), request.last_results and request.last_results[0].text)(request)

    client = world.client(team(supervisor, specialist), solo=False)

    def answer(task, session="s"):
        return client.submit(task, session=session).wait(60).answer

    assert [answer("3.5%"), answer("Read.")] == ["Kept.", "3.5%"]
    assert "may not hold a secret" in answer("The password is hunter2x")
    assert answer("Read.", "another").startswith("Unknown note")
    world.sql("UPDATE scratch SET expires_at = now()")
    assert answer("Read.").startswith("Unknown note")
