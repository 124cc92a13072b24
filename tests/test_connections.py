"""How a provider's requests travel: over TLS, and through a proxy or past it."""

import asyncio
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import trustme

from tests.harness import HAIKU
from tests.simulator import Simulator
from uptier.errors import ModelUnreachableError
from uptier.ladder import build_ladder
from uptier.providers import provider_for
from uptier.providers.base import Prompt
from uptier.providers.wire import tls
from uptier.transcript import Transcript
from uptier_schemas.config import Config
from uptier_schemas.messages import UserMessage
from uptier_schemas.snapshot import Agent

DIRECT = {"provider": "anthropic", "model": HAIKU}
BEDROCK = {"provider": "bedrock", "model": f"global.anthropic.{HAIKU}", "region": "us-east-1"}


def provider(**settings):
    return provider_for(build_ladder(Config(tiers=[{"name": "A", **settings}]))[0])


def ask(provider):
    prompt = Prompt(Agent(name="a", prompt="p", tools={}), Transcript([UserMessage(text="Hi.")]), "")
    return provider.send(prompt, provider.encode(prompt), 10).reply.message.text


async def relay(port, from_client, to_client):
    async def pour(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(pour(from_client, to_server), pour(from_server, to_client), return_exceptions=True)


@pytest.fixture
def secure(simulator):
    """The simulator's address behind TLS, and the authority that vouches for it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    loop, forward = asyncio.new_event_loop(), partial(relay, int(simulator.url.rpartition(":")[2]))
    server = loop.run_until_complete(asyncio.start_server(forward, "127.0.0.1", 0, ssl=context))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    tls.cache_clear()
    yield f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}", authority
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    for task in asyncio.all_tasks(loop):
        task.cancel()
    loop.run_until_complete(asyncio.sleep(0.01))
    loop.close()


@pytest.mark.parametrize("wire", [DIRECT, BEDROCK])
def test_many_threads_can_connect_over_tls_at_once(secure, wire, tmp_path, monkeypatch):
    url, authority = secure
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    shared = provider(**wire, base_url=url)

    with ThreadPoolExecutor(40) as pool:
        assert set(pool.map(ask, [shared] * 80)) == {"Done."}


@pytest.mark.parametrize("wire", [DIRECT, BEDROCK])
def test_a_server_that_nobody_vouches_for_is_sent_nothing(secure, simulator, wire):
    with pytest.raises(ModelUnreachableError, match="CERTIFICATE_VERIFY_FAILED"):
        ask(provider(**wire, base_url=secure[0]))
    assert simulator.requests == []


@pytest.mark.parametrize("local", [False, True])
def test_a_proxy_from_the_environment_is_used_except_by_a_local_tier(simulator, monkeypatch, local):
    with Simulator(lambda _: "Done.") as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)

        assert ask(provider(**DIRECT, base_url=simulator.url, local=local)) == "Done."
        assert (len(simulator.requests), len(proxy.requests)) == ((1, 0) if local else (0, 1))
