"""How a provider's requests travel: over TLS, and through a proxy or past it."""

import asyncio
import select
import socket
import ssl
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
import trustme

from tests.harness import HAIKU
from tests.simulator import Simulator
from uptier.errors import ModelUnreachableError
from uptier.ladder import build_ladder
from uptier.providers import provider_for
from uptier.providers.base import Prompt
from uptier.providers.wire import Wire, tls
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


@contextmanager
def answering(*answers):
    """A server that gives each of these on a connection of its own, a byte at a time, and hangs up."""
    heads = []

    def serve():
        for answer in answers:
            with listening.accept()[0] as connection:
                heads.append(connection.recv(65536))
                for byte in answer:
                    connection.send(bytes([byte]))

    with socket.create_server(("127.0.0.1", 0)) as listening, ThreadPoolExecutor(1) as thread:
        thread.submit(serve)
        yield f"127.0.0.1:{listening.getsockname()[1]}", heads


OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"


@pytest.mark.parametrize(
    ("answer", "status", "body", "is_whole"),
    [
        (OK + b"Content-Length: 2\r\n\r\nab", 200, b"ab", True),
        (OK + b"Content-Length: 3\r\n\r\nab", 200, b"ab", False),
        (CHUNKED + b"1\r\nc\r\n0\r\n\r\n", 200, b"abc", True),
        (CHUNKED, 200, b"ab", False),
        (b"HTTP/1.0 200 OK\r\n\r\nab", 200, b"ab", True),
        (
            b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\nHTTP/1.1 429 No\r\nContent-Length: 0\r\n\r\n",
            429,
            b"",
            True,
        ),
        (b"", 0, b"", False),
        (b"S", 0, b"", False),
    ],
)
def test_a_response_is_whole_only_if_its_framing_says_so(answer, status, body, is_whole):
    with answering(answer) as (address, _):
        response = Wire(f"http://{address}", may_use_proxy=False).ask("/", {}, b"{}", 10, 10)

    assert (response.status, response.body, response.broke is None) == (status, body, is_whole)


def test_a_connection_that_the_server_has_closed_is_not_used_again():
    with answering(*[OK + b"Content-Length: 0\r\n\r\n"] * 2) as (address, _):
        wire = Wire(f"http://{address}", may_use_proxy=False)
        wire.ask("/", {}, b"{}", 10, 10)
        select.select(list(wire._idle), [], [], 10)

        assert wire.ask("/", {}, b"{}", 10, 10).status == 200


def test_tls_goes_through_a_proxys_tunnel_which_alone_is_given_its_password(
    secure, simulator, tmp_path, monkeypatch
):
    url, authority = secure
    heads = []

    def tunnel():
        with listening.accept()[0] as near:
            heads.append(near.recv(65536))
            with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as far:
                near.sendall(OK + b"\r\n")
                while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                    (far if source is near else near).sendall(data)

    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        monkeypatch.setenv("https_proxy", f"http://kim:p%40ss@127.0.0.1:{listening.getsockname()[1]}")
        threading.Thread(target=tunnel, daemon=True).start()
        shared = provider(**DIRECT, base_url=url)

        assert [ask(shared), ask(shared)] == ["Done."] * 2

    assert heads[0].startswith(f"CONNECT {url.removeprefix('https://')} ".encode())
    assert b64encode(b"kim:p@ss") in heads[0]
    assert "proxy-authorization" not in map(str.lower, simulator.requests[0].headers)


def test_a_connection_with_half_a_request_on_it_is_not_used_again():
    with socket.create_server(("127.0.0.1", 0)) as listening, ThreadPoolExecutor(1) as thread:
        wire = Wire(f"http://127.0.0.1:{listening.getsockname()[1]}", may_use_proxy=False)
        asked = thread.submit(wire.ask, "/", {}, bytes(50_000_000), 0.3, 10)
        with listening.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

            assert (asked.result().status, list(wire._idle)) == (413, [])
