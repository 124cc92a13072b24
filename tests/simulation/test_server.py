"""The server around the wires."""

import asyncio
import threading
from decimal import Decimal

import aiohttp
import httpx2
import pytest

from tests.simulation.wire import (
    HEADERS,
    HI,
    SONNET,
    wait_until,
)
from tests.simulator import Reply, Simulator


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
