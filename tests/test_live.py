"""Real local models, with nothing scripted. `make test-live` runs these; the first time downloads 4 GB."""

import sqlite3

import pytest

from tests.deployment import ROOT, write_toml
from uptier import Client
from uptier.home import LOCAL_CONTEXT_TOKENS, models_url_file
from uptier_workers import stack

pytestmark = [pytest.mark.live, pytest.mark.timeout(1800)]

TOOL = '''
from uptier import tool

@tool(read_only=True)
def stock_price(symbol: str) -> str:
    """Get the latest price of a stock."""
    return f"{symbol} costs 7391 dollars."
'''


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder, example = tmp_path_factory.mktemp("shop"), ROOT / "examples" / "shop"
    (folder / "uptier.toml").write_text((example / "uptier.toml").read_text())
    shop = sqlite3.connect(folder / "shop.db")
    shop.executescript((example / "shop.sql").read_text())
    with Client(folder / "uptier.toml") as client:
        stack.ensure(client.config, "own-workers")
        yield client, shop
    stack.down()


def test_the_demo_gets_the_right_answer_with_sql(demo):
    client, shop = demo
    totals = [
        city for (city,) in shop.execute("SELECT city FROM orders GROUP BY city ORDER BY sum(amount) DESC")
    ]

    report = client.submit("Which city has the highest total order amount in the shop database?").wait()

    assert [city for city in totals if city in report.answer] == totals[:1]
    assert [thread.agent for thread in report.threads] == ["supervisor", "analyst"]
    assert "query" in [use.tool for use in report.threads[1].tool_calls]


@pytest.mark.parametrize("wires", [("openai", "anthropic"), ("anthropic", "openai")])
def test_a_thread_with_a_tool_call_moves_from_one_wire_to_the_other(demo, tmp_path, wires):
    url = models_url_file().read_text()
    model = {
        "model": "smollm2-1.7b",
        "local": True,
        "context_tokens": LOCAL_CONTEXT_TOKENS,
        "max_output_tokens": 100,
    }
    tiers = [
        {**model, "name": wire, "provider": wire, "base_url": url + "/v1" * (wire == "openai")}
        for wire in wires
    ]
    (tmp_path / "prices.py").write_text(TOOL)
    settings = {
        "tools": ["prices"],
        "tiers": tiers,
        "agents": {"broker": {"prompt": "You look up stock prices.", "tools": ["stock_price"]}},
        "teams": {"default": {"agents": ["broker"]}},
        "caps": {"model_calls": 3},
    }
    with Client(write_toml(tmp_path / "uptier.toml", settings)) as client:
        first = client.submit("What is the price of ACME stock?", session=wires[0], tier=wires[0]).wait()
        second = client.submit("Say again what ACME costs.", session=wires[0], tier=wires[1]).wait()

    assert first.threads[0].tool_calls[0].result == "ACME costs 7391 dollars."
    assert first.threads[0].id == second.threads[0].id
    assert [{call.tier for call in report.calls} for report in (first, second)] == [{wire} for wire in wires]
    assert "7391" in second.answer.replace(",", "")
    assert all(
        call.prompt_tokens and call.output_tokens and not call.estimated
        for call in first.calls + second.calls
    )
