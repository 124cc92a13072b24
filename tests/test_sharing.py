"""Limits, pauses and deployments, judged by what the simulated servers have seen."""

import socket
import threading
from decimal import Decimal
from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.deployment import Deployment, eventually
from tests.harness import HAIKU, OPUS, SONNET, World, call, in_turn
from tests.reviewers import asked, honest
from tests.simulator import Call, Fault, Reply, Simulator
from tests.test_review import QUESTIONS, RIGHT, many, write
from uptier.config import load_config
from uptier.errors import ConfigError
from uptier.ladder import build_ladder, check_keys
from uptier.sharing.gate import BURST_SECONDS, MAX_OVERTAKES, Departure, Gate, Ticket
from uptier_workers.stack.fingerprint import key_variables

WORKERS = ("worker", "worker.2")


@pytest.fixture(scope="module")
def two_workers(servers, tmp_path_factory):
    """With no beat, so nothing here can owe its progress to the sweeper."""
    with Deployment(servers, tmp_path_factory.mktemp("sharing")) as deployment:
        deployment.start(*WORKERS)
        eventually(lambda: deployment.logs().count("worker started") == 2, 60)
        yield deployment


@pytest.fixture
def pair(two_workers, simulator, tmp_path):
    with World(two_workers, simulator, tmp_path) as world:
        yield world


@pytest.fixture
def spare():
    with Simulator(lambda _: "Done.") as simulator:
        yield simulator
    assert simulator.rejections == []


@pytest.fixture
def closed_url():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


def only(world, *deployments, **more):
    return [world.claude("ONLY", SONNET, deployments=list(deployments), **more)]


def submit(client, count, **how):
    return [client.submit(f"Task {number}.", **how) for number in range(count)]


def finish(runs):
    reports = [run.wait(60) for run in runs]
    assert {(each.status, each.error) for each in reports} == {("succeeded", None)}
    return reports


def most_at_once(requests):
    changes = [(each.arrived_at, 1) for each in requests] + [(each.finished_at, -1) for each in requests]
    return max(accumulate(change for _, change in sorted(changes)))


def in_line(world):
    parked = "SELECT * FROM steps WHERE tenant = %s AND state = 'queued' AND sent_at IS NULL"
    return len(world.sql(parked, world.tenant))


def test_concurrency_holds_across_workers_and_tenants_and_waiting_is_free(pair):
    release, tiers = threading.Event(), only(pair, concurrent_calls=3)
    client = pair.client(lambda _: Reply("Done.", until=release, delay_seconds=0.02), tiers=tiers)
    runs = submit(pair.client(tiers=tiers, tenant="another"), 3) + submit(client, 24)
    eventually(lambda: len(pair.sim.requests) == 3 and in_line(pair) >= 21)

    release.set()

    assert [len(each.calls) for each in finish(runs)] == [1] * 27
    assert most_at_once(pair.sim.requests) == 3
    steps = pair.sql("SELECT attempt, excused FROM steps WHERE tenant = %s", pair.tenant)
    assert set(steps) == {(2, 1)}  # those that went at the first attempt are gone
    logs = [(pair.deployment.folder / f"{name}.log").read_text() for name in WORKERS]
    assert all(any(run.id in log for run in runs) for log in logs)
    eventually(lambda: pair.sql("SELECT * FROM tickets") == [])


def test_an_urgent_run_goes_first_and_a_cancelled_one_gives_up_its_place(pair):
    release = threading.Event()
    client = pair.client(lambda _: Reply("Done.", until=release), tiers=only(pair, concurrent_calls=1))
    first = client.submit("First.")
    eventually(lambda: pair.sim.requests)
    cancelled, backlog = client.submit("Never.", priority=20), submit(client, 5, priority=-10)
    eventually(lambda: in_line(pair) == 6)
    urgent = client.submit("Urgent.", priority=10)
    eventually(lambda: in_line(pair) == 7)
    cancelled.cancel()

    release.set()

    finish([first, urgent, *backlog])
    assert [each.user_texts[0] for each in pair.sim.requests][:2] == ["First.", "Urgent."]
    assert len(pair.sim.requests) == 7


def test_requests_are_paced_across_workers(pair):
    finish(submit(pair.client(tiers=only(pair, requests_per_minute=310)), 16))  # five a second

    [(span,)] = pair.sql(
        "SELECT date_part('epoch', max(finished_at) - min(created_at)) FROM runs WHERE tenant = %s",
        pair.tenant,
    )
    assert span >= 15 / 5 - BURST_SECONDS


def test_a_call_larger_than_a_minutes_tokens_goes_and_the_next_waits_until_it_is_paid_for(pair):
    client = pair.client(tiers=only(pair, tokens_per_minute=5000))
    finish([client.submit("word " * 8000)])

    client.submit("Next.")

    eventually(lambda: in_line(pair))
    [(seconds,)] = pair.sql(
        "SELECT date_part('epoch', due_at - now()) FROM steps WHERE tenant = %s AND state = 'queued'",
        pair.tenant,
    )
    [request] = pair.sim.requests
    assert 60 < seconds < 62 * (request.usage.prompt + request.usage.output) / 5000


def test_cache_reads_do_not_count_against_the_limit_on_tokens(pair):
    client = pair.client(tiers=only(pair))
    finish([client.submit("word " * 8000, session="s")])
    limited = pair.client(tiers=only(pair, tokens_per_minute=20_000))

    finish([limited.submit("word " * 8000)])

    assert pair.sim.requests[1].usage.cache_read > 8000
    owed = "SELECT tokens_until - date_part('epoch', now()) AS seconds FROM gates WHERE id LIKE %s"
    eventually(lambda: pair.sql(owed, f"%{pair.sim.url} %")[0].seconds < 1, 5)  # and not the 30 s reserved


def test_a_killed_workers_slot_comes_back_and_the_workers_limit_binds_every_session(own_world):
    world, never = own_world, threading.Event()
    world.deployment.settings["tiers"] = only(world, concurrent_calls=1)
    world.deployment.settings["workers"]["lease_seconds"] = 1.5
    world.deployment.start("worker", "beat")
    runs = submit(world.client(lambda _: Reply("Done.", until=never), tiers=only(world)), 3)
    eventually(lambda: in_line(world) == 2 and world.sim.requests)

    world.deployment.kill("worker")
    world.sim.script = lambda _: Reply("Done.", delay_seconds=0.02)
    world.deployment.start("worker")

    finish(runs)
    never.set()
    assert (len(world.sim.requests), most_at_once(world.sim.requests[1:])) == (4, 1)


@pytest.mark.parametrize("status", [429, 529])
def test_all_workers_back_off_together_and_come_back_gradually(pair, status):
    replies = iter([Fault(status, retry_after=1.5)])
    client = pair.client(lambda _: next(replies, "Done."), tiers=only(pair))
    client.submit("Refused.")
    eventually(lambda: in_line(pair))

    finish(submit(client, 8))

    refused, *later = (each.arrived_at - pair.sim.requests[0].arrived_at for each in pair.sim.requests)
    doubling = 1.5 / 4
    assert all(later[2**turn - 1] - refused >= 1.5 + turn * doubling for turn in range(4))


def test_replicas_share_new_threads_and_each_thread_stays_with_its_own(world, spare):
    spare.script = script = in_turn(call("echo", text="a"), call("echo", text="b"), "Done.")

    finish(submit(world.client(script, tiers=only(world, {}, {"base_url": spare.url})), 20))

    here, there = ({each.user_texts[0] for each in server.requests} for server in (world.sim, spare))
    assert here and there and not here & there


def test_the_calls_of_one_document_go_to_one_replica(world, spare):
    spare.script = honest(RIGHT)
    tiers = only(world, {}, {"base_url": spare.url})
    client = world.client(honest(RIGHT), tiers=tiers, review={"questions_per_call": 1})

    assert client.review(write(world, **many(5)), QUESTIONS).wait(60).status == "succeeded"

    here, there = ({asked(each).text for each in server.requests} for server in (world.sim, spare))
    assert (len(world.sim.requests + spare.requests), here & there) == (20, set())


def test_message_batches_go_to_the_first_deployment_at_half_its_price(world, spare):
    client = world.client(honest(RIGHT), tiers=only(world, {}, {"base_url": spare.url}, concurrent_calls=1))

    report = client.review(write(world, **many(4)), QUESTIONS, economy=True).wait(60)

    assert (report.status, report.cost_usd, spare.requests) == ("succeeded", world.sim.bill(), [])


@pytest.mark.parametrize(
    "fault", [Fault(503), Fault(429, retry_after=600), Fault(401), Fault(404)], ids=lambda each: each.status
)
def test_a_call_fails_over_at_once_at_that_deployments_price_and_all_workers_learn(pair, spare, fault):
    tiers = only(pair, {}, {"model": OPUS, "base_url": spare.url}, balance="ordered")
    client = pair.client(lambda _: fault, tiers=[pair.claude("LOW", HAIKU), *tiers])

    [report] = finish([client.submit("Do it.", tier="ONLY")])
    finish(submit(client, 4, tier="ONLY"))

    assert [(each.tier, each.model) for each in report.calls] == [("ONLY", SONNET), ("ONLY", OPUS)]
    assert (len(pair.sim.requests), report.cost_usd) == (1, spare.requests[0].cost)
    first, second = pair.sql(
        "SELECT reserved_usd FROM calls WHERE run_id = %s ORDER BY started_at", report.id
    )
    assert second.reserved_usd > first.reserved_usd * Decimal("1.9")


def test_warm_threads_wait_in_line_and_leave_it_when_their_deployment_goes_down(world, spare):
    tiers = only(world, {"concurrent_calls": 1}, {"base_url": spare.url}, balance="ordered")
    client, release = world.client(tiers=tiers), threading.Event()
    for session in "abcd":
        finish([client.submit("Warm up.", session=session)])
    replies = iter([Reply("Done.", until=release)])
    world.sim.script = lambda _: next(replies, Fault(503))
    runs = [client.submit("Next.", session=session) for session in "abcd"]
    eventually(lambda: in_line(world) == 3)

    release.set()

    finish(runs)
    assert (len(world.sim.requests), len(spare.requests)) == (6, 3)


def test_a_new_thread_passes_over_a_deployment_with_a_line(pair, spare):
    release = threading.Event()
    tiers = only(pair, {"concurrent_calls": 1}, {"base_url": spare.url}, balance="ordered")
    client = pair.client(lambda _: Reply("Done.", until=release), tiers=tiers)
    held = [client.submit("First.")]
    eventually(lambda: pair.sim.requests)
    held.append(client.submit("Second."))
    eventually(lambda: in_line(pair))

    finish(submit(client, 3))

    release.set()
    finish(held)
    assert (len(pair.sim.requests), len(spare.requests)) == (2, 3)


def test_a_thread_that_fails_over_and_comes_back_shows_each_account_only_its_own_thinking(world, spare):
    def server(name, fails_in):
        def script(request):
            if request.rounds == fails_in:
                return Fault(503)
            calls = [Call("echo", {"text": f"{request.rounds}"})] * (request.rounds < 5)
            return Reply("Done.", calls, thinking=f"secret of {name}")

        return script

    spare.script = server("spare", fails_in=4)
    bedrock = {"provider": "bedrock", "model": f"us.anthropic.{SONNET}", "base_url": spare.url}
    tiers = only(world, {}, bedrock, region="us-east-1")

    report = world.run(server("main", fails_in=2), tiers=tiers)

    assert (report.answer, report.cost_usd) == ("Done.", world.sim.bill() + spare.bill())
    for simulator, rounds, own in ((world.sim, [0, 1, 2, 4, 5], "main"), (spare, [2, 3, 4], "spare")):
        last = str(simulator.requests[-1].body)
        assert [each.rounds for each in simulator.requests] == rounds
        assert last.count("secret of") == last.count(f"secret of {own}") == len(rounds) - 1 - (own == "main")


def test_a_deployment_is_tried_again_later_but_a_warm_thread_stays_where_it_is(pair, spare):
    replies = iter([Fault(500)])
    tiers = only(pair, {}, {"base_url": spare.url}, balance="ordered")
    client = pair.client(lambda _: next(replies, "Done."), tiers=tiers)
    finish([client.submit("Old.", session="s")])

    pair.sql("UPDATE gates SET down_until = down_until - 15")
    finish([client.submit("Again.", session="s"), client.submit("New.")])

    assert [each.user_texts[-1] for each in pair.sim.requests] == ["Old.", "New."]
    assert [each.user_texts[-1] for each in spare.requests] == ["Old.", "Again."]


def test_an_unreachable_replica_and_a_missing_key_cost_nothing(pair, closed_url):
    tiers = only(pair, {"base_url": closed_url}, {"api_key_env": "UNSET_KEY"}, {}, balance="ordered")

    report = pair.run(tiers=tiers)

    assert (report.answer, len(report.calls), report.cost_usd) == ("Done.", 3, pair.sim.bill())


@pytest.mark.parametrize(
    ("fault", "calls"),
    [(Fault(401), 2), (Fault(429, error_code="enforced_spend_limit_reached"), 1), (Fault(400), 1)],
)
def test_a_run_fails_at_once_where_no_deployment_can_help(pair, spare, fault, calls):
    spare.script = lambda _: fault

    report = pair.run(lambda _: fault, tiers=only(pair, {}, {"base_url": spare.url}))

    assert (report.status, len(pair.sim.requests + spare.requests)) == ("failed", calls)


def configured(folder, tier):
    (file := folder / "uptier.toml").write_text(f'[[tiers]]\nname = "A"\nmodel = "{SONNET}"\n{tier}')
    return load_config(file, environ={})


def test_a_deployment_inherits_from_its_tier_but_no_key_from_another_provider(tmp_path):
    config = configured(
        tmp_path,
        f"""provider = "anthropic"
        api_key_env = "GOOD_KEY"
        concurrent_calls = 5
        deployments = [
            {{ api_key_env = "UNSET_KEY" }},
            {{ requests_per_minute = 7 }},
            {{ provider = "bedrock", model = "global.anthropic.{SONNET}", concurrent_calls = 2 }},
        ]""",
    )

    [tier] = build_ladder(config)

    assert [(each.api_key_env, *dict(each.limits).values()) for each in tier.deployed] == [
        ("UNSET_KEY", None, None, 5),
        ("GOOD_KEY", 7, None, 5),
        (None, None, None, 2),
    ]
    assert (tier.spreads, key_variables(config)) == (False, ["GOOD_KEY"])
    with pytest.raises(ConfigError, match="UNSET_KEY"):
        check_keys(config)


OWN = 'provider = "openai"\nbase_url = "http://127.0.0.1:1/v1"\n'


@pytest.mark.parametrize(
    ("tier", "complaint"),
    [
        (OWN + 'local = true\ndeployments = [{}, {provider = "anthropic"}]', "mixes local"),
        (OWN + 'local = true\ndeployments = [{provider = "bedrock"}]', "mixes local"),
        (OWN + 'deployments = [{local = true}, {model = "other"}]', "mixes local"),
        (OWN + "deployments = [{}, {concurrent_calls = 1}]", "two deployments have the same"),
        (OWN + "deployments = [{concurent_calls = 1}]", "Did you mean 'concurrent_calls'"),
        (OWN + "tokens_per_minute = 0", "tokens_per_minute"),
        ('provider = "anthropic"\ndeployments = [{provider = "openai"}]', "needs a base_url"),
    ],
)
def test_a_wrong_tier_is_refused(tmp_path, tier, complaint):
    with pytest.raises(ConfigError, match=complaint):
        configured(tmp_path, tier)


def drain(gate, line):
    """When each ticket goes, if none waits longer than it must."""
    now, went = 1000.0, []
    while line:
        now += gate.wait_seconds(now, 0)
        went.append((now, gate.grant(line, now)))
    return went


@settings(max_examples=30)
@given(st.integers(1, 60), st.integers(100, 10**5), st.lists(st.integers(1, 20_000), min_size=2, max_size=80))
def test_no_minute_has_more_than_its_limits_and_little_of_them_is_unused(requests, tokens, sizes):
    line = [Ticket(None, 0, number, size) for number, size in enumerate(sizes)]

    went = drain(Gate("g", requests, tokens, output_tokens=0), line)

    for began, _ in went:
        minute = [each.tokens for at, each in went if began <= at < began + 60 - 1e-6]
        assert len(minute) <= requests and sum(minute[:-1]) <= tokens
    for (earlier, ticket), (later, _) in pairwise(went):
        assert later - earlier <= 62 * max(1 / requests, ticket.tokens / tokens) + 1e-6


def test_the_oldest_call_is_not_overtaken_for_ever():
    line = [Ticket(None, -10 if number < 2 else 10, number, 1) for number in range(40)]

    order = [each.number for _, each in drain(Gate("g"), line)]

    assert (order.index(0), order.index(1)) == (MAX_OVERTAKES, 2 * MAX_OVERTAKES + 1)


def test_pauses_grow_only_while_the_server_stays_busy():
    gate, now, pauses = Gate("g"), 1000.0, []
    for answered in (0, 0, 0, 20, 0):
        for _ in range(3):  # refused together
            gate.pause(None, now, chance=1)
        pauses.append(gate.paused_until - now)
        for _ in range(answered + 1):
            now += gate.wait_seconds(now, 0)
            gate.grant([Ticket(None, 0, 0, 1)], now)

    assert pauses == pytest.approx([1, 2, 4, 8, 1])


def test_a_call_that_was_never_sent_gives_back_all_that_it_took():
    gate = Gate("g", 1, 1000)
    ticket = gate.grant([Ticket(None, 0, 0, 5000)], 1000)

    gate.settle(Departure.after("g", ticket.tokens, None), 1000)

    assert gate.wait_seconds(1000, 0) == 0
