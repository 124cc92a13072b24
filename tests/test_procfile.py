"""The Procfile under honcho, with processes that share only Postgres and Redis, and their traces."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import psutil
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.deployment import COMMANDS, ROOT, eventually
from tests.harness import HAIKU, call, in_turn
from uptier import Client

CALLER = "0af7651916cd43dd8448eb211c80319c"


@pytest.fixture
def collector():
    """A loopback OTLP receiver."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def spans_in(collector):
    requests = [ExportTraceServiceRequest.FromString(body) for _, body in collector.received]
    scopes = [scope for each in requests for source in each.resource_spans for scope in source.scope_spans]
    return [span for scope in scopes for span in scope.spans]


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


@contextmanager
def apart(world, config, **variables):
    """A honcho for each process, with its own working folder, copy of the config, home and TMPDIR."""
    started = []
    try:
        for name in COMMANDS:
            folder = world.folder / name
            (folder / "tmp").mkdir(parents=True)
            (folder / "uptier.toml").write_text(config.read_text())
            own = {"UPTIER_HOME": str(folder / "home"), "TMPDIR": str(folder / "tmp"), **variables}
            own["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
            command = [sys.executable, "-m", "honcho", "-d", folder, "-f", ROOT / "Procfile", "start", name]
            with (world.deployment.folder / f"{name}.log").open("wb") as log:
                environment = world.deployment.environment | own
                started.append(psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log))
        yield
    finally:
        for process in [each for honcho in started for each in (*honcho.children(recursive=True), honcho)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for honcho in started:
            honcho.wait()


def answers(http):
    with suppress(httpx2.TransportError):
        return http.get("/readyz").status_code == 200


def test_a_run_sent_over_http_finishes_on_processes_that_share_no_folder_and_is_traced(own_world, collector):
    world, secret = own_world, "Project Nightjar"
    script = in_turn(call("read_file", name="memo.txt"), call("echo", text=secret))
    client = world.client(lambda request: script(request) if request.rounds < 2 else "Done.")
    key = client.keys.create().key
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables = {
        "PORT": str(port),
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        "OTEL_BSP_SCHEDULE_DELAY": "50",
        "FASTAPI_OTEL_AUTO_CONFIGURE": "true",
    }
    url = f"http://127.0.0.1:{port}"
    headers = {"Authorization": f"Bearer {key}", "traceparent": f"00-{CALLER}-b7ad6b7169203331-01"}
    assert world.cli("status", "--here").returncode == 1

    with (
        apart(world, client.config.path, **variables),
        httpx2.Client(base_url=url, headers=headers, timeout=30, trust_env=False) as http,
        Client(url=url, api_key=key) as remote,
    ):
        eventually(lambda: answers(http), 90)
        http.get("/signin", params={"token": secret})
        upload = http.post("/v1/files", files={"file": ("memo.txt", f"{secret} 기밀".encode())}).json()
        job = {"task": f"Look into {secret}.", "tier": "STANDARD", "files": [upload["id"]]}
        run_id = http.post("/v1/runs", json=job).json()["id"]
        report = remote.run(run_id).wait(60)
        read, echoed = (each.last_results[0].text for each in world.sim.requests[1:])
        assert report.answer == "Done." and f"{secret} 기밀" in read and secret in echoed
        eventually(lambda: all(queue.consuming for queue in remote.health().queues))
        assert world.cli("status", "--here").returncode == 0
        eventually(lambda: len(spans_in(collector)) >= 11)
        spans = sorted(spans_in(collector), key=lambda span: span.start_time_unix_nano)

    names = {span.span_id: span.name for span in spans}
    assert [(names.get(span.parent_span_id), span.name) for span in spans] == [
        (None, "submit"),
        ("submit", "decide"),
        ("decide", f"chat {HAIKU}"),
        ("submit", "execute"),
        ("execute", "execute_tool read_file"),
        ("submit", "decide"),
        ("decide", f"chat {HAIKU}"),
        ("submit", "execute"),
        ("execute", "execute_tool echo"),
        ("submit", "decide"),
        ("decide", f"chat {HAIKU}"),
    ]
    assert {span.trace_id for span in spans} == {sha256(run_id.encode()).digest()[:16]}
    assert [link.trace_id.hex() for link in spans[0].links] == [CALLER]
    chats = [attributes(span) for span in spans if span.name.startswith("chat")]
    assert [(each["gen_ai.request.model"], each["gen_ai.usage.output_tokens"]) for each in chats] == [
        (each.model, each.output_tokens) for each in report.calls
    ]
    assert {path for path, _ in collector.received} == {"/v1/traces"}
    assert not any(text.encode() in body for _, body in collector.received for text in ("Nightjar", key))


@pytest.mark.parametrize(
    "variables", [{}, {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9", "OTEL_SDK_DISABLED": "true"}]
)
def test_tracing_that_is_off_is_not_even_imported(variables):
    script = "import sys, uptier_workers.processes; sys.exit('opentelemetry.sdk.trace' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | variables).returncode == 0
