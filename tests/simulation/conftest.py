"""One simulator for each module, and real clients for it."""

import time

import anthropic
import httpx2
import pytest

from tests.simulation.wire import (
    BEDROCK_VERSION,
    HI,
    SONNET,
)
from tests.simulator import Simulator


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
