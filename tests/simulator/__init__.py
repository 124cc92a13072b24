"""A loopback stand-in for hosted model APIs: Anthropic, Bedrock InvokeModel and OpenAI-compatible servers.

It refuses what those APIs refuse and bills the prompt cache from the bytes it receives. It judges the
product, so it imports nothing from it.

    with Simulator(lambda request: "Hello") as sim:
        client = anthropic.Anthropic(base_url=sim.url, api_key="any")
        client.messages.create(model="claude-haiku-5-5", max_tokens=10, messages=[...])
        assert sim.bill() == sim.requests[0].cost

Not simulated: server tools, batches, beta features, rate limits, and providers' hidden prompt tokens.
"""

from .models import CLAUDE, Model, Price
from .script import Call, Fault, Reply, Request, Result, Usage
from .simulator import Simulator

__all__ = ["CLAUDE", "Call", "Fault", "Model", "Price", "Reply", "Request", "Result", "Simulator", "Usage"]
