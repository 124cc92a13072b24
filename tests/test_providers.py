"""Each wire against the simulator, which refuses what the real APIs refuse and keeps its own bill."""

import json
import socket
import sqlite3
from decimal import Decimal
from itertools import pairwise

import pytest

from tests.deployment import eventually
from tests.harness import HAIKU, OPUS, SONNET, call, delegate, in_turn, team
from tests.simulator import Call, Fault, Model, Price, Reply, Simulator

LONG_TASK = "Review this. " + "Some background. " * 400
WIRES = ["claude", "bedrock", "openai"]


def one_tier(world, wire, **more):
    return [getattr(world, wire)("ONLY", "gemma" if wire == "openai" else SONNET, **more)]


def first_then(first, then="Done."):
    replies = iter([first])
    return lambda _: next(replies, then)


def counts(usage):
    return usage.input, usage.cache_read, usage.cache_write_5m, usage.cache_write_1h, usage.output


def ledger_counts(line):
    return (
        line.input_tokens,
        line.cache_read_tokens,
        line.cache_write_5m_tokens,
        line.cache_write_1h_tokens,
        line.output_tokens,
    )


@pytest.mark.parametrize("wire", WIRES)
def test_the_ledger_equals_the_bill_and_each_call_reads_the_last_ones_cache(world, wire):
    world.sim.models["gemma"] = Model(price=Price(*map(Decimal, ("0.3", "0.9", "0.03", "0.3", "0.3"))))
    price = {"price": {"input": 0.3, "output": 0.9, "cache_read": 0.03}} if wire == "openai" else {}
    many = Reply("Let me see.", [Call("echo", {"text": f"결과 {n}"}) for n in range(25)], thinking="hm")
    report = world.run(
        in_turn(call("echo", text="a" * 3000), many, "Done."), LONG_TASK, tiers=one_tier(world, wire, **price)
    )

    requests = world.sim.requests
    assert [ledger_counts(line) for line in report.calls] == [counts(request.usage) for request in requests]
    assert report.cost_usd == world.sim.bill() == world.client().costs().cost_usd > 0
    for earlier, later in pairwise(requests):
        assert later.usage.cache_read > earlier.usage.prompt - 64  # the OpenAI wire caches in pages


def test_the_ledger_follows_haikus_dearer_rate_for_long_prompts_and_bedrocks_regional_one(world):
    regional = {**world.bedrock("ONLY", HAIKU), "model": f"us.anthropic.{HAIKU}"}
    reports = [
        world.run(task="word " * 90_000, tiers=[tier]) for tier in (world.claude("ONLY", HAIKU), regional)
    ]

    assert [report.cost_usd for report in reports] == [request.cost for request in world.sim.requests]
    assert Decimal("0.06") < reports[0].cost_usd < reports[1].cost_usd


def test_runs_share_the_cache_of_their_frozen_prefix(world):
    client = world.client()
    client.submit("First.", user="kim").wait()
    second = client.submit("Another thing.", user="lee").wait()

    assert second.calls[0].cache_read_tokens > 0.9 * second.calls[0].prompt_tokens


def test_a_thread_moves_through_every_provider(world):
    """Foreign ids are replaced, and reasoning goes back only to the account that signed it."""
    tiers = [world.openai("A"), world.bedrock("B", HAIKU), world.claude("C", SONNET), world.claude("D", OPUS)]

    def script(request):
        given_id = {"openai": "functions.echo:0|x", "bedrock": "toolu_same", "anthropic": "toolu_same"}[
            request.wire
        ]
        arguments = {"text": f"round {request.rounds}"} if request.rounds % 2 == 0 else {"wrong": 1}
        calls = [Call("echo", arguments, id=given_id if request.rounds < 4 else None)]
        return (
            Reply("Done.")
            if request.rounds == 7
            else Reply(calls=calls, thinking=f"secret of {request.wire}")
        )

    report = world.run(script, tiers=tiers)

    assert ([each.tier for each in report.calls], report.answer) == (list("AABBCCDD"), "Done.")
    last = str(world.sim.requests[-1].body)
    assert (last.count("secret of anthropic"), "secret of bedrock" in last, "secret of openai" in last) == (
        3,
        False,
        False,
    )
    assert "secret of bedrock" in str(world.sim.requests[3].body)
    assert report.cost_usd == world.sim.bill()


def test_signed_thinking_survives_a_closing_call_and_the_sessions_next_run(world):
    def script(request):
        wants_tool = request.tools_allowed and request.user_texts[-1] == "one"
        calls = [Call("echo", {"text": f"{request.rounds}", "seconds": 0})] if wants_tool else []
        return Reply("" if wants_tool else "Done.", calls, thinking="hm")

    client = world.client(script, tiers=one_tier(world, "claude"), caps={"model_calls": 3})

    assert [client.submit(task, session="s").wait().cut_short for task in ("one", "two")] == [
        "model_calls",
        None,
    ]
    assert str(world.sim.requests[-1].body).count("'signature'") == 3


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("raw", ['{"journal": "JOURNAL", "label": "half', '["JOURNAL"]'])
def test_broken_arguments_are_neither_run_nor_replayed(world, wire, raw):
    broken = Reply(calls=[Call("send", raw.replace("JOURNAL", str(world.journal)))])
    report = world.run(in_turn(broken, "Done."), tiers=[*one_tier(world, wire), world.openai("NEXT", "big")])

    assert [(each.tier, each.reason) for each in report.calls][1] == ("NEXT", "invalid tool arguments")
    assert "could not be read" in world.sim.requests[1].last_results[0].text
    assert (world.effects(), str(world.journal) in str(world.sim.requests[1].body)) == ([], False)


def test_a_call_left_as_text_by_the_wrong_parser_is_no_answer(world):
    leaked = '<tool_call>{"name": "echo"}</tool_call>'
    report = world.run(in_turn(leaked, "<think>hm</think>\nDone."), tiers=one_tier(world, "openai"))

    assert report.answer == "Done."
    assert "tool-call parser" in world.sim.requests[1].last_results[0].text


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("how", ["clean", "abort", "overloaded"])
def test_a_cut_stream_is_asked_again_and_counted_at_its_most(world, wire, how):
    price = {"price": {"input": 1, "output": 1}} if wire == "openai" else {}
    cut = Reply("Half an ans", [Call("send", {"journal": str(world.journal)})], cut=how)
    report = world.run(first_then(cut), tiers=one_tier(world, wire, **price))

    assert (report.answer, world.effects()) == ("Done.", [])
    assert [(each.estimated, bool(each.error)) for each in report.calls] == [(True, True), (False, False)]
    assert report.calls[0].cost_usd > world.sim.requests[0].cost
    world.assert_sound(report)


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("status", [429, 529])
def test_a_busy_provider_is_waited_for_in_a_row_and_not_in_a_worker(world, wire, status):
    run = world.client(first_then(Fault(status, retry_after=1)), tiers=one_tier(world, wire)).submit("Do it.")

    eventually(lambda: run.show().threads[0].retrying)
    [step] = world.sql("SELECT state, sent_at FROM steps WHERE run_id = %s", run.id)
    report = run.wait()

    assert step == ("queued", None)
    first, second = world.sim.requests
    assert second.arrived_at - first.arrived_at >= 1
    assert (report.answer, report.calls[0].cost_usd, report.cost_usd) == ("Done.", 0, world.sim.bill())


def test_attempts_are_bounded(world):
    report = world.run(lambda _: Fault(529, retry_after=0))

    assert (report.status, len(world.sim.requests), report.cost_usd) == ("failed", 20, 0)
    assert "Gave up after 20 attempts" in report.error.message


@pytest.mark.parametrize(
    ("fault", "fix"),
    [
        (Fault(429, error_code="enforced_spend_limit_reached"), "raise the spending limit"),
        (Fault(400, message="Your credit balance is too low"), "Add credit"),
        (Fault(404), "Check the tier's model and base_url"),
        (Fault(403), "Check GOOD_KEY"),
    ],
)
def test_a_permanent_error_fails_the_whole_run_at_once(world, fault, fix):
    report = world.run(team(lambda _: delegate("coder"), lambda _: fault), solo=False)

    assert (report.status, len(world.sim.requests)) == ("failed", 2)
    assert fix in report.error.message


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("variable", ["WRONG_KEY", "UNSET_KEY"])
def test_a_bad_key_is_named_and_a_retry_takes_up_the_corrected_tier(world, wire, variable):
    run = world.client(tiers=one_tier(world, wire, api_key_env=variable)).submit("Do it.")
    failed = run.wait()
    world.sim.rejections.clear()

    assert variable in failed.error.message
    assert (len(failed.calls), failed.cost_usd) == (1, 0)

    world.client(tiers=one_tier(world, wire, api_key_env="GOOD_KEY")).run(run.id).retry()
    assert run.wait().answer == "Done."


@pytest.mark.parametrize("wire", ["claude", "openai"])
def test_an_address_that_has_never_answered_fails_quickly(world, wire):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        report = world.run(tiers=one_tier(world, wire, base_url=url))

    assert (report.error.code, len(report.calls), report.cost_usd) == ("model_unreachable", 2, 0)
    assert url in report.error.message


def test_an_outage_of_a_known_server_is_sat_out(world):
    with Simulator(lambda _: "Done.") as briefly:
        client = world.client(tiers=one_tier(world, "openai", base_url=f"{briefly.url}/v1"))
        client.submit("one").wait()
    run = client.submit("two")

    eventually(lambda: sum(bool(each.error) for each in run.show().calls) >= 3)
    assert run.status == "running"


def test_an_answer_that_hits_the_length_limit_is_marked(world):
    report = world.run(lambda _: Reply("It begins", stop_reason="max_tokens"))

    assert (report.answer, report.cut_short) == ("It begins", "output_tokens")


def test_a_refusal_fails_the_run_and_is_not_taken_to_another_model(world):
    report = world.run(lambda _: Reply("", stop_reason="refusal"))

    assert (report.error.code, len(report.calls)) == ("refusal", 1)


def test_a_constrained_team_is_offered_only_the_moves_that_make_sense(own_world):
    world, shop = own_world, own_world.folder / "shop.db"
    sqlite3.connect(shop).executescript("CREATE TABLE orders (city TEXT); INSERT INTO orders VALUES ('부산')")
    world.deployment.settings["databases"] = databases = {"shop": f"sqlite:///{shop}"}
    world.deployment.start("worker", "tools")
    offered = []

    def take_the_first_move(request):
        schema = request.body["response_format"]["json_schema"]["schema"]
        if schema.get("required") == ["answer"]:
            return json.dumps({"answer": request.user_texts[-1].splitlines()[2]})
        if "anyOf" not in schema:
            return json.dumps({"action": schema["properties"]["action"]["enum"][1]})
        offered.append(
            [move["properties"].get("tool", {"const": "answer"})["const"] for move in schema["anyOf"]]
        )
        return json.dumps(
            {
                "tool": offered[-1][0],
                "arguments": {"sql": "SELECT city FROM orders"} if len(offered) > 1 else {},
            }
        )

    tiers = one_tier(world, "openai", constrained=True)
    report = world.run(take_the_first_move, solo=False, tools=[], tiers=tiers, databases=databases)

    assert offered == [["list_tables", "calculate", "now"], ["query"]]
    assert (report.answer, [line.agent for line in report.calls]) == (
        "부산",
        ["supervisor", *["analyst"] * 3],
    )


def test_a_rate_limit_does_not_use_up_attempts_while_other_calls_get_through(own_world):
    world = own_world
    world.deployment.settings["workers"]["max_attempts"] = 1
    world.deployment.start("worker", "beat")
    replies = iter(["Done.", Fault(429, retry_after=0), Fault(529), "Done.", Fault(500)])
    client = world.client(lambda _: next(replies))

    assert [client.submit("Do it.").wait().status for _ in range(3)] == ["succeeded", "succeeded", "failed"]
    assert world.sim.requests[2].arrived_at - world.sim.requests[1].arrived_at >= 0.5


def test_a_failed_handshake_costs_nothing(world):
    report = world.run(tiers=one_tier(world, "claude", base_url=world.sim.url.replace("http:", "https:")))

    assert (report.error.code, report.cost_usd) == ("model_unreachable", 0)


def test_a_note_joins_the_message_before_it_for_templates_that_want_turns_to_alternate(world):
    world.run(first_then(""), task='Say "hi"', tiers=one_tier(world, "openai"))

    [_, user] = world.sim.requests[1].body["messages"]
    assert user["content"].startswith('Say "hi"\n\nYour reply was empty.')
