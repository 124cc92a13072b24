"""Claude's prompt cache, against bills that are written out."""

import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.simulation.wire import (
    HAIKU,
    MARK,
    MARK_1H,
    OLD_HAIKU,
    SYSTEM,
    TOOL,
    assistant,
    result,
    text,
    use,
    user,
    wait_until,
)
from tests.simulator import Reply, Usage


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
